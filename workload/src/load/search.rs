//! Chooses the rates to try in a search for the highest that passes.

use super::{Ramp, Report, Search, Trial};

const FIRST_RATE: f64 = 100.0;
const LOWEST_RATE: f64 = 1.0;
/// The search ends when the rates that passed and failed are this close.
const PRECISION: f64 = 0.05;
const MOST_TRIALS: usize = 24;

/// Doubles the rate until a trial fails, and then halves the gap.
pub(crate) struct RateSearch {
    first: f64,
    lowest: f64,
    highest: f64,
    trials: Vec<Trial>,
    /// The trial at the highest rate that passed or, until one has, the latest.
    best: Option<Report>,
}

impl RateSearch {
    /// One rate is where to start, and two are the bounds.
    pub(crate) fn new(given: Option<Ramp>) -> Self {
        let (first, lowest, highest) = match given {
            None => (FIRST_RATE, LOWEST_RATE, f64::MAX),
            Some(Ramp { from, to }) if from == to => (from, LOWEST_RATE.min(from), f64::MAX),
            Some(Ramp { from, to }) => {
                let low = from.min(to).max(LOWEST_RATE.min(from.max(to)));
                (low, low, from.max(to))
            }
        };
        Self { first, lowest, highest, trials: Vec::new(), best: None }
    }

    fn rates(&self, passed: bool) -> impl Iterator<Item = f64> {
        self.trials.iter().filter(move |it| it.unmet.is_empty() == passed).map(|trial| trial.rate)
    }

    pub(crate) fn next_rate(&self) -> Option<f64> {
        let (passed, failed) =
            (self.rates(true).reduce(f64::max), self.rates(false).reduce(f64::min));
        let rate = match (passed, failed) {
            _ if self.trials.len() >= MOST_TRIALS => return None,
            (None, None) => return Some(self.first),
            (Some(passed), None) => passed * 2.0,
            (None, Some(failed)) => failed / 4.0,
            (Some(passed), Some(failed)) if failed > passed * (1.0 + PRECISION) => {
                passed.midpoint(failed)
            }
            _ => return None,
        };
        let rate = ((rate * 10.0).round() / 10.0).clamp(self.lowest, self.highest);
        self.trials.iter().all(|trial| trial.rate != rate).then_some(rate)
    }

    /// `report` must have been judged.
    pub(crate) fn record(&mut self, rate: f64, report: Report) -> &Trial {
        let unmet = report.verdicts().filter(|it| !it.met).map(|it| it.threshold.clone());
        let [p50_ms, p99_ms] = [50.0, 99.0].map(|percent| report.percentile_ms(percent));
        let trial = Trial { rate, p50_ms, p99_ms, unmet: unmet.collect() };
        if trial.unmet.is_empty() || self.rates(true).next().is_none() {
            self.best = Some(report);
        }
        self.trials.push_mut(trial)
    }

    /// The best trial's report, with all the trials. `None` if there was no trial.
    pub(crate) fn finish(mut self) -> Option<Report> {
        let max_rate = self.rates(true).reduce(f64::max);
        self.trials.sort_by(|one, other| one.rate.total_cmp(&other.rate));
        Some(Report { search: Some(Search { max_rate, trials: self.trials }), ..self.best? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::load::Verdict;

    fn found(given: Option<&str>, capacity: f64) -> Option<f64> {
        let mut search = RateSearch::new(given.map(|ramp| ramp.parse().unwrap()));
        while let Some(rate) = search.next_rate() {
            let verdict =
                Verdict { threshold: "p99<1s".into(), measured: None, met: rate <= capacity };
            search.record(rate, Report { thresholds: vec![verdict], ..Report::default() });
        }
        search.finish()?.search?.max_rate
    }

    #[test]
    fn the_highest_rate_is_found_within_five_percent_and_within_its_bounds() {
        let mut random = fastrand::Rng::with_seed(17);
        for capacity in (0..200).map(|_| 10_f64.powf(0.5 + 5.0 * random.f64())) {
            let rate = found(None, capacity).unwrap();
            assert!((capacity / 1.05..=capacity).contains(&rate), "{rate} for {capacity}");
        }
        assert_eq!(
            [found(Some("10..50"), 99.0), found(Some("10..50"), 9.0), found(None, 0.0)],
            [Some(50.0), None, None]
        );
    }
}
