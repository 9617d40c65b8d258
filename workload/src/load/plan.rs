use std::time::Duration;

use upstream::BaseUrl;

use crate::{FailureKind, Request};

/// What to send.
pub trait Scenario: Send + Sync {
    /// Makes `request` the one numbered `sequence`, from 0. It holds the worker's previous
    /// request, or the default, so that its memory can be reused.
    fn fill(&self, sequence: u64, request: &mut Request);

    /// Hears how a request ended: its status, or why it has none.
    fn observe(&self, _request: &Request, _outcome: Result<u16, FailureKind>, _latency: Duration) {}
}

/// How much to send, and how fast. It ends at the count or the duration, whichever comes first.
#[derive(Clone, Debug)]
pub struct Plan {
    /// Only its scheme, host and port are used.
    pub url: BaseUrl,
    /// Requests in all.
    pub count: Option<u64>,
    /// No request starts after this.
    pub duration: Option<Duration>,
    /// Connections, and so the most requests in flight.
    pub concurrency: usize,
    /// Sends on a schedule, instead of as soon as a connection is free.
    pub rate: Option<Ramp>,
    /// The limit on each request.
    pub timeout: Duration,
    /// How long requests in flight at the end may take, before they count as cut off.
    pub grace: Duration,
    /// Threads that send.
    pub threads: usize,
}

/// Requests a second, changing steadily over the plan's duration. Without a duration it is `from`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ramp {
    /// At the start.
    pub from: f64,
    /// At the end.
    pub to: f64,
}

impl Plan {
    /// The rate at the start, and its rise a second.
    fn line(&self) -> Option<(f64, f64)> {
        let Ramp { from, to } = self.rate?;
        Some((from, self.duration.map_or(0.0, |duration| (to - from) / duration.as_secs_f64())))
    }

    /// When a request is due, on a schedule. `Duration::MAX` if a falling rate never gets there.
    pub(super) fn due(&self, sequence: u64) -> Option<Duration> {
        let ((start, rise), n) = (self.line()?, sequence as f64);
        // Solves n = start·t + rise·t²/2, in a form that stays exact as the rise nears zero.
        let seconds = if sequence == 0 {
            0.0
        } else {
            2.0 * n / (start + (start * start + 2.0 * rise * n).sqrt())
        };
        Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
    }

    /// How many requests the schedule holds before `elapsed`.
    pub(super) fn scheduled_before(&self, elapsed: Duration) -> Option<u64> {
        let ((start, rise), t) =
            (self.line()?, elapsed.min(self.duration.unwrap_or(elapsed)).as_secs_f64());
        let due = (start * t + rise * t * t / 2.0 - 1e-6).ceil() as u64;
        Some(due.min(self.count.unwrap_or(due)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(from: f64, to: f64) -> Plan {
        let (duration, url) = (Duration::from_secs(10), BaseUrl::localhost(1, ""));
        let rate = Some(Ramp { from, to });
        Plan {
            url,
            count: None,
            duration: Some(duration),
            concurrency: 1,
            rate,
            timeout: duration,
            grace: duration,
            threads: 1,
        }
    }

    #[test]
    fn a_schedule_holds_the_area_under_its_rate() {
        for (from, to, total, by_half_time) in
            [(100.0, 100.0, 1000, 500), (0.0, 200.0, 1000, 250), (200.0, 0.0, 1000, 750)]
        {
            let plan = plan(from, to);
            assert_eq!(plan.scheduled_before(Duration::from_secs(99)), Some(total));
            assert_eq!(plan.due(by_half_time), Some(Duration::from_secs(5)));
            assert!(plan.due(total - 1) < plan.duration && plan.due(total + 1) > plan.duration);
        }
    }
}
