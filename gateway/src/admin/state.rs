//! The gateway's state as JSON.

use client::Replica;
use resilience::CircuitBreaker;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::access::Controls;
use crate::gateway::Gateway;
use crate::upstream::Upstream;

const MOST_REPORTED: usize = 32;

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
    let table = gateway.table.load();
    json!({
        "controls": controls,
        "routes": table.routes.len(),
        "cache_bytes": gateway.cache.bytes(),
        "upstreams": table.upstreams.values().map(|upstream| of_upstream(upstream)).collect::<Value>(),
        "changes": gateway.changes.newest_first(),
    })
}

fn of_upstream(upstream: &Upstream) -> Value {
    let (calls, errors) = upstream.traffic.totals();
    let checked = upstream.health_check().is_some();
    json!({
        "name": upstream.name(),
        "calls": calls,
        "errors": errors,
        "concurrency_limit": upstream.forwarder.policy.adaptive_limit().map(|limit| limit.limit()),
        "seconds": upstream.traffic.seconds(),
        "replicas": upstream.forwarder.replicas.list().iter().map(|replica| of_replica(replica, checked)).collect::<Value>(),
    })
}

fn of_replica(replica: &Replica, checked: bool) -> Value {
    let of_route = |(route, breaker): &(String, CircuitBreaker)| json!({"route": route, "name": breaker.name(), "breaker": breaker.snapshot()});
    json!({
        "name": replica.name(),
        "healthy": checked.then(|| replica.is_healthy()),
        "in_flight": replica.in_flight(),
        "breaker": replica.breaker().map(CircuitBreaker::snapshot),
        "route_breakers": replica.troubled_scopes().iter().map(of_route).collect::<Value>(),
        "own_breakers": reported_by(replica),
    })
}
