//! account-service, which knows each account's currency.

use std::time::Duration;

use actix_web::http::StatusCode;
use chassis::{Problem, SettingsError};
use client::{Context, Fault, Reply, Upstream};
use money::Currency;
use resilience::{Cache, CacheError, Caching, CircuitBreaker, Deadline};
use serde::Deserialize;

use crate::config::{Config, invalid};

const REMEMBERED_ACCOUNTS: usize = 100_000;

pub(crate) struct Accounts {
    pub breaker: CircuitBreaker,
    upstream: Upstream,
    currencies: Cache<String, Currency, Miss>,
}

/// An error, so that the cache forgets it: the account may be opened at any moment.
enum Miss {
    NoAccount,
    Failed(client::Error),
}

impl Accounts {
    pub(crate) fn new(config: &Config) -> Result<Self, SettingsError> {
        let (upstream, breaker) =
            config.upstream("account-service", &config.account_service_url)?;
        // A currency never changes, so a remembered one serves however old it is.
        let caching = Caching::ttl(Duration::from_hours(24)).stale_while_revalidate(Duration::MAX);
        let currencies = caching.capacity(REMEMBERED_ACCOUNTS).build().map_err(invalid)?;
        Ok(Self { breaker, upstream, currencies })
    }

    /// None if there is no such account.
    pub(crate) async fn currency(&self, account: &String) -> Result<Option<Currency>, Problem> {
        if let Some(currency) = self.currencies.fresh(account) {
            return Ok(Some(currency));
        }
        let fetch = || Context::detach(fetch(self.upstream.clone(), account.clone()));
        let lookup = self.currencies.get_local(account.clone(), Deadline::NEVER, fetch);
        match Box::pin(lookup).await {
            Ok(cached) => Ok(Some(cached.value)),
            Err(CacheError::Failed(miss)) => match &*miss {
                Miss::NoAccount => Ok(None),
                Miss::Failed(error) => {
                    Err(Problem::unavailable(error).retry_after(error.retry_after()))
                }
            },
            Err(_) => Err(Problem::unavailable("account-service could not be asked")),
        }
    }
}

async fn fetch(upstream: Upstream, account: String) -> Result<Currency, Miss> {
    #[derive(Deserialize)]
    struct Account {
        currency: String,
    }

    let read = |reply: Reply| reply.json::<Account>()?.currency.parse().map_err(Fault::unusable);
    let path = format!("/banking/account/getSpecificAccount/{}", client::escape(&account));
    upstream.get(&path).send(read).await.map_err(|error| match error.reply() {
        Some(reply) if reply.status == StatusCode::NOT_FOUND => Miss::NoAccount,
        _ => Miss::Failed(error),
    })
}
