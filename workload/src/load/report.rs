use std::{collections::BTreeMap, fmt, time::Duration};

use hdrhistogram::Histogram;
use serde::Serialize;

use super::{
    Point, Threshold, Verdict,
    stats::{History, percentile_ms},
};

const PERCENTILES: [f64; 6] = [50.0, 75.0, 90.0, 95.0, 99.0, 99.9];

/// What a load test measured. It serializes as the JSON report, and displays as the text one.
///
/// Latencies cover the requests that were answered, timed out or cut off, and are `None` if there
/// were none.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// The sum of `status_codes` and `errors`.
    pub total_requests: u64,
    /// Those with a status under 400.
    pub successful_requests: u64,
    /// The rest.
    pub failed_requests: u64,
    /// From the start to the last answer.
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
    /// Answers by status.
    pub status_codes: BTreeMap<u16, u64>,
    /// Requests with no whole answer, by [`FailureKind::name`](crate::FailureKind::name).
    pub errors: BTreeMap<&'static str, u64>,
    /// On a schedule, requests that waited over 10 ms for a connection.
    pub late_requests: u64,
    /// On a schedule, requests that were due but never sent.
    pub missed_requests: u64,
    /// Filled by [`judge`](Self::judge).
    pub thresholds: Vec<Verdict>,
    /// The course of the test, in at most 600 points.
    pub timeline: Vec<Point>,
    #[serde(skip)]
    latency: Histogram<u64>,
}

impl Report {
    /// Rates are taken over `span`.
    pub(super) fn new(
        History { total, points, .. }: History,
        elapsed: Duration,
        span: Duration,
        scheduled: Option<u64>,
    ) -> Self {
        let (requests, seconds, kilobytes) =
            (total.requests(), span.as_secs_f64(), total.bytes as f64 / 1024.0);
        let measured = |micros: f64| (!total.latency.is_empty()).then_some(micros.round() / 1e3);
        let percentile =
            |percent| Some((format!("p{percent}"), percentile_ms(&total.latency, percent)?));
        Self {
            total_requests: requests,
            successful_requests: total.successes(),
            failed_requests: requests - total.successes(),
            total_duration_ms: elapsed.as_micros() as f64 / 1e3,
            avg_duration_ms: measured(total.latency.mean()),
            min_duration_ms: measured(total.latency.min() as f64),
            max_duration_ms: measured(total.latency.max() as f64),
            percentiles_ms: PERCENTILES.into_iter().filter_map(percentile).collect(),
            requests_per_second: requests as f64 / seconds,
            total_k_bytes: kilobytes,
            k_bytes_per_second: kilobytes / seconds,
            errors: total.errors.iter().map(|(kind, count)| (kind.name(), *count)).collect(),
            status_codes: total.statuses,
            late_requests: total.late,
            missed_requests: scheduled.unwrap_or_default().saturating_sub(requests),
            thresholds: Vec::new(),
            timeline: points,
            latency: total.latency,
        }
    }

    /// Any percentile of the latency, from 0 to 100.
    pub fn percentile_ms(&self, percent: f64) -> Option<f64> {
        percentile_ms(&self.latency, percent)
    }

    /// Records a verdict on each threshold, and says whether all were met.
    pub fn judge(&mut self, thresholds: &[Threshold]) -> bool {
        self.thresholds = thresholds.iter().map(|threshold| threshold.judge(self)).collect();
        self.thresholds.iter().all(|verdict| verdict.met)
    }

    /// The lines of the text and HTML reports, each with its label.
    pub(super) fn lines(&self) -> Vec<(&'static str, String)> {
        fn listed(
            pairs: impl IntoIterator<Item = (impl fmt::Display, impl fmt::Display)>,
        ) -> String {
            pairs
                .into_iter()
                .map(|(name, value)| format!("{name}: {value}"))
                .collect::<Vec<_>>()
                .join(", ")
        }
        let Self { total_requests: total, successful_requests: good, failed_requests: bad, .. } =
            self;
        let ms = |value: &f64| format!("{value:.2} ms");
        let spread = [
            ("min", self.min_duration_ms),
            ("avg", self.avg_duration_ms),
            ("max", self.max_duration_ms),
        ];
        let mut lines = vec![
            ("Requests", format!("{total} in total, {good} successful, {bad} failed")),
            ("Duration", format!("{:.3} s", self.total_duration_ms / 1e3)),
            ("Rate", format!("{:.1} requests/s", self.requests_per_second)),
            (
                "Received",
                format!("{:.1} KB, {:.1} KB/s", self.total_k_bytes, self.k_bytes_per_second),
            ),
            (
                "Latency",
                listed(spread.iter().filter_map(|(name, value)| Some((name, ms(value.as_ref()?))))),
            ),
            (
                "Percentiles",
                listed(self.percentiles_ms.iter().map(|(name, value)| (name, ms(value)))),
            ),
            ("Statuses", listed(&self.status_codes)),
            ("Errors", listed(&self.errors)),
        ];
        let Self { late_requests: late, missed_requests: missed, .. } = self;
        if late + missed > 0 {
            lines.push(("Rate missed", format!("{late} requests were late and {missed} never sent, as every connection was busy")));
        }
        lines.extend(self.thresholds.iter().map(|verdict| ("Threshold", verdict.to_string())));
        lines.retain(|(_, text)| !text.is_empty());
        lines
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines().iter().try_for_each(|(label, text)| writeln!(out, "{label:<12} {text}"))
    }
}
