use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::{Mutex, RwLock};
use resilience::{CircuitBreaker, Permit, Rejected, State};
use tokio::sync::Notify;

use super::ReplicaSettings;
use super::load::{self, Load};
use crate::wire::Endpoint;

/// One address of an upstream, and what is known about it.
#[derive(Debug)]
pub struct Replica {
    name: String,
    endpoint: Endpoint,
    /// The path of its URL, with no slash at the end.
    prefix: String,
    pub(super) load: Load,
    pub(super) healthy: AtomicBool,
    /// Whether its latest attempt ended in a transport failure.
    pub(super) unreachable: AtomicBool,
    /// Told when a health check gets no answer at all.
    pub(crate) silent: Notify,
    pub(super) readiness: Mutex<Option<serde_json::Value>>,
    /// Judges the transport: whether it can be reached and answers in HTTP.
    breaker: Option<CircuitBreaker>,
    /// Each judges the statuses and timeouts of one route and method.
    by_scope: RwLock<foldhash::HashMap<Box<str>, CircuitBreaker>>,
}

impl Replica {
    pub(super) fn new(name: String, endpoint: Endpoint, settings: &ReplicaSettings) -> Self {
        Self {
            prefix: endpoint.url().url().path().trim_end_matches('/').to_owned(),
            endpoint,
            load: Load::default(),
            healthy: true.into(),
            unreachable: false.into(),
            silent: Notify::new(),
            readiness: Mutex::new(None),
            breaker: settings.new_breaker(name.clone()),
            by_scope: RwLock::default(),
            name,
        }
    }

    /// `UPSTREAM@ADDRESS`, and then its URL if another has that address too.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where it is.
    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    pub(crate) fn prefix(&self) -> &str {
        &self.prefix
    }

    /// False while its health checks fail.
    pub fn is_healthy(&self) -> bool {
        self.healthy.load(Relaxed)
    }

    pub(super) fn is_unreachable(&self) -> bool {
        self.unreachable.load(Relaxed)
    }

    /// The body of its latest health check, if that was JSON.
    pub fn readiness(&self) -> Option<serde_json::Value> {
        self.readiness.lock().clone()
    }

    /// Requests that wait for its answer.
    pub fn in_flight(&self) -> u32 {
        self.load.in_flight()
    }

    /// Makes balancing avoid it for a while, as after a failed attempt.
    pub(crate) fn disfavour(&self) {
        self.load.penalize(load::FAILURE_LATENCY, load::now());
    }

    /// The breaker on its transport.
    pub fn breaker(&self) -> Option<&CircuitBreaker> {
        self.breaker.as_ref()
    }

    /// The breakers of the scopes that it has served, each with its scope.
    pub fn scoped_breakers(&self) -> Vec<(String, CircuitBreaker)> {
        self.by_scope
            .read()
            .iter()
            .map(|(scope, breaker)| (scope.to_string(), breaker.clone()))
            .collect()
    }

    /// Those of them that are not closed, in the order of their scopes.
    pub fn troubled_scopes(&self) -> Vec<(String, CircuitBreaker)> {
        let mut troubled = self.scoped_breakers();
        troubled.retain(|(_, breaker)| breaker.state() != State::Closed);
        troubled.sort_by(|(one, _), (other, _)| one.cmp(other));
        troubled
    }

    /// Forgets the breakers of scopes that are no longer in use.
    pub fn retain_scopes(&self, keep: impl Fn(&str) -> bool) {
        self.by_scope.write().retain(|scope, _| keep(scope));
    }

    pub(super) fn would_admit(&self, scope: Option<&str>) -> bool {
        let admits = |breaker: &CircuitBreaker| breaker.refusal().is_none();
        // Cloned, since asking a breaker may run its listeners.
        let scoped = scope.and_then(|scope| self.by_scope.read().get(scope).cloned());
        self.breaker.iter().chain(&scoped).all(admits)
    }

    pub(super) fn admit_scope(
        &self,
        scope: &str,
        settings: &ReplicaSettings,
    ) -> Result<Option<Permit>, Rejected> {
        let known = self.by_scope.read().get(scope).cloned();
        let breaker = known.or_else(|| {
            let new = settings.new_breaker(format!("{} {scope}", self.name))?;
            Some(self.by_scope.write().entry(scope.into()).or_insert(new).clone())
        });
        breaker.map(CircuitBreaker::into_permit).transpose()
    }
}
