//! When each flow is due.

use std::{fmt, str::FromStr, time::Duration};

/// Requests a second, changing steadily over a duration. Without a duration it is `from`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ramp {
    /// At the start.
    pub from: f64,
    /// At the end.
    pub to: f64,
}

impl Ramp {
    pub(crate) fn steady(rate: f64) -> Self {
        Self { from: rate, to: rate }
    }
}

impl FromStr for Ramp {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (from, to) = text.split_once("..").unwrap_or((text, text));
        let rate = |text: &str| text.trim().parse().ok().filter(|rate| (0.0..=1e9).contains(rate));
        let ramp = rate(from).zip(rate(to)).map(|(from, to)| Self { from, to });
        ramp.ok_or("expected a positive number, or two like 100..500")
    }
}

impl fmt::Display for Ramp {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { from, to } = self;
        if from == to { write!(out, "{from}") } else { write!(out, "{from}..{to}") }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Stage {
    pub duration: Duration,
    pub rate: Ramp,
}

impl Stage {
    fn rise(&self) -> f64 {
        (self.rate.to - self.rate.from) / self.duration.as_secs_f64()
    }

    /// The area under the rate, over the stage's first `seconds`.
    fn count_within(&self, seconds: f64) -> f64 {
        let t = seconds.clamp(0.0, self.duration.as_secs_f64());
        self.rate.from * t + self.rise() * t * t / 2.0
    }
}

/// Stages, one after another.
#[derive(Clone, Debug)]
pub(super) struct Schedule(pub Vec<Stage>);

impl Schedule {
    /// When the flow with this number is due. `None` if the stages end first.
    pub(super) fn due(&self, number: u64) -> Option<Duration> {
        let (mut n, mut before) = (number as f64, Duration::ZERO);
        for stage in &self.0 {
            let (count, start) = (stage.count_within(f64::MAX), stage.rate.from);
            if n < count - 1e-6 {
                // Solves n = start·t + rise·t²/2, in a form that stays exact as the rise nears zero.
                let root = (start * start + 2.0 * stage.rise() * n).max(0.0).sqrt();
                let seconds = if n <= 0.0 { 0.0 } else { 2.0 * n / (start + root) };
                return before.checked_add(Duration::try_from_secs_f64(seconds).ok()?);
            }
            (n, before) = (n - count, before.saturating_add(stage.duration));
        }
        None
    }

    /// How many flows are due within the first `seconds`, with the fraction of the next.
    pub(super) fn count_within(&self, mut seconds: f64) -> f64 {
        let count = |stage: &Stage| {
            let count = stage.count_within(seconds);
            seconds -= stage.duration.as_secs_f64();
            count
        };
        self.0.iter().map(count).sum()
    }

    pub(super) fn due_before(&self, elapsed: Duration) -> u64 {
        (self.count_within(elapsed.as_secs_f64()) - 1e-6).ceil() as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schedule(rates: &[&str]) -> Schedule {
        let stage =
            |rate: &&str| Stage { duration: Duration::from_secs(10), rate: rate.parse().unwrap() };
        Schedule(rates.iter().map(stage).collect())
    }

    #[test]
    fn a_schedule_holds_the_area_under_its_rate() {
        for (rate, by_half_time) in [("100", 500), ("0..200", 250), ("200..0", 750)] {
            let schedule = schedule(&[rate]);
            assert_eq!(schedule.due_before(Duration::from_secs(99)), 1000);
            assert_eq!(schedule.due(by_half_time), Some(Duration::from_secs(5)));
            assert!(schedule.due(999).is_some() && schedule.due(1000).is_none());
        }
    }

    #[test]
    fn stages_follow_each_other_and_one_may_be_a_pause() {
        let schedule = schedule(&["0..20", "0", "50"]);
        assert_eq!([100, 150].map(|n| schedule.due(n).unwrap().as_secs()), [20, 21]);
        assert_eq!(schedule.due_before(Duration::from_secs(15)), 100);
    }
}
