//! What an operator can do to a running gateway.

use std::sync::Arc;
use std::time::Duration;

use actix_web::http::StatusCode;
use chassis::Problem;
use resilience::{CircuitBreaker, Deadline};
use serde::Deserialize;
use serde_json::{Value, json};
use upstream::Replica;

use crate::config::Period;
use crate::message::path::{decoded, segments};
use crate::routing::Gateway;

const DRAIN_POLL: Duration = Duration::from_millis(10);

/// Every replica, with whether `name` is its own or its upstream's.
fn replicas(gateway: &Gateway, name: &str) -> Vec<(Arc<Replica>, bool)> {
    let mut all = Vec::new();
    for upstream in gateway.snapshot.load().upstreams.values() {
        let is_named = |replica: &Replica| upstream.name() == name || replica.name() == name;
        all.extend(
            upstream.replicas.list().iter().map(|replica| (replica.clone(), is_named(replica))),
        );
    }
    all
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Breakers {
    /// An upstream, a replica, or one route's breaker on a replica.
    name: String,
    action: Action,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    Open,
    Close,
    Reset,
}

impl Breakers {
    pub(super) fn apply(self, gateway: &Gateway) -> Result<Value, Problem> {
        let mut named: Vec<CircuitBreaker> = Vec::new();
        for (replica, is_named) in replicas(gateway, &self.name) {
            named.extend(replica.breaker().filter(|_| is_named).cloned());
            // The replica's own breaker is enough to keep requests out, but not to let them in.
            let lets_in = is_named && self.action != Action::Open;
            let scoped = replica.scoped_breakers().into_iter().map(|(_, breaker)| breaker);
            named.extend(scoped.filter(|breaker| breaker.name() == self.name || lets_in));
            if lets_in {
                replica.clear_suspicion();
            }
        }
        if named.is_empty() {
            return Err(Problem::not_found("no breaker has this name; /state lists them"));
        }
        named.iter().for_each(match self.action {
            Action::Open => CircuitBreaker::force_open,
            Action::Close => CircuitBreaker::force_closed,
            Action::Reset => CircuitBreaker::reset,
        });
        Ok(named
            .iter()
            .map(|breaker| json!({"name": breaker.name(), "state": breaker.state()}))
            .collect())
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Drain {
    /// A replica, or an upstream for all of its replicas.
    name: String,
    timeout: Option<Period>,
}

impl Drain {
    fn set(&self, gateway: &Gateway, drained: bool) -> Result<Vec<Arc<Replica>>, Problem> {
        let named = replicas(gateway, &self.name)
            .into_iter()
            .filter_map(|(replica, is_named)| is_named.then_some(replica));
        let named: Vec<_> = named.inspect(|replica| replica.set_drained(drained)).collect();
        Some(named)
            .filter(|named| !named.is_empty())
            .ok_or_else(|| Problem::not_found("no replica has this name; /state lists them"))
    }

    /// Returns once nothing is open on the replica. It stays out even if the time runs out first.
    pub(super) async fn take_out(self, gateway: &Gateway) -> Result<Value, Problem> {
        let (named, deadline) =
            (self.set(gateway, true)?, Deadline::after(Period::or_seconds(self.timeout, 30)));
        loop {
            // The first pause lets a request that had just chosen the replica be counted.
            tokio::time::sleep(DRAIN_POLL).await;
            match named.iter().map(|replica| replica.active()).sum() {
                0_u32 => return Ok(describe(&named)),
                open if deadline.has_passed() => {
                    let detail = format!(
                        "{} gets no new requests, but {open} requests, streams or tunnels are still open on it",
                        self.name
                    );
                    return Err(
                        Problem::new(StatusCode::GATEWAY_TIMEOUT, detail).code("drain_timeout")
                    );
                }
                _ => {}
            }
        }
    }

    pub(super) fn put_back(self, gateway: &Gateway) -> Result<Value, Problem> {
        Ok(describe(&self.set(gateway, false)?))
    }
}

fn describe(replicas: &[Arc<Replica>]) -> Value {
    replicas
        .iter()
        .map(|it| json!({"name": it.name(), "drained": it.is_drained(), "active": it.active()}))
        .collect()
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Purge {
    /// A path with any query, a path with one query, or a prefix that ends in `/*`.
    path: String,
    host: Option<String>,
}

impl Purge {
    pub(super) fn apply(self, gateway: &Gateway) -> Result<Value, Problem> {
        let prefix = self.path.strip_suffix("/*");
        if !self.path.starts_with('/') || prefix.unwrap_or(&self.path).contains('*') {
            return Err(Problem::malformed("`path` must start with a slash, and may end in `/*`"));
        }
        // Paths are compared as the router compares them, so that no other spelling stays cached.
        let parts = |target: &str| {
            let (path, query) = target.split_once('?').unwrap_or((target, ""));
            (Vec::from_iter(segments(path).map(|it| decoded(it).into_owned())), query.to_owned())
        };
        let (wanted_path, wanted_query) = parts(prefix.unwrap_or(&self.path));
        let purged = gateway.resources.cache.purge(|host, target| {
            let (path, query) = parts(target);
            let is_same = path == wanted_path && (wanted_query.is_empty() || query == wanted_query);
            self.host.as_ref().is_none_or(|wanted| {
                crate::message::headers::host_name(wanted).eq_ignore_ascii_case(host)
            }) && prefix.map_or(is_same, |_| path.starts_with(&wanted_path))
        });
        Ok(json!({"purged": purged}))
    }
}
