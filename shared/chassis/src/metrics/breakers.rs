use std::sync::Arc;

use opentelemetry::KeyValue;
use opentelemetry::metrics::AsyncInstrument;
use parking_lot::Mutex;
use resilience::{CircuitBreaker, Snapshot, State};

use super::Metrics;

type List = Arc<dyn Fn() -> Vec<CircuitBreaker> + Send + Sync>;

/// The breakers that a process shows. They are read at each scrape, so calls pay nothing.
#[derive(Clone, Default)]
pub(crate) struct BreakerSource(Arc<Mutex<Vec<List>>>);

impl BreakerSource {
    pub(crate) fn observed_by(metrics: &Metrics) -> Self {
        let (source, meter) = (Self::default(), metrics.meter());
        meter
            .u64_observable_gauge("circuit_breaker_state")
            .with_description("1 closed, 2 half-open, 3 open")
            .with_callback(source.for_each(|series, name, snapshot| {
                series.observe(severity(snapshot.state), &[name]);
            }))
            .build();
        meter
            .u64_observable_counter("circuit_breaker_rejected")
            .with_description("Calls that a breaker refused")
            .with_callback(source.for_each(|series, name, snapshot| {
                series.observe(snapshot.totals.rejected, &[name]);
            }))
            .build();
        meter
            .u64_observable_counter("circuit_breaker_requests")
            .with_description("Calls that a breaker let through and judged")
            .with_callback(source.for_each(|series, name, Snapshot { totals, .. }| {
                series.observe(totals.successes, &[name.clone(), KeyValue::new("success", true)]);
                series.observe(totals.failures, &[name, KeyValue::new("success", false)]);
            }))
            .build();
        source
    }

    pub(crate) fn add(&self, list: impl Fn() -> Vec<CircuitBreaker> + Send + Sync + 'static) {
        self.0.lock().push(Arc::new(list));
    }

    pub(crate) fn all(&self) -> Vec<CircuitBreaker> {
        let lists = self.0.lock().clone();
        lists.iter().flat_map(|list| list()).collect()
    }

    fn for_each(
        &self,
        observe: fn(&dyn AsyncInstrument<u64>, KeyValue, Snapshot),
    ) -> impl Fn(&dyn AsyncInstrument<u64>) + Send + Sync + use<> {
        let source = self.clone();
        move |series| {
            for breaker in source.all() {
                observe(
                    series,
                    KeyValue::new("name", breaker.name().to_owned()),
                    breaker.snapshot(),
                );
            }
        }
    }
}

fn severity(state: State) -> u64 {
    match state {
        State::Closed | State::ForcedClosed => 1,
        State::HalfOpen => 2,
        State::Open | State::ForcedOpen => 3,
    }
}
