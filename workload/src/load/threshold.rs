use std::str::FromStr;

use super::{Report, Verdict};

/// The condition of the gate that a stopped test fails.
pub(super) const STOPPED_EARLY: &str = "not stopped early";

/// A condition on a report, such as `p99<50ms`, `errors<1%` or `login: p95<1s`.
#[derive(Clone, Debug)]
pub struct Threshold {
    text: String,
    /// Without one, it is about all requests.
    step: Option<String>,
    measure: Measure,
    holds: fn(&f64, &f64) -> bool,
    limit: f64,
}

#[derive(Clone, Copy, Debug)]
enum Measure {
    Percentile(f64),
    Average,
    Rate,
    /// As a count, or as a percentage of all requests.
    Errors {
        percent: bool,
    },
    Missed {
        percent: bool,
    },
}

impl FromStr for Threshold {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = || {
            let (step, condition) = text
                .rsplit_once(':')
                .map_or((None, text), |(step, rest)| (Some(step.trim().into()), rest));
            let compact = condition.replace(' ', "").to_lowercase();
            let signs = [
                ("<=", f64::le as fn(&f64, &f64) -> bool),
                (">=", f64::ge),
                ("<", f64::lt),
                (">", f64::gt),
            ];
            let ((name, limit), holds) = signs
                .into_iter()
                .find_map(|(sign, holds)| Some((compact.split_once(sign)?, holds)))?;
            let unit =
                limit.trim_start_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
            let (number, percent) = (limit.strip_suffix(unit)?.parse::<f64>().ok()?, unit == "%");
            let (measure, scale) = match (name, unit) {
                ("rps", "") => (Measure::Rate, 1.0),
                ("errors", "" | "%") => (Measure::Errors { percent }, 1.0),
                ("missed", "" | "%") if step.is_none() => (Measure::Missed { percent }, 1.0),
                _ => {
                    let measure = match name {
                        "avg" => Measure::Average,
                        "max" => Measure::Percentile(100.0),
                        _ => Measure::Percentile(
                            name.strip_prefix('p')?
                                .parse()
                                .ok()
                                .filter(|p| (0.0..=100.0).contains(p))?,
                        ),
                    };
                    (
                        measure,
                        humantime::parse_duration(&format!("1{unit}")).ok()?.as_secs_f64() * 1e3,
                    )
                }
            };
            Some(Self { text: text.into(), step, measure, holds, limit: number * scale })
        };
        parsed().ok_or(
            "expected the like of p99<50ms, avg<10ms, max<1s, rps>1000, errors<1%, missed<=0 or 'STEP: p95<1s'",
        )
    }
}

impl Threshold {
    pub(crate) fn step(&self) -> Option<&str> {
        self.step.as_deref()
    }

    /// Whether it sets a most, as opposed to a least.
    fn is_upper_limit(&self) -> bool {
        !(self.holds)(&f64::MAX, &self.limit)
    }

    fn judge(&self, report: &Report) -> Verdict {
        let report = self.step().map_or(Some(report), |step| report.steps.get(step));
        let measured = report.and_then(|report| self.measure(report));
        let met = measured.is_some_and(|measured| (self.holds)(&measured, &self.limit));
        Verdict { threshold: self.text.clone(), measured, met }
    }

    fn measure(&self, report: &Report) -> Option<f64> {
        let part = |count: u64, of: u64, percent| {
            if percent { count as f64 * 100.0 / of.max(1) as f64 } else { count as f64 }
        };
        let Report { total_requests: total, missed_requests: missed, flows, .. } = *report;
        match self.measure {
            Measure::Percentile(percent) => report.percentile_ms(percent),
            Measure::Average => report.avg_duration_ms,
            Measure::Rate => Some(report.requests_per_second),
            Measure::Errors { percent } => Some(part(report.failed_requests, total, percent)),
            Measure::Missed { percent } => Some(part(missed, flows + missed, percent)),
        }
    }
}

impl Report {
    /// Records a verdict on each threshold, and says whether the test has passed.
    ///
    /// Thresholds only add to the gate: a failed or unsent request fails the test unless an
    /// `errors` or `missed` threshold allows it, and so does a test with no response at all, or
    /// one that was stopped early.
    pub fn judge(&mut self, thresholds: &[Threshold]) -> bool {
        let limits = || thresholds.iter().filter(|threshold| threshold.is_upper_limit());
        let allows_errors = |step| {
            limits().any(|it| matches!(it.measure, Measure::Errors { .. }) && it.step() == step)
        };
        let allowed = self.steps.iter().filter(|(name, _)| allows_errors(Some(name)));
        let failed = self
            .failed_requests
            .saturating_sub(allowed.map(|(_, step)| step.failed_requests).sum());
        let allows_missed = limits().any(|it| matches!(it.measure, Measure::Missed { .. }));
        let (responses, missed) = (self.status_codes.values().sum::<u64>(), self.missed_requests);
        let gate = [
            ("responses>0", true, responses, responses > 0),
            ("errors<=0", !allows_errors(None), failed, failed == 0),
            ("missed<=0", !allows_missed, missed, missed == 0),
        ];
        let verdict = |(text, applies, count, met): (&str, bool, u64, bool)| {
            applies.then(|| Verdict {
                threshold: format!("{text} (the default)"),
                measured: Some(count as f64),
                met,
            })
        };
        self.gate = gate.into_iter().filter_map(verdict).collect();
        if self.stopped_early {
            self.gate.push(Verdict { threshold: STOPPED_EARLY.into(), measured: None, met: false });
        }
        self.thresholds = thresholds.iter().map(|threshold| threshold.judge(self)).collect();
        let passed = self.verdicts().all(|verdict| verdict.met);
        *self.passed.insert(passed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_latency_needs_its_unit_and_is_held_in_milliseconds() {
        for (text, limit) in
            [("p99<50ms", 50.0), ("P99.9 <= 1.5s", 1500.0), ("avg<500us", 0.5), ("errors<1%", 1.0)]
        {
            assert_eq!(text.parse::<Threshold>().unwrap().limit, limit, "{text}");
        }
        for text in ["p99<50", "p101<1s", "p99=1s", "rps>1s", "speed>1", "errors<", "max<-1s"] {
            assert!(text.parse::<Threshold>().is_err(), "{text}");
        }
    }
}
