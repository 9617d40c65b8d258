//! A replica's breakers, which refuse requests only if the user has given them rules or forced them.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::RwLock;
use resilience::{Breaker, CircuitBreaker, Outcome, Permit, Rejected};

use super::clock::Seconds;
use super::settings::ReplicaSettings;

/// While every probe has been running for this many seconds, another request may be one.
const PROBE_HELD_FOR: f64 = 0.25;

#[derive(Debug)]
pub(super) struct Breakers {
    /// It judges whether the replica can be reached and answers in HTTP.
    pub(super) transport: Option<CircuitBreaker>,
    /// Each judges the statuses and timeouts of one route and method.
    pub(super) by_scope: RwLock<foldhash::HashMap<Box<str>, CircuitBreaker>>,
    has_rules: bool,
    probes: AtomicU32,
    last_probe: Seconds,
}

/// Leave to make one attempt.
pub(super) struct Permits<'a> {
    transport: Option<Permit<&'a CircuitBreaker>>,
    scoped: Option<Permit>,
    probe: Option<Probe<'a>>,
}

struct Probe<'a>(&'a AtomicU32);

impl Drop for Probe<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

fn has_rules(breaker: &Breaker) -> bool {
    breaker.failure_rate.is_some()
        || breaker.slow_call.is_some()
        || breaker.consecutive_failures.or(breaker.failures_per_interval).is_some()
}

impl Breakers {
    pub(super) fn new(name: &str, settings: &ReplicaSettings) -> Self {
        Self {
            transport: settings.new_breaker(name.to_owned()),
            by_scope: RwLock::default(),
            has_rules: settings.breaker.as_ref().is_some_and(has_rules),
            probes: 0.into(),
            last_probe: Seconds::default(),
        }
    }

    /// It is cloned, because asking a breaker may run its listeners.
    fn scoped(&self, scope: Option<&str>) -> Option<CircuitBreaker> {
        let scope = scope.filter(|_| self.has_rules)?;
        self.by_scope.read().get(scope).cloned()
    }

    pub(super) fn would_admit(&self, scope: Option<&str>) -> bool {
        self.transport.iter().chain(&self.scoped(scope)).all(|breaker| breaker.refusal().is_none())
    }

    /// A half-open breaker's own permit is given back at once and taken again for the outcome, so
    /// that a slow request cannot hold it against the others. The probes are counted here instead.
    /// A streamed request is not even counted, because its client decides how long it takes.
    pub(super) fn admit(
        &self,
        scope: Option<&str>,
        settings: &ReplicaSettings,
        streamed: bool,
        now: f64,
    ) -> Result<Permits<'_>, Rejected> {
        let Some(transport) = &self.transport else { return self.permits(None) };
        let scoped = self.scoped(scope).or_else(|| {
            let scope = scope.filter(|_| self.has_rules)?;
            let new = settings.new_breaker(format!("{} {scope}", transport.name()))?;
            Some(self.by_scope.write().entry(scope.into()).or_insert(new).clone())
        });
        let permits = self.permits(scoped)?;
        let is_probe = permits.transport.iter().any(Permit::is_probe)
            || permits.scoped.iter().any(Permit::is_probe);
        if !is_probe {
            return Ok(permits);
        }
        let running = self.probes.fetch_add(1, Relaxed);
        let probe = Probe(&self.probes);
        if !streamed {
            if running >= transport.settings().probes
                && now - self.last_probe.get() < PROBE_HELD_FOR
            {
                return Err(Rejected::BreakerOpen { retry_after: None });
            }
            self.last_probe.set(now);
        }
        Ok(Permits { transport: None, scoped: None, probe: (!streamed).then_some(probe) })
    }

    fn permits(&self, scoped: Option<CircuitBreaker>) -> Result<Permits<'_>, Rejected> {
        Ok(Permits {
            transport: self.transport.as_ref().map(CircuitBreaker::try_acquire).transpose()?,
            scoped: scoped.map(CircuitBreaker::into_permit).transpose()?,
            probe: None,
        })
    }

    /// Records an attempt's outcomes for the transport and for its scope, with new permits if it
    /// holds none.
    pub(super) fn record(
        &self,
        permits: Option<Permits<'_>>,
        scope: Option<&str>,
        [transport, scoped]: [Outcome; 2],
    ) {
        let held = permits.filter(|permits| permits.probe.is_none() && permits.transport.is_some());
        let late = || self.would_admit(scope).then(|| self.permits(self.scoped(scope)).ok())?;
        if let Some(permits) = held.or_else(late) {
            permits.transport.into_iter().for_each(|permit| permit.record(transport));
            permits.scoped.into_iter().for_each(|permit| permit.record(scoped));
        }
    }
}
