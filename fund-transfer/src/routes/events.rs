//! The feed of every posting, oldest first.

use std::time::Duration;

use actix_web::{HttpResponse, http::StatusCode, web::Data};
use banking::{Identity, Limit, database_down};
use chassis::{Problem, Query};
use client::Context;
use serde::{Deserialize, Serialize};
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until},
};
use utoipa::{IntoParams, ToSchema};

use super::{BASE, reads::Refusals, transaction::Transaction};
use crate::{ledger::model::Posting, service::TransferService};

/// A wait ends this long before the request's deadline, which leaves time for a last read.
const LAST_READ: Duration = Duration::from_millis(500);
/// A busy ledger commits thousands of times a second, and few commits concern one account.
const BETWEEN_READS: Duration = Duration::from_millis(50);

/// Ends every wait when the service stops.
#[derive(Default)]
pub(crate) struct Stopping(watch::Sender<bool>);

impl Stopping {
    pub(crate) fn announce(&self) {
        self.0.send_replace(true);
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Position {
    /// The `cursor` of the last event that was read.
    #[serde(default)]
    #[param(required = false, minimum = 0, default = 0)]
    after: u64,
    #[serde(default)]
    #[param(value_type = u16, required = false, minimum = 1, maximum = 1000, default = 100)]
    limit: Limit,
    /// How long to wait for an event if there is none. The request's deadline ends it sooner.
    #[param(value_type = String, required = false, example = "5s")]
    wait: Option<Wait>,
    /// Only this account's events. A client without the scope `bank:admin` must give one.
    #[param(required = false)]
    account: Option<String>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
struct Wait(Duration);

impl TryFrom<String> for Wait {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let wait =
            text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(&text));
        let wait = wait.ok().filter(|wait| *wait <= Duration::from_hours(1));
        wait.map(Self).ok_or("expected seconds, or a duration such as 5s, of at most an hour")
    }
}

#[derive(Serialize, ToSchema)]
struct Event<'a> {
    /// Its place in the whole feed, which counts up from 1 with no gap.
    cursor: i64,
    #[serde(flatten)]
    transaction: Transaction<'a>,
}

/// Lists every change to the ledger once, oldest first.
#[utoipa::path(get, path = "/banking/fundTransfer/getEvents", tag = "fund-transfer", params(Position),
    responses((status = 200, description = "The next events, if any; `Link` always leads on", body = [Event]), Refusals))]
pub(super) async fn events(
    client: Identity,
    Query(position): Query<Position>,
    service: Data<TransferService>,
    stopping: Data<Stopping>,
) -> Result<HttpResponse, Problem> {
    let account = match position.account {
        Some(account) => Some(service.balance(&client, account).await?.account.number.clone()),
        None => client.require_admin("reading the feed without an `account`").map(|()| None)?,
    };
    let (reads, after) = (&service.ledger.reads, i64::try_from(position.after).unwrap_or(i64::MAX));
    let asked = position.wait.map_or(Duration::ZERO, |wait| wait.0);
    let allowed =
        Context::deadline().time_left().map_or(asked, |left| left.saturating_sub(LAST_READ));
    let end = Instant::now() + asked.min(allowed);
    let (mut changes, mut stopping) = (service.ledger.watch(), stopping.0.subscribe());
    let read = async || reads.events(account.as_deref(), after, position.limit.rows() as i64).await;

    let mut events = read().await.map_err(database_down)?;
    if events.is_empty() && reads.head().await.map_err(database_down)?.posted < after {
        // Waiting would skip the events that take the lost ones' places.
        let detail = format!("the feed has not reached {after}; the ledger may have been restored");
        return Err(Problem::new(StatusCode::CONFLICT, detail).code("cursor_ahead"));
    }
    while events.is_empty() && Instant::now() < end {
        tokio::select! {
            _ = changes.changed() => events = read().await.map_err(database_down)?,
            _ = stopping.wait_for(|stopping| *stopping) => break,
            () = sleep_until(end) => break,
        }
        if events.is_empty() {
            sleep(BETWEEN_READS).await;
        }
    }

    let (last, limit) = (events.last().map_or(after, |event| event.seq), position.limit.rows());
    let mut next = format!("{BASE}/getEvents?after={last}&limit={limit}");
    next.extend(position.wait.map(|wait| format!("&wait={}ms", wait.0.as_millis())));
    next.extend(account.map(|account| format!("&account={account}")));
    let mut response = chassis::json(&events.iter().map(event).collect::<Vec<_>>());
    banking::link_to_next(&mut response, &next);
    Ok(response)
}

fn event(posting: &Posting) -> Event<'_> {
    Event { cursor: posting.seq, transaction: posting.into() }
}
