//! Counts and histograms whose size does not depend on the number of requests.

use std::{collections::BTreeMap, time::Duration};

use hdrhistogram::Histogram;
use serde::Serialize;

use crate::FailureKind;

/// A timeline this long is thinned to half as many points, each twice as long.
const MOST_POINTS: usize = 600;
pub(super) const FIRST_SPAN: Duration = Duration::from_millis(100);
const LONGEST_MICROS: u64 = 24 * 3600 * 1_000_000;

/// Milliseconds, from a histogram of microseconds; None if it is empty.
pub(super) fn percentile_ms(latency: &Histogram<u64>, percent: f64) -> Option<f64> {
    (!latency.is_empty()).then(|| latency.value_at_percentile(percent) as f64 / 1e3)
}

pub(super) struct Stats {
    /// Microseconds, to three digits.
    pub latency: Histogram<u64>,
    pub statuses: BTreeMap<u16, u64>,
    pub errors: BTreeMap<FailureKind, u64>,
    pub bytes: u64,
    /// Sent well after their scheduled time, since every connection was busy.
    pub late: u64,
}

impl Default for Stats {
    fn default() -> Self {
        let latency = Histogram::new_with_max(LONGEST_MICROS, 3).expect("valid bounds");
        Self { latency, statuses: BTreeMap::new(), errors: BTreeMap::new(), bytes: 0, late: 0 }
    }
}

impl Stats {
    pub(super) fn record(&mut self, outcome: Result<u16, FailureKind>, latency: Duration) {
        match outcome {
            Ok(status) => *self.statuses.entry(status).or_default() += 1,
            Err(kind) => *self.errors.entry(kind).or_default() += 1,
        }
        // Leaving out the slowest would flatter the server, and so would counting a fast refusal.
        if matches!(outcome, Ok(_) | Err(FailureKind::Timeout | FailureKind::CutOff)) {
            self.latency
                .saturating_record(latency.as_micros().try_into().unwrap_or(u64::MAX).max(1));
        }
    }

    pub(super) fn requests(&self) -> u64 {
        self.statuses.values().chain(self.errors.values()).sum()
    }

    pub(super) fn successes(&self) -> u64 {
        self.statuses.range(..400).map(|(_, count)| count).sum()
    }

    /// Moves everything out of `other`.
    pub(super) fn absorb(&mut self, other: &mut Self) {
        self.latency.add(&other.latency).expect("equal bounds");
        other.latency.reset();
        for (status, count) in std::mem::take(&mut other.statuses) {
            *self.statuses.entry(status).or_default() += count;
        }
        for (kind, count) in std::mem::take(&mut other.errors) {
            *self.errors.entry(kind).or_default() += count;
        }
        self.bytes += std::mem::take(&mut other.bytes);
        self.late += std::mem::take(&mut other.late);
    }
}

/// The requests that ended in one stretch of a test.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Point {
    /// Seconds from the start of the test to the start of the stretch.
    pub from_s: f64,
    /// And to its end.
    pub to_s: f64,
    /// All of them.
    pub requests: u64,
    /// Those with an error, or a status of 400 or more.
    pub failed: u64,
    /// The median latency. Where stretches were merged, the higher one's.
    pub p50_ms: Option<f64>,
    /// The 99th percentile, likewise.
    pub p99_ms: Option<f64>,
}

impl Point {
    fn merged(self, next: Self) -> Self {
        let higher =
            |one: Option<f64>, other: Option<f64>| one.into_iter().chain(other).reduce(f64::max);
        Self {
            from_s: self.from_s,
            to_s: next.to_s,
            requests: self.requests + next.requests,
            failed: self.failed + next.failed,
            p50_ms: higher(self.p50_ms, next.p50_ms),
            p99_ms: higher(self.p99_ms, next.p99_ms),
        }
    }
}

/// The whole test, and its course over time.
#[derive(Default)]
pub(super) struct History {
    pub total: Stats,
    pub points: Vec<Point>,
    /// What has come in since the last point.
    pub recent: Stats,
    halvings: u32,
}

impl History {
    /// Makes a point of the recent requests, if their stretch is over or the test is.
    pub(super) fn advance(&mut self, elapsed: Duration, ending: bool) {
        let (from_s, to_s) =
            (self.points.last().map_or(0.0, |last| last.to_s), elapsed.as_secs_f64());
        let short =
            to_s - from_s < FIRST_SPAN.as_secs_f64() * (f64::from(1 << self.halvings) - 0.5);
        if short && !ending {
            return;
        }
        let requests = self.recent.requests();
        let [p50_ms, p99_ms] =
            [50.0, 99.0].map(|percent| percentile_ms(&self.recent.latency, percent));
        let point = Point {
            from_s,
            to_s,
            requests,
            failed: requests - self.recent.successes(),
            p50_ms,
            p99_ms,
        };
        // A sliver at the end would show as a spike.
        let point = self.points.pop_if(|_| short).map_or(point, |last| last.merged(point));
        self.points.push(point);
        self.total.absorb(&mut self.recent);
        if self.points.len() >= MOST_POINTS {
            self.points = self
                .points
                .chunks(2)
                .filter_map(|pair| pair.iter().copied().reduce(Point::merged))
                .collect();
            self.halvings += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_test_keeps_few_points_and_counts_every_request() {
        let mut history = History::default();
        for tick in 1..=1500 {
            history
                .recent
                .record(Ok(if tick % 3 == 0 { 500 } else { 200 }), Duration::from_millis(1));
            history.advance(FIRST_SPAN * tick, tick == 1500);
        }
        assert!((MOST_POINTS / 2..MOST_POINTS).contains(&history.points.len()));
        assert_eq!(history.points.iter().map(|point| point.requests).sum::<u64>(), 1500);
        assert_eq!((history.total.requests(), history.total.successes()), (1500, 1000));
    }
}
