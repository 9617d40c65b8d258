use actix_web::{
    HttpResponse,
    web::{Data, Path},
};
use banking::{Id, Limit, database_down};
use chassis::{Problem, Query};
use money::{Currency, Money, Number};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{BASE, transaction::Transaction};
use crate::{ledger::Record, teller::Teller};

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Balance {
    account_number: String,
    #[schema(value_type = String, example = "INR")]
    currency: Currency,
    #[schema(value_type = f64, example = 999900)]
    balance: Number,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Paging {
    #[serde(default)]
    #[param(value_type = u16, required = false, minimum = 1, maximum = 1000, default = 100)]
    limit: Limit,
    /// From the `Link` header of the page before.
    #[param(value_type = i64, required = false)]
    cursor: Option<i64>,
}

impl Paging {
    async fn read(
        &self,
        teller: &Teller,
        account: Option<&str>,
    ) -> Result<Vec<(i64, Record)>, Problem> {
        let before = self.cursor.unwrap_or(i64::MAX);
        teller.ledger.history(account, before, self.limit.to_read()).await.map_err(database_down)
    }

    fn answer(&self, path: &str, history: &[(i64, Record)]) -> HttpResponse {
        let rows = history.iter().map(|(seq, record)| (seq, Transaction::from(record)));
        banking::page(&format!("{BASE}/{path}"), self.limit, rows)
    }
}

async fn balance_of(teller: &Teller, account: &String) -> Result<Money, Problem> {
    let balance = teller.balance(account).await?;
    balance.ok_or_else(|| Problem::not_found(format!("there is no account {account}")))
}

/// Gives an account's balance.
#[utoipa::path(get, path = "/banking/fundTransfer/getBalance/{accountNumber}",
    tag = "fund-transfer", params(("accountNumber" = Id, Path)),
    responses(
        (status = 200, description = "The balance", body = Balance),
        (status = 404, description = "There is no such account"),
    ),
)]
pub(super) async fn balance(
    account: Path<String>,
    teller: Data<Teller>,
) -> Result<HttpResponse, Problem> {
    let account_number = Id::in_path(account, "account")?;
    let money = balance_of(&teller, &account_number).await?;
    let balance = Balance { account_number, currency: money.currency, balance: money.number() };
    Ok(chassis::json(&balance))
}

/// Finds one transaction.
#[utoipa::path(get, path = "/banking/fundTransfer/getTransaction/{transactionId}",
    tag = "fund-transfer", params(("transactionId" = Id, Path)),
    responses(
        (status = 200, description = "The transaction", body = Transaction),
        (status = 404, description = "No money has moved under this id"),
    ),
)]
pub(super) async fn transaction(
    id: Path<String>,
    teller: Data<Teller>,
) -> Result<HttpResponse, Problem> {
    let id = Id::in_path(id, "transaction")?;
    match teller.ledger.record(&id).await.map_err(database_down)? {
        Some(record) if !record.refused => Ok(chassis::json(&Transaction::from(&record))),
        Some(_) => Err(Problem::not_found(format!("{id} was refused for insufficient funds"))),
        None => Err(Problem::not_found(format!("there is no transaction {id}"))),
    }
}

/// Lists all transactions, newest first.
#[utoipa::path(get, path = "/banking/fundTransfer/getTransactions", tag = "fund-transfer",
    params(Paging),
    responses(
        (status = 200, description = "A page; `Link` leads to the next", body = [Transaction]),
        (status = 400, description = "The limit or the cursor is malformed"),
    ),
)]
pub(super) async fn all_transactions(
    Query(paging): Query<Paging>,
    teller: Data<Teller>,
) -> Result<HttpResponse, Problem> {
    Ok(paging.answer("getTransactions", &paging.read(&teller, None).await?))
}

/// Lists what an account has sent and received, newest first.
#[utoipa::path(get, path = "/banking/fundTransfer/getTxnForAccount/{accountNumber}",
    tag = "fund-transfer", params(("accountNumber" = Id, Path), Paging),
    responses(
        (status = 200, description = "A page; `Link` leads to the next", body = [Transaction]),
        (status = 400, description = "The limit or the cursor is malformed"),
        (status = 404, description = "There is no such account"),
    ),
)]
pub(super) async fn account_transactions(
    account: Path<String>,
    Query(paging): Query<Paging>,
    teller: Data<Teller>,
) -> Result<HttpResponse, Problem> {
    let account = Id::in_path(account, "account")?;
    let history = paging.read(&teller, Some(&account)).await?;
    if history.is_empty() {
        balance_of(&teller, &account).await?;
    }
    Ok(paging.answer(&format!("getTxnForAccount/{account}"), &history))
}
