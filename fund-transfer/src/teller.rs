//! Takes an instruction from the client to the ledger: prices it, or replays its first answer.

use std::{pin::pin, sync::Arc, time::Duration};

use chassis::Problem;
use money::{Currency, Money, Rate};
use tokio::time::timeout;

use crate::{
    accounts::Accounts,
    ledger::{Instruction, Ledger, Posting, Price, Receipt, Verdict},
    rates::Rates,
};

/// How long pricing may take before it is worth asking whether the id needs a price at all.
const PROMPT: Duration = Duration::from_millis(100);

pub(crate) struct Teller {
    pub ledger: Ledger,
    pub accounts: Accounts,
    pub rates: Rates,
}

impl Teller {
    pub(crate) async fn execute(&self, instruction: Instruction) -> Result<Receipt, Problem> {
        self.decide(Arc::new(instruction)).await?.map_err(Problem::refused)
    }

    /// The writer recognises a repeated id, so a new request costs no extra read. The id is looked
    /// up here only if pricing fails or drags, since its first answer must not depend on that.
    async fn decide(&self, instruction: Arc<Instruction>) -> Result<Verdict, Problem> {
        let first_answer = async || {
            let record =
                self.ledger.record(&instruction.id).await.map_err(banking::database_down)?;
            Ok::<_, Problem>(record.map(|record| record.replay(&instruction)))
        };
        let mut pricing = pin!(self.price(&instruction));
        let priced = match timeout(PROMPT, &mut pricing).await {
            Ok(priced) => priced,
            Err(_) => match Box::pin(first_answer()).await? {
                Some(verdict) => return Ok(verdict),
                None => pricing.await,
            },
        };
        let price = match priced {
            Ok(price) => price,
            Err(problem) => return Box::pin(first_answer()).await?.ok_or(problem),
        };
        let posting = Posting { instruction: instruction.clone(), price };
        Ok(self.ledger.post(posting).await?)
    }

    async fn price(&self, instruction: &Instruction) -> Result<Price, Problem> {
        let Instruction { payer, payee, amount, .. } = instruction;
        let payment = |currency| Money::payment(*amount, currency).map_err(Problem::refused);
        let (source, rate, to) = match (payer, payee) {
            (Some(account), None) | (None, Some(account)) => {
                let currency = self.currency(account).await?;
                (payment(currency)?, Rate::ONE, currency)
            }
            (Some(payer), Some(payee)) if payer != payee => {
                let (from, to) = tokio::try_join!(self.currency(payer), self.currency(payee))?;
                (payment(from)?, self.rates.rate(from, to).await?, to)
            }
            _ => return Err(Problem::refused("accountFrom and accountTo are the same account")),
        };
        Price::new(source, rate, to).map_err(Problem::refused)
    }

    async fn currency(&self, account: &String) -> Result<Currency, Problem> {
        let currency = self.accounts.currency(account).await?;
        currency.ok_or_else(|| Problem::refused(format!("there is no account {account}")))
    }

    /// None for an account that does not exist. Only an unused one needs account-service.
    pub(crate) async fn balance(&self, account: &String) -> Result<Option<Money>, Problem> {
        match self.ledger.balance(account).await.map_err(banking::database_down)? {
            Some(balance) => Ok(Some(balance)),
            None => Ok(self
                .accounts
                .currency(account)
                .await?
                .map(|currency| Money { minor: 0, currency })),
        }
    }
}
