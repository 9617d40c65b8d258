//! account-service, which knows each account's id, currency and owner.

mod restarts;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use actix_web::http::StatusCode;
use banking::protocol::{FORMAT_1_ACCOUNT_ID, MARK_IN_LEDGER, MOST_MARKED};
use chassis::{Problem, SettingsError};
use client::{Context, Fault, Reply, Upstream};
use resilience::{Cache, CacheError, Caching, CircuitBreaker, Deadline};
pub(crate) use restarts::Generation;
use restarts::Restarts;
use serde::Deserialize;
use serde_json::json;

use crate::{
    config::{Config, invalid},
    ledger::model::{Account, Name},
};

const NAME: &str = "account-service";
const REMEMBERED_ACCOUNTS: usize = 100_000;

pub(crate) struct Accounts {
    pub breaker: CircuitBreaker,
    upstream: Upstream,
    /// For marks. They are writes, and their failures must not open the breaker of the lookups.
    marks: Upstream,
    restarts: Restarts,
    known: Cache<(Generation, Name), Arc<Known>, Miss>,
}

/// What account-service said of an account.
pub(crate) struct Known {
    pub account: Arc<Account>,
    in_ledger: AtomicBool,
    /// False if the response had no `inLedger`, so that there is no mark to set.
    takes_marks: bool,
}

/// An error, so that the cache forgets it: the account may be opened at any moment.
enum Miss {
    NoAccount,
    Failed(client::Error),
}

impl Known {
    /// Whether the ledger must have a row for it.
    pub(crate) fn is_in_ledger(&self) -> bool {
        self.in_ledger.load(Ordering::Relaxed)
    }
}

impl Accounts {
    pub(crate) fn new(config: &Config) -> Result<Self, SettingsError> {
        let url = &config.account_service_url;
        let (upstream, breaker) = config.upstream(NAME, url)?;
        let marks = Config::plain_upstream(NAME, url, config.upstream_timeout)?;
        // An account never changes, so a remembered one serves however old it is.
        let caching = Caching::ttl(Duration::from_hours(24)).stale_while_revalidate(Duration::MAX);
        let known = caching.capacity(REMEMBERED_ACCOUNTS).build().map_err(invalid)?;
        let restarts = Restarts::new(NAME, url, breaker.clone())?;
        Ok(Self { breaker, upstream, marks, restarts, known })
    }

    /// Ask once for each request, before its lookups.
    pub(crate) async fn generation(&self) -> Generation {
        self.restarts.generation().await
    }

    /// None if there is no such account.
    pub(crate) async fn find(
        &self,
        generation: Generation,
        number: &Name,
    ) -> Result<Option<Arc<Known>>, Problem> {
        let key = (generation, number.clone());
        if let Some(known) = self.known.fresh(&key) {
            return Ok(Some(known));
        }
        let fetch = || Context::detach(fetch(self.upstream.clone(), number.clone()));
        match Box::pin(self.known.get_local(key, Deadline::NEVER, fetch)).await {
            Ok(cached) => Ok(Some(cached.value)),
            Err(CacheError::Failed(miss)) => match &*miss {
                Miss::NoAccount => Ok(None),
                Miss::Failed(error) => Err(unavailable(error).retry_after(error.retry_after())),
            },
            Err(_) => Err(unavailable("account-service could not be asked")),
        }
    }

    /// Has account-service record that the ledger has a row for this account.
    pub(crate) async fn mark(&self, known: &Known) -> Result<(), Problem> {
        if known.takes_marks {
            self.mark_all(std::slice::from_ref(&known.account)).await.map_err(unavailable)?;
        }
        known.in_ledger.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// The same for up to [`MOST_MARKED`] accounts.
    pub(crate) async fn mark_all(&self, accounts: &[Arc<Account>]) -> Result<(), client::Error> {
        let accounts: Vec<_> = accounts.iter().map(|it| (&it.number, &it.id)).collect();
        let call = self.marks.post(MARK_IN_LEDGER).json(&json!({"accounts": accounts}));
        call.idempotent().send(Reply::success).await.map(drop)
    }

    /// The next accounts in order of number. There are none after the last.
    pub(crate) async fn list(&self, after: Option<&str>) -> Result<Vec<Known>, client::Error> {
        let mut call = self.upstream.get("/banking/account/getBankAccounts");
        if let Some(after) = after {
            call = call.query("cursor", after);
        }
        let read = |reply: Reply| {
            let known = |it: Described| it.into_known(None);
            reply.json::<Vec<Described>>()?.into_iter().map(known).collect()
        };
        call.query("limit", MOST_MARKED).send(read).await
    }
}

fn unavailable(detail: impl ToString) -> Problem {
    Problem::unavailable(detail).code("accounts_unavailable")
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Described {
    #[serde(default)]
    account_number: Name,
    account_id: Option<Name>,
    currency: String,
    owner: Option<Name>,
    in_ledger: Option<bool>,
}

impl Described {
    fn into_known(self, asked_for: Option<&Name>) -> Result<Known, Fault> {
        let account = Account {
            number: asked_for.cloned().unwrap_or(self.account_number),
            id: self.account_id.unwrap_or_else(|| FORMAT_1_ACCOUNT_ID.into()),
            currency: self.currency.parse().map_err(Fault::unusable)?,
            owner: self.owner,
        };
        let in_ledger = AtomicBool::new(self.in_ledger == Some(true));
        Ok(Known { account: account.into(), in_ledger, takes_marks: self.in_ledger.is_some() })
    }
}

async fn fetch(upstream: Upstream, number: Name) -> Result<Arc<Known>, Miss> {
    let read = |reply: Reply| reply.json::<Described>()?.into_known(Some(&number)).map(Arc::new);
    let path = format!("/banking/account/getSpecificAccount/{}", client::escape(&number));
    upstream.get(&path).send(read).await.map_err(|error| match error.reply() {
        Some(reply) if reply.status == StatusCode::NOT_FOUND => Miss::NoAccount,
        _ => Miss::Failed(error),
    })
}
