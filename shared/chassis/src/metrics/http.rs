use std::cell::RefCell;
use std::time::Duration;

use actix_web::http::{Method, StatusCode};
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
    by_endpoint: RefCell<HashMap<Box<str>, Vec<Series>>>,
}

struct Series {
    method: &'static str,
    status: StatusCode,
    requests: BoundCounter<u64>,
    durations: BoundHistogram<f64>,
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
                .with_description("Time until the response head")
                .with_boundaries(BUCKETS_IN_SECONDS.to_vec())
                .build(),
            by_endpoint: RefCell::default(),
        }
    }

    /// `endpoint` is a route's pattern, never the caller's path, so that series stay bounded.
    pub fn record(&self, endpoint: &str, method: &Method, status: StatusCode, took: Duration) {
        let method = method_label(method);
        let mut by_endpoint = self.by_endpoint.borrow_mut();
        let known = by_endpoint.get(endpoint).and_then(|all| {
            all.iter().find(|series| series.status == status && series.method == method)
        });
        match known {
            Some(series) => series.record(took),
            None => {
                let series = self.bind(endpoint, method, status);
                series.record(took);
                by_endpoint.entry(endpoint.into()).or_default().push(series);
            }
        }
    }

    fn bind(&self, endpoint: &str, method: &'static str, status: StatusCode) -> Series {
        let labels = [
            KeyValue::new("endpoint", endpoint.to_owned()),
            KeyValue::new("method", method),
            KeyValue::new("status", status.as_str().to_owned()),
        ];
        let (requests, durations) =
            (self.requests.bind(&labels), self.durations.bind(&labels[..2]));
        Series { method, status, requests, durations }
    }
}

impl Series {
    fn record(&self, took: Duration) {
        self.requests.add(1);
        self.durations.record(took.as_secs_f64());
    }
}

/// Every label that a method can have. Callers can make up methods, and those share the last.
pub const METHOD_LABELS: [&str; 8] =
    ["GET", "POST", "PUT", "DELETE", "PATCH", "HEAD", "OPTIONS", OTHER];
const OTHER: &str = "OTHER";

/// One of [`METHOD_LABELS`].
pub fn method_label(method: &Method) -> &'static str {
    METHOD_LABELS.into_iter().find(|known| *known == method.as_str()).unwrap_or(OTHER)
}
