use std::cell::RefCell;
use std::time::Duration;

use foldhash::HashMap;
use opentelemetry::KeyValue;
use opentelemetry::metrics::{BoundCounter, BoundHistogram, Counter, Histogram};

use super::Metrics;

const BUCKETS_IN_SECONDS: [f64; 16] = [
    0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 20.0,
    40.0,
];

/// Request counts and durations, for one worker.
///
/// It keeps each series bound to its labels, so a request takes no lock that workers share.
pub struct HttpMetrics {
    requests: Counter<u64>,
    durations: Histogram<f64>,
    bytes: [Counter<u64>; 2],
    by_endpoint: RefCell<HashMap<Box<str>, Vec<Series>>>,
}

struct Series {
    method: &'static str,
    status: u16,
    requests: BoundCounter<u64>,
    durations: BoundHistogram<f64>,
    bytes: Option<[BoundCounter<u64>; 2]>,
}

impl HttpMetrics {
    /// Workers that share `metrics` add to the same series.
    pub fn new(metrics: &Metrics) -> Self {
        let meter = metrics.meter();
        Self {
            requests: meter
                .u64_counter("http_requests")
                .with_description("Requests answered")
                .build(),
            durations: meter
                .f64_histogram("http_request_duration_seconds")
                .with_description("Time that a request took")
                .with_boundaries(BUCKETS_IN_SECONDS.to_vec())
                .build(),
            bytes: [
                ("http_request_bytes", "Bytes of request bodies"),
                ("http_response_bytes", "Bytes of response bodies"),
            ]
            .map(|(name, help)| meter.u64_counter(name).with_description(help).build()),
            by_endpoint: RefCell::default(),
        }
    }

    /// `endpoint` is a route's pattern, never the client's path, and `method` is one of
    /// [`METHOD_LABELS`], so that series stay bounded. `bytes` are those of the request's body and
    /// the response's, if they are counted.
    pub fn record(
        &self,
        endpoint: &str,
        method: &'static str,
        status: u16,
        took: Duration,
        bytes: Option<[u64; 2]>,
    ) {
        let mut by_endpoint = self.by_endpoint.borrow_mut();
        let known = by_endpoint.get(endpoint).and_then(|all| {
            all.iter().find(|series| series.status == status && series.method == method)
        });
        match known {
            Some(series) => series.record(took, bytes),
            None => {
                let series = self.bind(endpoint, method, status, bytes.is_some());
                series.record(took, bytes);
                by_endpoint.entry(endpoint.into()).or_default().push(series);
            }
        }
    }

    fn bind(
        &self,
        endpoint: &str,
        method: &'static str,
        status: u16,
        counts_bytes: bool,
    ) -> Series {
        let labels = [
            KeyValue::new("endpoint", endpoint.to_owned()),
            KeyValue::new("method", method),
            KeyValue::new("status", status.to_string()),
        ];
        let (requests, durations) =
            (self.requests.bind(&labels), self.durations.bind(&labels[..2]));
        let bytes =
            counts_bytes.then(|| self.bytes.each_ref().map(|counter| counter.bind(&labels[..1])));
        Series { method, status, requests, durations, bytes }
    }
}

impl Series {
    fn record(&self, took: Duration, bytes: Option<[u64; 2]>) {
        let counted = self.bytes.iter().flatten().zip(bytes.into_iter().flatten());
        counted.filter(|(_, bytes)| *bytes > 0).for_each(|(counter, bytes)| counter.add(bytes));
        self.requests.add(1);
        self.durations.record(took.as_secs_f64());
    }
}

/// Every label that a method can have. Callers can make up methods, and those share the last.
pub const METHOD_LABELS: [&str; 8] =
    ["GET", "POST", "PUT", "DELETE", "PATCH", "HEAD", "OPTIONS", "OTHER"];

/// The position of a method's label in [`METHOD_LABELS`].
pub fn method_index(method: &str) -> usize {
    METHOD_LABELS.iter().position(|known| *known == method).unwrap_or(METHOD_LABELS.len() - 1)
}

/// One of [`METHOD_LABELS`].
pub fn method_label(method: &str) -> &'static str {
    METHOD_LABELS[method_index(method)]
}
