//! Notices that account-service has restarted. Its database may then have been restored, and a
//! number that is remembered here may be about to go to somebody else.

use std::{collections::VecDeque, convert::Infallible, sync::Arc};

use banking::protocol::{INSTANCE, INSTANCE_LEASE};
use chassis::SettingsError;
use client::{BaseUrl, Context, Reply, Upstream};
use parking_lot::Mutex;
use resilience::{Cache, Caching, CircuitBreaker, Deadline, State};

use crate::config::{Config, invalid};

/// More than account-service is likely to have replicas.
const MOST_INSTANCES: usize = 256;

/// What was learned in one generation is not used in another.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Generation(u64);

pub(super) struct Restarts {
    upstream: Upstream,
    /// The breaker of the lookups.
    breaker: CircuitBreaker,
    seen: Arc<Mutex<Seen>>,
    lease: Cache<(), Generation, Infallible>,
}

#[derive(Default)]
struct Seen {
    instances: VecDeque<String>,
    generation: Generation,
}

impl Restarts {
    pub(super) fn new(
        name: &str,
        url: &BaseUrl,
        breaker: CircuitBreaker,
    ) -> Result<Self, SettingsError> {
        Ok(Self {
            upstream: Config::plain_upstream(name, url, INSTANCE_LEASE)?,
            breaker,
            seen: Arc::default(),
            lease: Caching::ttl(INSTANCE_LEASE).build().map_err(invalid)?,
        })
    }

    pub(super) async fn generation(&self) -> Generation {
        if let Some(generation) = self.lease.fresh(&()) {
            return generation;
        }
        let ask =
            || Context::detach(ask(self.upstream.clone(), self.breaker.clone(), self.seen.clone()));
        let renewed = Box::pin(self.lease.get_local((), Deadline::NEVER, ask)).await;
        renewed.map_or_else(|_| self.seen.lock().generation, |cached| cached.value)
    }
}

/// Without a response the generation stays, so that known accounts work through an outage.
async fn ask(
    upstream: Upstream,
    breaker: CircuitBreaker,
    seen: Arc<Mutex<Seen>>,
) -> Result<Generation, Infallible> {
    let instance = upstream.get(INSTANCE).send(Reply::json::<String>).await;
    let mut seen = seen.lock();
    if let Some(instance) = instance.ok().filter(|it| !seen.instances.contains(it)) {
        seen.instances.truncate(MOST_INSTANCES - 1);
        seen.instances.push_front(instance);
        seen.generation.0 += 1;
        // Every account must now be looked up again, and the failures were the old instance's.
        if breaker.state() != State::Closed {
            breaker.reset();
        }
    }
    Ok(seen.generation)
}
