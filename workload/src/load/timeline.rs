//! The course of a test over time, in a bounded number of points.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::stats::Stats;

/// A timeline this long is thinned to half as many points, each twice as long.
pub(super) const MOST_POINTS: usize = 600;
pub(super) const FIRST_SPAN: Duration = Duration::from_millis(100);

/// The requests that ended in one stretch of a test.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Point {
    /// Seconds from the start of the test to the start of the stretch.
    pub from_s: f64,
    /// And to its end.
    pub to_s: f64,
    /// All of them.
    pub requests: u64,
    /// Flows that began. Outside a scenario, each request is one.
    pub flows: u64,
    /// On a schedule, the flows a second that it asked for.
    pub target_rate: Option<f64>,
    /// Requests that failed.
    pub failed: u64,
    /// The median latency of successes. Where stretches were merged, the higher one's.
    pub p50_ms: Option<f64>,
    /// The 99th percentile, likewise.
    pub p99_ms: Option<f64>,
}

impl Point {
    pub(super) fn merged(self, next: Self) -> Self {
        let higher =
            |one: Option<f64>, other: Option<f64>| one.into_iter().chain(other).reduce(f64::max);
        Self {
            from_s: self.from_s,
            to_s: next.to_s,
            requests: self.requests + next.requests,
            flows: self.flows + next.flows,
            target_rate: None,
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
            [50.0, 99.0].map(|percent| self.recent.latency.percentile_ms(percent));
        let point = Point {
            from_s,
            to_s,
            requests,
            flows: self.recent.flows,
            target_rate: None,
            failed: self.recent.failed(),
            p50_ms,
            p99_ms,
        };
        // A sliver at the end would show as a spike.
        let point = self.points.pop_if(|_| short).map_or(point, |last| last.merged(point));
        self.points.push(point);
        self.total.add(&self.recent);
        self.recent.clear();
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
            history.recent.count_response(200, tick % 3 != 0, Duration::from_millis(1));
            history.advance(FIRST_SPAN * tick, tick == 1500);
        }
        assert!((MOST_POINTS / 2..MOST_POINTS).contains(&history.points.len()));
        assert_eq!(history.points.iter().map(|point| point.requests).sum::<u64>(), 1500);
        assert_eq!((history.total.requests(), history.total.failed()), (1500, 500));
    }
}
