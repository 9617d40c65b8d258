//! The gateway's state as JSON.

use resilience::CircuitBreaker;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use upstream::Replica;

use super::access::Controls;
use crate::routing::Gateway;
use crate::upstream::Upstream;

const MOST_REPORTED: usize = 32;
const FAILURES_SHOWN: usize = 20;

/// A breaker that a service lists in the answer to its health check.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Reported {
    pub(super) name: String,
    pub(super) state: String,
}

pub(super) fn reported_by(replica: &Replica) -> Vec<Reported> {
    let listed = replica
        .readiness()
        .and_then(|mut report| serde_json::from_value(report.get_mut("breakers")?.take()).ok());
    let mut breakers: Vec<Reported> = listed.unwrap_or_default();
    breakers.truncate(MOST_REPORTED);
    breakers
}

pub(super) fn of(gateway: &Gateway, controls: Controls) -> Value {
    let snapshot = gateway.snapshot.load();
    json!({
        "controls": controls,
        "routes": snapshot.routes.len(),
        "cache_bytes": gateway.resources.cache.bytes(),
        "failures": gateway.telemetry.failures.newest_first().take(FAILURES_SHOWN).collect::<Vec<_>>(),
        "upstreams": snapshot.upstreams.values().map(|upstream| of_upstream(upstream)).collect::<Value>(),
        "changes": gateway.resources.changes.newest_first(),
    })
}

fn of_upstream(upstream: &Upstream) -> Value {
    let (calls, errors) = upstream.traffic.totals();
    let checked = upstream.has_health_check();
    json!({
        "name": upstream.name(),
        "calls": calls,
        "errors": errors,
        "concurrency_limit": upstream.limits.concurrency(),
        "seconds": upstream.traffic.seconds(),
        "replicas": upstream.replicas.list().iter().map(|replica| of_replica(replica, checked)).collect::<Value>(),
    })
}

fn of_replica(replica: &Replica, checked: bool) -> Value {
    let of_route = |(route, breaker): &(String, CircuitBreaker)| json!({"route": route, "name": breaker.name(), "breaker": breaker.snapshot()});
    json!({
        "name": replica.name(),
        "healthy": checked.then(|| replica.is_healthy()),
        "avoided": replica.suspicion().map(upstream::Suspicion::as_str),
        "drained": replica.is_drained(),
        "in_flight": replica.in_flight(),
        "active": replica.active(),
        "breaker": replica.breaker().map(CircuitBreaker::snapshot),
        "route_breakers": replica.troubled_scopes().iter().map(of_route).collect::<Value>(),
        "own_breakers": reported_by(replica),
    })
}
