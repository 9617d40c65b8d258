//! An account's movements within a range of time, oldest first.

use std::ops::Range;

use actix_web::{
    HttpRequest, HttpResponse,
    http::{
        StatusCode,
        header::{self, Accept, Header, HeaderValue, Quality},
    },
    web::{Data, Path},
};
use banking::{Identity, Limit, database_down};
use chassis::{Problem, Query};
use money::{Currency, Number};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    BASE,
    reads::{Refusals, major_units},
    statement_csv,
    time::Moment,
    transaction::Transaction,
};
use crate::{
    ledger::{
        model::Account,
        store::{Line, Reads},
    },
    service::TransferService,
};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Period {
    /// The first day in UTC, or the first time.
    #[param(value_type = String, required = false, example = "2027-01-01")]
    from: Option<Moment>,
    /// The last day in UTC, or the time before which it ends.
    #[param(value_type = String, required = false, example = "2027-01-31")]
    to: Option<Moment>,
    /// For JSON. CSV is not paged.
    #[param(value_type = u16, required = false, minimum = 1, maximum = 1000, default = 100)]
    limit: Option<Limit>,
    /// From the `Link` header of the page before.
    #[param(value_type = String, required = false)]
    cursor: Option<Cursor>,
}

/// The postings that are still to be shown. It fixes the end, so that every page of a statement
/// has the same closing balance however much is posted meanwhile.
#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Cursor(Range<i64>);

impl TryFrom<String> for Cursor {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let span = text
            .split_once('-')
            .and_then(|(next, end)| Some(next.parse().ok()?..end.parse().ok()?));
        span.map(Self).ok_or("expected the cursor from a Link header")
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Statement<'a> {
    account_number: &'a str,
    #[schema(value_type = String, example = "INR")]
    currency: Currency,
    /// At the start of the whole range, on every page.
    #[schema(value_type = f64)]
    opening_balance: Number,
    /// At its end.
    #[schema(value_type = f64)]
    closing_balance: Number,
    entries: Vec<StatementEntry<'a>>,
}

#[derive(Serialize, ToSchema)]
struct StatementEntry<'a> {
    #[serde(flatten)]
    transaction: Transaction<'a>,
    /// What it did to this account. Negative is a debit.
    #[schema(value_type = f64, example = -100)]
    change: Number,
    /// The balance after it.
    #[schema(value_type = f64)]
    balance: Number,
}

/// Gives an account's statement, as JSON or, by `Accept`, as CSV.
#[utoipa::path(get, path = "/banking/fundTransfer/getStatement/{accountNumber}",
    tag = "fund-transfer", params(("accountNumber" = String, Path, example = "1001"), Period),
    responses(
        (status = 200, description = "A page of JSON, where `Link` leads to the next; or all of it as CSV",
            content((Statement = "application/json"), (String = "text/csv"))),
        (status = 406, description = "The client accepts neither"),
        Refusals,
    ),
)]
pub(super) async fn statement(
    account: Path<String>,
    client: Identity,
    request: HttpRequest,
    Query(period): Query<Period>,
    service: Data<TransferService>,
) -> Result<HttpResponse, Problem> {
    let (times, as_csv) = (Moment::range(period.from, period.to), wants_csv(&request)?);
    if times.start > times.end {
        return Err(Problem::malformed("`from` is after `to`"));
    }
    if as_csv && (period.limit.is_some() || period.cursor.is_some()) {
        return Err(Problem::malformed(
            "CSV holds the whole range, so it takes no `limit` or `cursor`",
        ));
    }
    let account = service.balance(&client, account.into_inner()).await?.account;
    let reads = &service.ledger.reads;
    let mut span = reads.span(times).await.map_err(database_down)?;
    span.end = period.cursor.as_ref().map_or(span.end, |cursor| cursor.0.end.min(span.end));
    let total_before = async |seq| {
        major_units(
            account.currency,
            reads.total_before(&account.number, seq).await.map_err(database_down)?,
        )
    };
    let balances = (total_before(span.start).await?, total_before(span.end).await?);
    let mut response = if as_csv {
        statement_csv::respond(reads.clone(), account, span, balances)
    } else {
        page(reads, &account, span, balances, &period).await?
    };
    response.headers_mut().insert(header::VARY, HeaderValue::from_static("accept"));
    Ok(response)
}

fn wants_csv(request: &HttpRequest) -> Result<bool, Problem> {
    let mut accepted =
        Accept::parse(request).map_err(|why| Problem::malformed(format!("Accept: {why}")))?;
    if accepted.is_empty() {
        return Ok(false);
    }
    accepted.retain(|choice| choice.quality > Quality::ZERO);
    let choice = accepted.ranked().iter().find_map(|media| match media.essence_str() {
        "text/csv" | "text/*" => Some(true),
        "application/json" | "application/*" | "*/*" => Some(false),
        _ => None,
    });
    let detail = "a statement is application/json or text/csv";
    choice.ok_or_else(|| Problem::new(StatusCode::NOT_ACCEPTABLE, detail))
}

async fn page(
    reads: &Reads,
    account: &Account,
    span: Range<i64>,
    (opening_balance, closing_balance): (Number, Number),
    period: &Period,
) -> Result<HttpResponse, Problem> {
    let (account_number, currency, limit) =
        (&*account.number, account.currency, period.limit.unwrap_or_default());
    let first = period.cursor.as_ref().map_or(span.start, |cursor| cursor.0.start.max(span.start));
    let lines = reads
        .lines(account_number, first..span.end, limit.to_read())
        .await
        .map_err(database_down)?;
    let entries = lines.iter().take(limit.rows()).map(|Line { posting, amount, total }| {
        let (change, balance) =
            (major_units(currency, (*amount).into())?, major_units(currency, *total)?);
        Ok(StatementEntry { transaction: posting.into(), change, balance })
    });
    let entries = entries.collect::<Result<_, Problem>>()?;
    let mut response = chassis::json(&Statement {
        account_number,
        currency,
        opening_balance,
        closing_balance,
        entries,
    });
    if let Some(next) = lines.get(limit.rows()) {
        let (limit, next, end) = (limit.rows(), next.posting.seq, span.end);
        let mut link =
            format!("{BASE}/getStatement/{account_number}?limit={limit}&cursor={next}-{end}");
        link.extend(period.from.map(|from| format!("&from={from}")));
        link.extend(period.to.map(|to| format!("&to={to}")));
        banking::link_to_next(&mut response, &link);
    }
    Ok(response)
}
