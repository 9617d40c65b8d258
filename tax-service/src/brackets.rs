//! The tax API, and everything that stands between its habits and our callers.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use actix_web::http::StatusCode;
use actix_web::http::header::CONTENT_TYPE;
use chassis::Problem;
use client::{Blame, Context, Fault, Reply, Upstream};
use money::Numeral;
use resilience::{
    Breaker, Cache, CacheError, Caching, CircuitBreaker, Concurrency, InvalidSetting, Policy, Retry,
};
use serde::Deserialize;

use crate::admission::Admission;
use crate::config::Config;
use crate::input::Year;
use crate::tax::{Bracket, Table};

const NAME: &str = "tax-api";
const ATTEMPTS: u32 = 4;
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(6);
const WINDOW: u32 = 10;
const UNKNOWN_YEAR_TTL: Duration = Duration::from_secs(60);

pub(crate) struct Brackets {
    api: Api,
    memory: Option<Memory>,
}

/// Unknown years are kept apart, so that a 404 can never take the place of a good table.
struct Memory {
    tables: Cache<Option<Year>, Arc<Table>, NoTable>,
    unknown_years: Cache<Option<Year>, (), Infallible>,
}

enum NoTable {
    UnknownYear,
    Failed(Problem),
}

#[derive(Clone)]
struct Api {
    /// Holds the breaker, so that it sees one outcome after all of `upstream`'s attempts.
    guard: Policy,
    upstream: Upstream,
    admission: Arc<Admission>,
}

impl Brackets {
    pub(crate) fn new(config: &Config) -> Result<Self, InvalidSetting> {
        let attempts = Policy::builder(NAME)
            .retry(Retry::attempts(ATTEMPTS))
            .attempt_timeout(ATTEMPT_TIMEOUT)
            .bulkhead(Concurrency::max_in_flight(256).queue(1024, Duration::from_secs(1)));
        let mut guard = Policy::builder(NAME);
        if let Some(breaker) = &config.breaker {
            guard = guard.breaker(
                Breaker::failure_rate(breaker.failure_ratio)
                    .window(WINDOW.max(breaker.request_threshold))
                    .min_calls(breaker.request_threshold)
                    .open_for(breaker.open_for)
                    .probes(breaker.probes)
                    .probe_timeout(ATTEMPT_TIMEOUT * (ATTEMPTS + 1)),
            );
        }
        let ttl = config.cache_ttl;
        let memory = || {
            Ok(Memory {
                // An old table serves at once while it is fetched again, however long that fails.
                tables: Caching::ttl(ttl).stale_while_revalidate(Duration::MAX).build()?,
                unknown_years: Caching::ttl(ttl.min(UNKNOWN_YEAR_TTL)).build()?,
            })
        };
        Ok(Self {
            api: Api {
                guard: guard.build()?,
                upstream: Upstream::third_party(config.base_url.clone(), attempts.build()?)?,
                admission: Admission::new().into(),
            },
            memory: (!ttl.is_zero()).then(memory).transpose()?,
        })
    }

    pub(crate) fn breaker(&self) -> Option<&CircuitBreaker> {
        self.api.guard.breaker()
    }

    /// The table for `year` or, with none, the one that the API chooses. `None` for a year
    /// that the API lacks.
    pub(crate) async fn table(&self, year: Option<Year>) -> Result<Option<Arc<Table>>, Problem> {
        match self.memory.as_ref().and_then(|memory| memory.tables.fresh(&year)) {
            Some(table) => Ok(Some(table)),
            // Boxed, so that a request that the cache serves does not carry a fetch's large state.
            None => Box::pin(self.stale_or_fetched(year)).await,
        }
    }

    async fn stale_or_fetched(&self, year: Option<Year>) -> Result<Option<Arc<Table>>, Problem> {
        let fetch = || self.api.clone().fetch(year);
        let Some(Memory { tables, unknown_years }) = &self.memory else {
            return fetch().await;
        };
        if unknown_years.fresh(&year).is_some() {
            return Ok(None);
        }
        let shared = || {
            let fetch = Context::detach(fetch());
            async { fetch.await.map_err(NoTable::Failed)?.ok_or(NoTable::UnknownYear) }
        };
        match tables.get_local(year, Context::deadline(), shared).await {
            Ok(cached) => Ok(Some(cached.value)),
            Err(CacheError::Failed(why)) => match why.as_ref() {
                NoTable::Failed(error) => Err(error.clone()),
                NoTable::UnknownYear => {
                    unknown_years.insert(year, ());
                    Ok(None)
                }
            },
            Err(CacheError::Flight(error)) => Err(Problem::unavailable(format!("{NAME}: {error}"))),
            Err(CacheError::DeadlineExceeded) => {
                let detail = format!("the time for this request ran out while waiting for {NAME}");
                Err(Problem::new(StatusCode::GATEWAY_TIMEOUT, detail).blaming(Blame::Caller))
            }
        }
    }
}

impl Api {
    async fn fetch(self, year: Option<Year>) -> Result<Option<Arc<Table>>, Problem> {
        let Some(year) = year else { return Ok(self.call(None).await?) };
        let this_year = jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::now()).year();
        let _permits = self.admission.enter(year, this_year).await.map_err(Problem::overloaded)?;
        Ok(self.call(Some(year)).await?.inspect(|_| self.admission.mark_served(year)))
    }

    async fn call(&self, year: Option<Year>) -> Result<Option<Arc<Table>>, client::Error> {
        let path = year.map_or("/".to_owned(), |year| format!("/tax-year/{year}"));
        let read = |reply: Reply| match reply.status {
            StatusCode::NOT_FOUND if year.is_some() && !is_a_page(&reply) => Ok(None),
            _ => read_table(reply).map(|table| Some(Arc::new(table))),
        };
        let outcome = self.guard.run(|_| self.upstream.get(&path).send(read)).await;
        outcome.map_err(|error| client::Error::from_outer(&self.guard, error))
    }
}

/// The API answers in JSON, so a page is from something in front of it.
fn is_a_page(reply: &Reply) -> bool {
    reply.headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"))
}

fn read_table(reply: Reply) -> Result<Table, Fault> {
    #[derive(Deserialize)]
    struct Answer {
        tax_brackets: Vec<Row>,
    }

    #[derive(Deserialize)]
    struct Row {
        min: Numeral,
        max: Option<Numeral>,
        rate: Numeral,
    }

    let exact = |numeral: Numeral| numeral.exact().map(Into::into).map_err(Fault::unusable);
    let bracket = |Row { min, max, rate }| {
        Ok(Bracket { min: exact(min)?, max: max.map(exact).transpose()?, rate: exact(rate)? })
    };
    let rows = reply.json::<Answer>()?.tax_brackets;
    Table::new(rows.into_iter().map(bracket).collect::<Result<_, Fault>>()?)
        .map_err(Fault::unusable)
}
