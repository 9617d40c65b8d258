//! Balances, single transactions and their lists.

use actix_web::{
    HttpResponse,
    web::{Data, Path},
};
use banking::{Id, Identity, Limit, database_down};
use chassis::{Problem, Query};
use money::{Currency, Money, Number};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, IntoResponses, ToSchema};

use super::{BASE, requests::Maker, time::Moment, transaction::Transaction};
use crate::{
    ledger::{
        model::{Kind, State, Stored},
        now,
        store::Totals,
    },
    service::TransferService,
};

#[derive(IntoResponses)]
#[expect(dead_code, reason = "it only describes the API")]
pub(super) enum Refusals {
    /// A parameter is unknown or malformed.
    #[response(status = 400)]
    Malformed,
    /// The client may not read this.
    #[response(status = 403)]
    Forbidden,
    /// There is no such account or transaction.
    #[response(status = 404)]
    Missing,
    /// The ledger has lost data that this read depends on.
    #[response(status = 409)]
    Mismatch,
}

/// A total as the API shows it.
pub(super) fn major_units(currency: Currency, minor: i128) -> Result<Number, Problem> {
    let too_large = || database_down(sql::Error::Corrupt(format!("the total {minor}")));
    currency.major_units(minor).ok_or_else(too_large)
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Balance<'a> {
    account_number: &'a str,
    #[schema(value_type = String, example = "INR")]
    currency: Currency,
    #[schema(value_type = f64, example = 999900)]
    balance: Number,
    /// The part that open holds reserve.
    #[schema(value_type = f64, example = 100)]
    held: Number,
    /// The rest, which can be spent.
    #[schema(value_type = f64, example = 999800)]
    available: Number,
    /// Absent with `asOf`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(inline)]
    state: Option<State>,
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct When {
    /// A time, or a day in UTC to mean its end.
    #[param(value_type = String, required = false, example = "2027-01-31")]
    as_of: Option<Moment>,
}

/// Gives an account's balance, now or as of a time.
#[utoipa::path(get, path = "/banking/fundTransfer/getBalance/{accountNumber}",
    tag = "fund-transfer", params(("accountNumber" = String, Path, example = "1001"), When),
    responses((status = 200, description = "The balance", body = Balance), Refusals))]
pub(super) async fn balance(
    account: Path<String>,
    client: Identity,
    Query(when): Query<When>,
    service: Data<TransferService>,
) -> Result<HttpResponse, Problem> {
    let current = service.balance(&client, account.into_inner()).await?;
    let (account_number, currency) = (&*current.account.number, current.account.currency);
    let (Totals { total, held }, state) = match when.as_of {
        None => (Totals { total: current.total, held: current.held }, Some(current.state)),
        Some(time) => {
            let totals = service.ledger.reads.totals_until(account_number, time.end());
            (totals.await.map_err(database_down)?, None)
        }
    };
    Ok(chassis::json(&Balance {
        account_number,
        currency,
        balance: major_units(currency, total)?,
        held: major_units(currency, held.into())?,
        available: major_units(currency, total - i128::from(held))?,
        state,
    }))
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Whose {
    /// The client that made it, if several have used the id.
    #[param(value_type = String, required = false)]
    made_by: Option<Maker>,
}

/// A transaction, and what has become of it.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Followed<'a> {
    #[serde(flatten)]
    transaction: Transaction<'a>,
    /// Of a hold: `open`, `captured`, `voided` or `expired`.
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<&'static str>,
    /// What has been refunded, if anything, in `fromCurrency`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<f64>)]
    refunded: Option<Number>,
}

/// Finds one transaction.
#[utoipa::path(get, path = "/banking/fundTransfer/getTransaction/{transactionId}",
    tag = "fund-transfer", params(("transactionId" = Id, Path), Whose),
    responses(
        (status = 200, description = "The transaction", body = Followed),
        (status = 422, description = "Several clients have used the id"),
        Refusals,
    ),
)]
pub(super) async fn transaction(
    id: Path<String>,
    client: Identity,
    Query(whose): Query<Whose>,
    service: Data<TransferService>,
) -> Result<HttpResponse, Problem> {
    let (id, maker) = (Id::in_path(id.into_inner(), "transaction")?, whose.made_by.map(|it| it.0));
    let Stored { posting, last_child } =
        service.transaction(&client, &id, maker.as_deref()).await?;
    let state = posting.expires_at.map(|end| match last_child.map(|child| child.kind) {
        Some(Kind::Capture) => "captured",
        Some(Kind::Void) => "voided",
        None if now() < end => "open",
        _ => "expired",
    });
    let paid = posting.price.source;
    let refund = last_child.filter(|child| child.kind == Kind::Refund);
    let refunded = refund.map(|last| Money { minor: paid.minor - last.remaining, ..paid }.number());
    Ok(chassis::json(&Followed { transaction: Transaction::from(&*posting), state, refunded }))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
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
    async fn page(
        &self,
        service: &TransferService,
        account: Option<&str>,
        path: &str,
    ) -> Result<HttpResponse, Problem> {
        let before = self.cursor.unwrap_or(i64::MAX);
        let history = service.ledger.reads.history(account, before, self.limit.to_read());
        let history = history.await.map_err(database_down)?;
        let rows = history.iter().map(|posting| (posting.seq, Transaction::from(posting)));
        Ok(banking::page(&format!("{BASE}/{path}"), self.limit, rows))
    }
}

/// Lists all movements of money, newest first.
#[utoipa::path(get, path = "/banking/fundTransfer/getTransactions", tag = "fund-transfer",
    params(Paging),
    responses((status = 200, description = "A page; `Link` leads to the next", body = [Transaction]), Refusals))]
pub(super) async fn all_transactions(
    client: Identity,
    Query(paging): Query<Paging>,
    service: Data<TransferService>,
) -> Result<HttpResponse, Problem> {
    client.require_admin("listing everybody's transactions")?;
    paging.page(&service, None, "getTransactions").await
}

/// Lists what an account has sent and received, newest first.
#[utoipa::path(get, path = "/banking/fundTransfer/getTxnForAccount/{accountNumber}",
    tag = "fund-transfer", params(("accountNumber" = String, Path, example = "1001"), Paging),
    responses((status = 200, description = "A page; `Link` leads to the next", body = [Transaction]), Refusals))]
pub(super) async fn account_transactions(
    account: Path<String>,
    client: Identity,
    Query(paging): Query<Paging>,
    service: Data<TransferService>,
) -> Result<HttpResponse, Problem> {
    let account = service.balance(&client, account.into_inner()).await?.account;
    paging
        .page(&service, Some(&account.number), &format!("getTxnForAccount/{}", account.number))
        .await
}
