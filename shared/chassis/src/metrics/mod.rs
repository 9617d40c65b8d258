//! OpenTelemetry instruments, served in Prometheus's text format.

mod breakers;
mod http;
mod process;

use std::sync::Arc;

pub(crate) use breakers::BreakerSource;
pub use http::{HttpMetrics, METHOD_LABELS, method_index, method_label};
use opentelemetry::KeyValue;
use opentelemetry::metrics::{BoundCounter, Meter, MeterProvider};
use opentelemetry_sdk::metrics::SdkMeterProvider;
use prometheus::{Registry, TextEncoder};

use crate::StartError;

/// One instance's metrics. Every series gets its prefix and an `environment` label.
#[derive(Clone)]
pub struct Metrics(Arc<Inner>);

struct Inner {
    registry: Registry,
    meter: Meter,
    // Dropping the provider would end collection.
    _provider: SdkMeterProvider,
}

/// A counter whose labels are fixed, so that counting hashes nothing.
#[derive(Clone)]
pub struct Counter(Arc<BoundCounter<u64>>);

impl Counter {
    /// Adds one.
    pub fn increment(&self) {
        self.add(1);
    }

    /// Adds `count`.
    pub fn add(&self, count: u64) {
        self.0.add(count);
    }
}

impl Metrics {
    /// A registry of its own, holding the process's memory and descriptor gauges.
    pub fn new(prefix: &str, environment: &str) -> Result<Self, StartError> {
        let failed = |error: &dyn std::error::Error| StartError::other("metrics", error);
        let labels = [("environment".to_owned(), environment.to_owned())].into();
        let registry = Registry::new_custom(Some(prefix.into()), Some(labels));
        let registry = registry.map_err(|error| failed(&error))?;
        let exporter = opentelemetry_prometheus::exporter()
            .with_registry(registry.clone())
            .without_units()
            .without_target_info()
            .scope_info_enabled(false)
            .build()
            .map_err(|error| failed(&error))?;
        let provider = SdkMeterProvider::builder().with_reader(exporter).build();
        let meter = provider.meter("breakwater");
        process::observe(&meter);
        Ok(Self(Arc::new(Inner { registry, meter, _provider: provider })))
    }

    /// For instruments of other kinds. The exporter adds `_total` to a counter's name.
    pub fn meter(&self) -> &Meter {
        &self.0.meter
    }

    /// The series `PREFIX_NAME_total`, which starts at zero.
    pub fn counter(
        &self,
        name: &'static str,
        help: &'static str,
        labels: &[(&'static str, &str)],
    ) -> Counter {
        let labels = labels.iter().map(|(key, value)| KeyValue::new(*key, value.to_string()));
        let counter = self.meter().u64_counter(name).with_description(help).build();
        let counter = counter.bind(&labels.collect::<Vec<_>>());
        counter.add(0);
        Counter(Arc::new(counter))
    }

    /// The series `PREFIX_NAME_total`, read from `count` at each scrape.
    pub fn observe_count(
        &self,
        name: &'static str,
        help: &'static str,
        count: impl Fn() -> u64 + Send + Sync + 'static,
    ) {
        let counter = self.meter().u64_observable_counter(name).with_description(help);
        counter.with_callback(move |series| series.observe(count(), &[])).build();
    }

    /// The gauge `PREFIX_NAME`, read from `level` at each scrape.
    pub fn observe_level(
        &self,
        name: &'static str,
        help: &'static str,
        level: impl Fn() -> u64 + Send + Sync + 'static,
    ) {
        let gauge = self.meter().u64_observable_gauge(name).with_description(help);
        gauge.with_callback(move |series| series.observe(level(), &[])).build();
    }

    /// The page for `/metrics`.
    pub fn render(&self) -> actix_web::HttpResponse {
        match TextEncoder::new().encode_to_string(&self.0.registry.gather()) {
            Ok(page) => {
                actix_web::HttpResponse::Ok().content_type(prometheus::TEXT_FORMAT).body(page)
            }
            Err(error) => actix_web::error::ErrorInternalServerError(error).into(),
        }
    }
}
