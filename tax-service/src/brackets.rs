//! The tax API, and everything that stands between its habits and our callers.

use std::sync::Arc;
use std::time::Duration;

use actix_web::http::StatusCode;
use chassis::Problem;
use client::{Blame, Context, Fault, Reply, Upstream};
use money::Numeral;
use resilience::{
    Breaker, Cache, CacheError, Caching, CircuitBreaker, Concurrency, InvalidSetting, Policy, Retry,
};
use serde::Deserialize;

use crate::config::Config;
use crate::input::Year;
use crate::tax::{Bracket, Table};

const NAME: &str = "tax-api";
const ATTEMPTS: u32 = 4;
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(6);
const WINDOW: u32 = 10;
const UNKNOWN_YEAR_TTL: Duration = Duration::from_secs(60);

/// `None` for a year that the API lacks.
type Found = Option<Arc<Table>>;

pub(crate) struct Brackets {
    api: Api,
    cache: Option<Cache<Option<Year>, Found, client::Error>>,
}

#[derive(Clone)]
struct Api {
    /// Holds the breaker, so that it sees one outcome after all of `upstream`'s attempts.
    guard: Policy,
    upstream: Upstream,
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
        // An old table serves at once while it is fetched again, however long that goes on failing.
        let caching = Caching::ttl(ttl).stale_while_revalidate(Duration::MAX);
        let ttl_of =
            move |found: &Found| if found.is_some() { ttl } else { ttl.min(UNKNOWN_YEAR_TTL) };
        Ok(Self {
            api: Api {
                guard: guard.build()?,
                upstream: Upstream::new(config.base_url.clone(), attempts.build()?),
            },
            cache: (!ttl.is_zero()).then(|| caching.build_with_ttl(ttl_of)).transpose()?,
        })
    }

    pub(crate) fn breaker(&self) -> Option<&CircuitBreaker> {
        self.api.guard.breaker()
    }

    /// The table for `year` or, with none, the one that the API chooses.
    pub(crate) async fn table(&self, year: Option<Year>) -> Result<Found, Problem> {
        match self.cache.as_ref().and_then(|cache| cache.fresh(&year)) {
            Some(found) => Ok(found),
            // Boxed, so that a request that the cache serves does not carry a fetch's large state.
            None => Box::pin(self.stale_or_fetched(year)).await,
        }
    }

    async fn stale_or_fetched(&self, year: Option<Year>) -> Result<Found, Problem> {
        let fetch = || self.api.clone().fetch(year);
        let Some(cache) = &self.cache else { return Ok(fetch().await?) };
        match cache.get_local(year, Context::deadline(), || Context::detach(fetch())).await {
            Ok(cached) => Ok(cached.value),
            Err(CacheError::Failed(error)) => Err(error.as_ref().into()),
            Err(CacheError::Flight(error)) => Err(Problem::unavailable(format!("{NAME}: {error}"))),
            Err(CacheError::DeadlineExceeded) => {
                let detail = format!("the time for this request ran out while waiting for {NAME}");
                Err(Problem::new(StatusCode::GATEWAY_TIMEOUT, detail).blaming(Blame::Caller))
            }
        }
    }
}

impl Api {
    async fn fetch(self, year: Option<Year>) -> Result<Found, client::Error> {
        let path = year.map_or("/".to_owned(), |year| format!("/tax-year/{year}"));
        let read = |reply: Reply| match reply.status {
            StatusCode::NOT_FOUND if year.is_some() => Ok(None),
            _ => read_table(reply).map(|table| Some(Arc::new(table))),
        };
        let outcome = self.guard.run(|_| self.upstream.get(&path).send(read)).await;
        outcome.map_err(|error| client::Error::from_outer(&self.guard, error))
    }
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
