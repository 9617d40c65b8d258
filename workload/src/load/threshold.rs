use std::{fmt, str::FromStr};

use serde::Serialize;

use super::Report;

/// A condition on a report, such as `p99<50ms`, `errors<1%` or `rps>=1000`.
#[derive(Clone, Debug)]
pub struct Threshold {
    text: String,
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

/// How a report did on one threshold.
#[derive(Clone, Debug, Serialize)]
pub struct Verdict {
    /// As it was written.
    pub threshold: String,
    /// In milliseconds for a latency. What could not be measured is never met.
    pub measured: Option<f64>,
    /// Whether it holds.
    pub met: bool,
}

impl FromStr for Threshold {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = || {
            let compact = text.replace(' ', "").to_lowercase();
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
                ("missed", "" | "%") => (Measure::Missed { percent }, 1.0),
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
            Some(Self { text: text.into(), measure, holds, limit: number * scale })
        };
        parsed().ok_or(
            "expected the like of p99<50ms, avg<10ms, max<1s, rps>1000, errors<1% or missed<=0",
        )
    }
}

impl Threshold {
    pub(super) fn judge(&self, report: &Report) -> Verdict {
        let part = |count: u64, of: u64, percent| {
            if percent { count as f64 * 100.0 / of.max(1) as f64 } else { count as f64 }
        };
        let Report { total_requests: total, missed_requests: missed, .. } = *report;
        let measured = match self.measure {
            Measure::Percentile(percent) => report.percentile_ms(percent),
            Measure::Average => report.avg_duration_ms,
            Measure::Rate => Some(report.requests_per_second),
            Measure::Errors { percent } => Some(part(report.failed_requests, total, percent)),
            Measure::Missed { percent } => Some(part(missed, total + missed, percent)),
        };
        let met = measured.is_some_and(|measured| (self.holds)(&measured, &self.limit));
        Verdict { threshold: self.text.clone(), measured, met }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let measured = self.measured.map_or("nothing".into(), |measured| format!("{measured:.2}"));
        write!(
            out,
            "{} {} (measured {measured})",
            self.threshold,
            if self.met { "met" } else { "NOT MET" }
        )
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
