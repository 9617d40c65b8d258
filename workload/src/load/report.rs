use std::{collections::BTreeMap, time::Duration};

use indexmap::IndexMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Distribution, Point, Sample, stats::Stats};

const PERCENTILES: [f64; 6] = [50.0, 75.0, 90.0, 95.0, 99.0, 99.9];

/// What a load test measured. It serializes as the JSON report, and displays as the text one.
///
/// Latencies cover the requests that succeeded, and are `None` if there were none.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Report {
    /// When the test began, after any warm-up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Timestamp>,
    /// How it was run. No header value, query or body is here, since any may hold a secret.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub settings: IndexMap<String, serde_json::Value>,
    /// The sum of `status_codes` and `errors`.
    pub total_requests: u64,
    /// Those that passed their checks or, with no check of the status, had one under 400.
    pub successful_requests: u64,
    /// The rest.
    pub failed_requests: u64,
    /// Those of them that failed a check or a capture.
    pub failed_checks: u64,
    /// Flows that began. Outside a scenario, each request is one.
    pub flows: u64,
    /// From the start to the last response.
    pub total_duration_ms: f64,
    /// The mean latency.
    pub avg_duration_ms: Option<f64>,
    /// The least.
    pub min_duration_ms: Option<f64>,
    /// The greatest.
    pub max_duration_ms: Option<f64>,
    /// By name, such as `p99`.
    pub percentiles_ms: BTreeMap<String, f64>,
    /// Over the whole duration; on a schedule, at least until the next request would be due.
    pub requests_per_second: f64,
    /// Response bodies, in units of 1,024 bytes.
    pub total_k_bytes: f64,
    /// The same, over that time.
    pub k_bytes_per_second: f64,
    /// Responses by status.
    pub status_codes: BTreeMap<u16, u64>,
    /// Requests with no whole response, by [`FailureKind::name`](crate::FailureKind::name).
    pub errors: BTreeMap<String, u64>,
    /// A few of the failures.
    pub failure_samples: Vec<Sample>,
    /// On a schedule, flows that waited over 10 ms for a worker.
    pub late_requests: u64,
    /// On a schedule, flows that were due but never began.
    pub missed_requests: u64,
    /// Whether it was stopped before its planned end, which fails it.
    pub stopped_early: bool,
    /// Filled by [`judge`](Self::judge).
    pub thresholds: Vec<Verdict>,
    /// The conditions that hold for every test, unless a threshold takes their place.
    pub gate: Vec<Verdict>,
    /// Whether all of both were met.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passed: Option<bool>,
    /// Of the requests that succeeded.
    pub latency: Distribution,
    /// Of those that failed with a response, timed out or were cut off.
    pub failed_latency: Distribution,
    /// For each new connection, until TCP was connected.
    pub connect: Distribution,
    /// For each new connection, its TLS handshake.
    pub tls: Distribution,
    /// For each response, from sending the request until its head had come.
    pub first_byte: Distribution,
    /// The same figures for each step of a scenario, by its name.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub steps: IndexMap<String, Report>,
    /// Present after a search for the highest rate. The other fields are then the best trial's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub search: Option<Search>,
    /// The course of the test, in at most 600 points.
    pub timeline: Vec<Point>,
}

/// How a report did on one threshold.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Verdict {
    /// As it was written.
    pub threshold: String,
    /// In milliseconds for a latency. What could not be measured is never met.
    pub measured: Option<f64>,
    /// Whether it holds.
    pub met: bool,
}

/// The search for the highest rate that passes.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Search {
    /// In flows a second. `None` if no rate passed.
    pub max_rate: Option<f64>,
    /// By rate.
    pub trials: Vec<Trial>,
}

/// One test at a fixed rate.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Trial {
    /// Flows a second.
    pub rate: f64,
    /// The median latency.
    pub p50_ms: Option<f64>,
    /// The 99th percentile.
    pub p99_ms: Option<f64>,
    /// The thresholds that it did not meet.
    pub unmet: Vec<String>,
}

impl Report {
    /// Rates are taken over `span`.
    pub(super) fn new(stats: Stats, elapsed: Duration, span: Duration) -> Self {
        let (requests, seconds) = (stats.requests(), span.as_secs_f64());
        let (kilobytes, latency) = (stats.bytes as f64 / 1024.0, &stats.latency);
        let percentile = |percent| Some((format!("p{percent}"), latency.percentile_ms(percent)?));
        Self {
            total_requests: requests,
            successful_requests: latency.count(),
            failed_requests: stats.failed(),
            failed_checks: stats.failed_checks,
            flows: stats.flows,
            total_duration_ms: elapsed.as_micros() as f64 / 1e3,
            avg_duration_ms: latency.mean_ms(),
            min_duration_ms: latency.percentile_ms(0.0),
            max_duration_ms: latency.percentile_ms(100.0),
            percentiles_ms: PERCENTILES.into_iter().filter_map(percentile).collect(),
            requests_per_second: requests as f64 / seconds,
            total_k_bytes: kilobytes,
            k_bytes_per_second: kilobytes / seconds,
            status_codes: stats.statuses,
            errors: stats.errors,
            failure_samples: stats.samples,
            late_requests: stats.late,
            latency: stats.latency,
            failed_latency: stats.failed_latency,
            connect: stats.connect,
            tls: stats.tls,
            first_byte: stats.first_byte,
            ..Self::default()
        }
    }

    /// The counts and histograms that it was made from.
    pub(super) fn to_stats(&self) -> Stats {
        Stats {
            latency: self.latency.clone(),
            failed_latency: self.failed_latency.clone(),
            connect: self.connect.clone(),
            tls: self.tls.clone(),
            first_byte: self.first_byte.clone(),
            statuses: self.status_codes.clone(),
            errors: self.errors.clone(),
            failed_checks: self.failed_checks,
            bytes: (self.total_k_bytes * 1024.0).round() as u64,
            flows: self.flows,
            late: self.late_requests,
            samples: self.failure_samples.clone(),
        }
    }

    /// Any percentile of the latency, from 0 to 100.
    pub fn percentile_ms(&self, percent: f64) -> Option<f64> {
        self.latency.percentile_ms(percent)
    }

    /// The verdicts on the gate, and then on the thresholds.
    pub(crate) fn verdicts(&self) -> impl Iterator<Item = &Verdict> {
        self.gate.iter().chain(&self.thresholds)
    }
}
