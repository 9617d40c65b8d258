//! Says whether a test did worse than a baseline.

use std::fmt;

use super::Report;

/// One figure in both reports.
struct Change {
    name: String,
    old: f64,
    /// `None` if the new test has no such figure, as when nothing succeeded.
    new: Option<f64>,
    is_worse: bool,
}

pub(crate) struct Comparison {
    changes: Vec<Change>,
    tolerance: f64,
}

/// `tolerance` is a share of the baseline's figure, such as 0.1.
pub(crate) fn compare(old: &Report, new: &Report, tolerance: f64) -> Comparison {
    let mut comparison = Comparison { changes: Vec::new(), tolerance };
    comparison.add("", old, Some(new));
    for (name, step) in &old.steps {
        comparison.add(&format!("{name}: "), step, new.steps.get(name));
    }
    comparison
}

fn percent(count: u64, of: u64) -> Option<f64> {
    (of > 0).then(|| count as f64 * 100.0 / of as f64)
}

type Figure = fn(&Report) -> Option<f64>;

impl Comparison {
    fn add(&mut self, prefix: &str, old: &Report, new: Option<&Report>) {
        // Each with whether more is better, and whether a step has it.
        let figures: [(&str, Figure, bool, bool); 6] = [
            ("p50, ms", |it| it.percentiles_ms.get("p50").copied(), false, true),
            ("p95, ms", |it| it.percentiles_ms.get("p95").copied(), false, true),
            ("p99, ms", |it| it.percentiles_ms.get("p99").copied(), false, true),
            ("failed, %", |it| percent(it.failed_requests, it.total_requests), false, true),
            (
                "missed, %",
                |it| percent(it.missed_requests, it.missed_requests + it.total_requests),
                false,
                false,
            ),
            ("requests/s", |it| Some(it.requests_per_second), true, false),
        ];
        for (name, figure, more_is_better, for_steps) in figures {
            let Some(before) = figure(old).filter(|_| for_steps || prefix.is_empty()) else {
                continue;
            };
            let after = new.and_then(figure);
            let is_worse = after.is_none_or(|after| match more_is_better {
                true => after < before * (1.0 - self.tolerance),
                false => after > before * (1.0 + self.tolerance),
            });
            self.changes.push(Change {
                name: format!("{prefix}{name}"),
                old: before,
                new: after,
                is_worse,
            });
        }
    }

    pub(crate) fn is_worse(&self) -> bool {
        self.changes.iter().any(|change| change.is_worse)
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width =
            self.changes.iter().map(|change| change.name.chars().count()).max().unwrap_or(0);
        writeln!(out, "{:width$} {:>12} {:>12} {:>9}", "", "baseline", "new", "change")?;
        for Change { name, old, new, is_worse } in &self.changes {
            let change =
                new.filter(|_| *old > 0.0).map(|new| format!("{:+.1}%", (new / old - 1.0) * 100.0));
            let new = new.map_or("none".into(), |new| format!("{new:.2}"));
            let (change, mark) =
                (change.unwrap_or_default(), if *is_worse { "  WORSE" } else { "" });
            writeln!(out, "{name:width$} {old:>12.2} {new:>12} {change:>9}{mark}")?;
        }
        let verdict = if self.is_worse() { "Worse" } else { "No worse" };
        writeln!(
            out,
            "{verdict} than the baseline, with a tolerance of {:.1}%",
            self.tolerance * 100.0
        )
    }
}
