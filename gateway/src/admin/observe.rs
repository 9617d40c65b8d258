//! What the gateway shows about itself without a request having to pay for it.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use chassis::Service;
use opentelemetry::KeyValue;
use opentelemetry::metrics::AsyncInstrument;
use resilience::CircuitBreaker;
use upstream::Replica;

use super::state::reported_by;
use crate::routing::Gateway;
use crate::upstream::Upstream;

type Series<'a> = &'a dyn AsyncInstrument<u64>;

pub(crate) fn observe(gateway: &Arc<Gateway>, service: &Service) {
    let (weak, meter) = (Arc::downgrade(gateway), service.metrics().meter());
    actix_web::rt::spawn(each_second(weak.clone()));
    let read = weak.clone();
    service.watch_changing(move || {
        read.upgrade().map(|gateway| breakers_of_note(&gateway)).unwrap_or_default()
    });
    let read = weak.clone();
    service
        .health()
        .watch_redis(move || Some(read.upgrade()?.snapshot.load().redis.as_ref()?.1.clone()));

    let callback = |observe: fn(&Gateway, Series<'_>)| {
        let gateway = weak.clone();
        move |series: Series<'_>| {
            gateway.upgrade().into_iter().for_each(|gateway| observe(&gateway, series))
        }
    };
    let counter = |name, help, observe| {
        meter
            .u64_observable_counter(name)
            .with_description(help)
            .with_callback(callback(observe))
            .build()
    };
    let gauge = |name, help, observe| {
        meter
            .u64_observable_gauge(name)
            .with_description(help)
            .with_callback(callback(observe))
            .build()
    };

    counter(
        "rate_limit_fallbacks",
        "Decisions made locally because Redis did not answer",
        |gateway, series| {
            series.observe(
                gateway
                    .snapshot
                    .load()
                    .limits
                    .values()
                    .map(|limit| limit.limiter.fallbacks())
                    .sum(),
                &[],
            );
        },
    );
    counter("cache_requests", "Requests to cached routes", |gateway, series| {
        gateway
            .resources
            .cache
            .counts()
            .for_each(|(result, count)| series.observe(count, &[KeyValue::new("result", result)]));
    });
    counter(
        "upstream_calls",
        "Calls to an upstream, each with all its attempts",
        |gateway, series| {
            for_each_upstream(gateway, |name, upstream| {
                let (calls, errors) = upstream.traffic.totals();
                series.observe(calls - errors, &[name.clone(), KeyValue::new("success", true)]);
                series.observe(errors, &[name, KeyValue::new("success", false)]);
            });
        },
    );
    counter("mirror_skipped", "Requests that were not copied to a mirror", |gateway, series| {
        for_each_upstream(gateway, |name, upstream| {
            series.observe(upstream.traffic.skipped_copies(), &[name])
        });
    });
    gauge("cache_bytes", "Memory that cached responses take", |gateway, series| {
        series.observe(gateway.resources.cache.bytes(), &[])
    });
    gauge("memory_reserved_bytes", "How much of memory_budget is in use", |gateway, series| {
        series.observe(gateway.resources.memory.total.used() as u64, &[]);
    });
    gauge("replica_up", "0 while a replica fails its health checks", |gateway, series| {
        for_each_replica(gateway, series, Replica::is_healthy)
    });
    gauge(
        "replica_avoided",
        "1 while a replica cannot be reached or does worse than its siblings",
        |gateway, series| {
            for_each_replica(gateway, series, |replica| replica.suspicion().is_some());
        },
    );
    gauge(
        "acme_certificate_expiry_seconds",
        "When an automatic certificate expires, in Unix time, or 0 with none",
        |gateway, series| {
            for (domain, expiry) in
                gateway.snapshot.load().listeners.acme.iter().map(|acme| acme.expiry())
            {
                let seconds = expiry
                    .and_then(|expiry| expiry.duration_since(SystemTime::UNIX_EPOCH).ok())
                    .unwrap_or_default();
                series.observe(seconds.as_secs(), &[KeyValue::new("domain", domain.to_owned())]);
            }
        },
    );
}

fn for_each_upstream(gateway: &Gateway, mut observe: impl FnMut(KeyValue, &Upstream)) {
    for upstream in gateway.snapshot.load().upstreams.values() {
        observe(KeyValue::new("upstream", upstream.name().to_owned()), upstream);
    }
}

fn for_each_replica(gateway: &Gateway, series: Series<'_>, value: fn(&Replica) -> bool) {
    for_each_upstream(gateway, |name, upstream| {
        for replica in upstream.replicas.list().iter() {
            series.observe(
                value(replica).into(),
                &[name.clone(), KeyValue::new("replica", replica.name().to_owned())],
            );
        }
    });
}

/// Every replica's own breaker, and those of its routes that are not closed.
fn breakers_of_note(gateway: &Gateway) -> Vec<CircuitBreaker> {
    let snapshot = gateway.snapshot.load();
    let mut breakers: Vec<_> =
        snapshot.redis.iter().map(|(_, redis)| redis.breaker().clone()).collect();
    for upstream in snapshot.upstreams.values() {
        for replica in upstream.replicas.list().iter() {
            breakers.extend(replica.breaker().cloned());
            breakers.extend(replica.troubled_scopes().into_iter().map(|(_, breaker)| breaker));
        }
    }
    breakers
}

/// Closes each second of the plots, and notes changes in the services' own breakers.
async fn each_second(gateway: Weak<Gateway>) {
    let (mut ticks, mut known) =
        (tokio::time::interval(Duration::from_secs(1)), HashMap::<String, String>::new());
    loop {
        ticks.tick().await;
        let Some(gateway) = gateway.upgrade() else { return };
        let earlier = std::mem::take(&mut known);
        for upstream in gateway.snapshot.load().upstreams.values() {
            upstream.traffic.end_second();
            for replica in upstream.replicas.list().iter() {
                known.extend(reported_by(replica).into_iter().map(|breaker| {
                    (format!("{} → {}", replica.name(), breaker.name), breaker.state)
                }));
            }
        }
        for (name, state) in &known {
            if let Some(before) = earlier.get(name).filter(|before| *before != state) {
                gateway.resources.changes.note(name, before, state);
            }
        }
    }
}
