use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use parking_lot::Mutex;
use resilience::{CircuitBreaker, State};
use tokio::sync::Notify;

use super::breakers::Breakers;
use super::evidence::{Record, Suspicion};
use super::load::Load;
use super::settings::ReplicaSettings;
use super::standing::Standing;
use crate::Endpoint;

/// One address of an upstream, and what is known about it.
#[derive(Debug)]
pub struct Replica {
    name: String,
    key: u64,
    endpoint: Endpoint,
    pub(super) settings: ReplicaSettings,
    pub(super) load: Load,
    pub(super) standing: Standing,
    pub(super) breakers: Breakers,
    pub(super) healthy: AtomicBool,
    pub(super) silent: Notify,
    pub(super) readiness: Mutex<Option<serde_json::Value>>,
    drained: AtomicBool,
    streams: AtomicU32,
}

/// A response body or tunnel that is still open on a replica.
#[derive(Debug)]
pub struct Activity(Arc<Replica>);

impl Activity {
    /// Where it is open.
    pub fn replica(&self) -> &Arc<Replica> {
        &self.0
    }
}

impl Drop for Activity {
    fn drop(&mut self) {
        self.0.streams.fetch_sub(1, Relaxed);
    }
}

impl Replica {
    pub(super) fn new(name: String, endpoint: Endpoint, settings: &ReplicaSettings) -> Self {
        // This hasher has fixed keys, so every gateway gives a replica the same number.
        let mut hasher = DefaultHasher::new();
        name.hash(&mut hasher);
        Self {
            key: hasher.finish(),
            endpoint,
            settings: settings.clone(),
            load: Load::default(),
            standing: Standing::default(),
            breakers: Breakers::new(&name, settings),
            healthy: true.into(),
            silent: Notify::new(),
            readiness: Mutex::new(None),
            drained: false.into(),
            streams: 0.into(),
            name,
        }
    }

    /// `UPSTREAM@ADDRESS`, and then its URL if another has that address too.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// A hash of its name, for a sticky cookie that does not show the address.
    pub fn key(&self) -> u64 {
        self.key
    }

    /// Where it is.
    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// False while its health checks fail.
    pub fn is_healthy(&self) -> bool {
        self.healthy.load(Relaxed)
    }

    /// Why it is avoided, if it is.
    pub fn suspicion(&self) -> Option<Suspicion> {
        self.standing.of(None)[0].suspicion
    }

    pub(super) fn is_unreachable(&self) -> bool {
        self.suspicion().is_some_and(|suspicion| suspicion != Suspicion::Failing)
    }

    /// Forgets its failures, as when an operator or a health check says that it is back.
    pub fn clear_suspicion(&self) {
        self.standing.retain_scopes(|_| false);
        self.update_records(None, |[whole, _]| *whole = Record::default());
    }

    pub(super) fn update_records(
        &self,
        scope: Option<&str>,
        change: impl FnOnce([&mut Record; 2]),
    ) {
        let [before, after] = self.standing.update(scope, change);
        // A flaky application turns `Failing` on and off all the time, which would flood the log.
        let shown = |suspicion: Option<Suspicion>| {
            suspicion.filter(|why| *why != Suspicion::Failing).map_or("UP", Suspicion::as_str)
        };
        if shown(before) != shown(after) {
            self.report_change(shown(before), shown(after));
        }
    }

    pub(super) fn report_change(&self, from: &'static str, to: &'static str) {
        if let Some(listener) = &self.settings.on_change {
            listener(&self.name, from, to);
        }
    }

    /// Resolves when it is marked down because a health check got no response at all.
    pub async fn falls_silent(&self) {
        self.silent.notified().await;
    }

    /// The body of its latest health check, if that was JSON.
    pub fn readiness(&self) -> Option<serde_json::Value> {
        self.readiness.lock().clone()
    }

    /// Requests that wait for the head of its response.
    pub fn in_flight(&self) -> u32 {
        self.load.in_flight()
    }

    /// Those requests, and the response bodies and tunnels that are open on it.
    pub fn active(&self) -> u32 {
        self.in_flight() + self.streams.load(Relaxed)
    }

    /// Counts a response body or a tunnel until the result is dropped.
    pub fn begin_activity(self: &Arc<Self>) -> Activity {
        self.streams.fetch_add(1, Relaxed);
        Activity(self.clone())
    }

    /// Whether an operator has taken it out.
    pub fn is_drained(&self) -> bool {
        self.drained.load(Relaxed)
    }

    /// A drained replica gets no new request, even if it is the last one.
    pub fn set_drained(&self, drained: bool) {
        if self.drained.swap(drained, Relaxed) != drained {
            let [from, to] = if drained { ["UP", "DRAINED"] } else { ["DRAINED", "UP"] };
            self.report_change(from, to);
        }
    }

    /// The breaker on its transport.
    pub fn breaker(&self) -> Option<&CircuitBreaker> {
        self.breakers.transport.as_ref()
    }

    /// The breakers of the scopes that it has served, each with its scope.
    pub fn scoped_breakers(&self) -> Vec<(String, CircuitBreaker)> {
        let by_scope = self.breakers.by_scope.read();
        by_scope.iter().map(|(scope, breaker)| (scope.to_string(), breaker.clone())).collect()
    }

    /// Those of them that are not closed, in the order of their scopes.
    pub fn troubled_scopes(&self) -> Vec<(String, CircuitBreaker)> {
        let mut troubled = self.scoped_breakers();
        troubled.retain(|(_, breaker)| breaker.state() != State::Closed);
        troubled.sort_by(|(one, _), (other, _)| one.cmp(other));
        troubled
    }

    /// Forgets what it knows of scopes that are no longer in use.
    pub fn retain_scopes(&self, keep: impl Fn(&str) -> bool) {
        self.breakers.by_scope.write().retain(|scope, _| keep(scope));
        self.standing.retain_scopes(keep);
    }
}
