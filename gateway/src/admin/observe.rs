//! What the gateway shows about itself without a request having to pay for it.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use chassis::Service;
use opentelemetry::KeyValue;
use opentelemetry::metrics::AsyncInstrument;

use super::state::reported_by;
use crate::gateway::Gateway;
use crate::upstream::Upstream;

pub(crate) fn observe(gateway: &Arc<Gateway>, service: &Service) {
    let (weak, metrics) = (Arc::downgrade(gateway), service.metrics());
    actix_web::rt::spawn(each_second(weak.clone()));

    let read = weak.clone();
    service.watch_changing(move || {
        read.upgrade().map(|gateway| gateway.breakers_of_note()).unwrap_or_default()
    });
    let read = weak.clone();
    metrics.observe_count(
        "rate_limit_fallbacks",
        "Decisions made locally because Redis did not answer",
        move || {
            read.upgrade().map_or(0, |gateway| {
                gateway.table.load().limits.values().map(|limit| limit.limiter.fallbacks()).sum()
            })
        },
    );
    let (cache, gauge) =
        (Arc::downgrade(&gateway.cache), metrics.meter().u64_observable_gauge("cache_bytes"));
    let gauge = gauge.with_description("Memory that cached answers take");
    gauge
        .with_callback(move |series| {
            cache.upgrade().into_iter().for_each(|cache| series.observe(cache.bytes(), &[]))
        })
        .build();

    let for_each = |observe: fn(&dyn AsyncInstrument<u64>, KeyValue, &Upstream)| {
        let gateway = weak.clone();
        move |series: &dyn AsyncInstrument<u64>| {
            let Some(table) = gateway.upgrade().map(|gateway| gateway.table.load_full()) else {
                return;
            };
            for upstream in table.upstreams.values() {
                observe(series, KeyValue::new("upstream", upstream.name().to_owned()), upstream);
            }
        }
    };
    let calls = metrics
        .meter()
        .u64_observable_counter("upstream_calls")
        .with_description("Calls to an upstream, each with all its attempts");
    calls
        .with_callback(for_each(|series, name, upstream| {
            let (calls, errors) = upstream.traffic.totals();
            series.observe(calls - errors, &[name.clone(), KeyValue::new("success", true)]);
            series.observe(errors, &[name, KeyValue::new("success", false)]);
        }))
        .build();
    let up = metrics
        .meter()
        .u64_observable_gauge("replica_up")
        .with_description("0 while a replica fails its health checks");
    up.with_callback(for_each(|series, name, upstream| {
        for replica in upstream.forwarder.replicas.list().iter() {
            series.observe(
                replica.is_healthy().into(),
                &[name.clone(), KeyValue::new("replica", replica.name().to_owned())],
            );
        }
    }))
    .build();
}

/// Closes each second of the plots, and notes changes in the services' own breakers.
async fn each_second(gateway: Weak<Gateway>) {
    let (mut ticks, mut known) =
        (tokio::time::interval(Duration::from_secs(1)), HashMap::<String, String>::new());
    loop {
        ticks.tick().await;
        let Some(gateway) = gateway.upgrade() else { return };
        let earlier = std::mem::take(&mut known);
        for upstream in gateway.table.load().upstreams.values() {
            upstream.traffic.end_second();
            for replica in upstream.forwarder.replicas.list().iter() {
                known.extend(reported_by(replica).into_iter().map(|breaker| {
                    (format!("{} → {}", replica.name(), breaker.name), breaker.state)
                }));
            }
        }
        for (name, state) in &known {
            if let Some(before) = earlier.get(name).filter(|before| *before != state) {
                gateway.changes.note(name, before, state);
            }
        }
    }
}
