//! Finds the account or the transaction that a read names, if its client may see it.

use std::time::Duration;

use banking::{Id, Identity, database_down};
use chassis::Problem;
use tokio::time::timeout;

use super::{TransferService, problems::INSUFFICIENT_FUNDS};
use crate::ledger::{
    model::{Account, Balance, Name, Refusal, Stored, system_currency},
    store::Party,
};

/// How long a read waits for account-service to confirm an account that the ledger knows.
const CONFIRMATION: Duration = Duration::from_millis(500);

impl TransferService {
    /// The balance of the customer's account or the system account that `name` gives.
    pub(crate) async fn balance(
        &self,
        client: &Identity,
        name: String,
    ) -> Result<Balance, Problem> {
        let balance = match system_currency(&name) {
            Some(currency) => {
                client.require_admin("reading a system account")?;
                let unused = || Balance::empty(Account::system((*name).into(), currency).into());
                self.stored_balance(&name).await?.unwrap_or_else(unused)
            }
            None => self.customers_balance(&Id::in_path(name, "account")?).await?,
        };
        client.require_owner(&balance.account.number, balance.account.owner.as_deref())?;
        Ok(balance)
    }

    async fn stored_balance(&self, account: &str) -> Result<Option<Balance>, Problem> {
        self.ledger.reads.balance(account).await.map_err(database_down)
    }

    async fn customers_balance(&self, number: &Name) -> Result<Balance, Problem> {
        let find = async { self.accounts.find(self.accounts.generation().await, number).await };
        if let Some(balance) = self.stored_balance(number).await? {
            // The ledger knows the owner too, so a read goes on while account-service is down.
            match timeout(CONFIRMATION, find).await {
                Ok(Ok(Some(known))) => balance.require_account(&known.account)?,
                Ok(Ok(None)) => return Err(Refusal::OtherAccount(number.clone()).into()),
                Ok(Err(_)) | Err(_) => {}
            }
            return Ok(balance);
        }
        let missing = || Problem::not_found(Refusal::UnknownAccount(number.clone()));
        let known = find.await?.ok_or_else(|| missing().code("unknown_account"))?;
        if !known.is_in_ledger() {
            return Ok(Balance::empty(known.account.clone()));
        }
        // It may have been registered since the first read.
        let balance = self.stored_balance(number).await?;
        let balance = balance.ok_or_else(|| Refusal::LostBalance(number.clone()))?;
        balance.require_account(&known.account)?;
        Ok(balance)
    }

    /// The client's own transaction under `id`, or else the only one that it is a party to.
    pub(crate) async fn transaction(
        &self,
        client: &Identity,
        id: &Name,
        maker: Option<&str>,
    ) -> Result<Stored, Problem> {
        let (reads, mut found) = (&self.ledger.reads, Vec::new());
        if maker.is_none_or(|maker| *maker == *client.name) {
            found = reads.own(client, &[id]).await.map_err(database_down)?;
        }
        if found.is_empty() {
            found = reads
                .search(id, (client, Party::Either), maker, &[])
                .await
                .map_err(database_down)?;
        }
        let missing = |detail: String, code| Err(Problem::not_found(detail).code(code));
        match found.pop() {
            Some(_) if !found.is_empty() => Err(Refusal::AmbiguousId(id.clone()).into()),
            Some(stored) if !stored.posting.is_refused() => Ok(stored),
            Some(_) => {
                missing(format!("{id} was refused for insufficient funds"), INSUFFICIENT_FUNDS)
            }
            None => missing(format!("there is no transaction {id}"), "unknown_transaction"),
        }
    }
}
