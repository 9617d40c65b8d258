//! The text report, whose lines and tables the HTML page shows too.

use std::fmt::{self, Display};

use crate::load::{Distribution, Report, Sample, Trial, Verdict, threshold::STOPPED_EARLY};

/// A heading for each column, and then the rows.
pub(super) type Table = Vec<Vec<String>>;

fn listed(pairs: impl IntoIterator<Item = (impl Display, impl Display)>) -> String {
    let pairs = pairs.into_iter().map(|(name, value)| format!("{name}: {value}"));
    pairs.collect::<Vec<_>>().join(", ")
}

pub(super) fn figure(value: Option<f64>) -> String {
    value.map_or("-".into(), |value| format!("{value:.2}"))
}

fn milliseconds<'a>(times: impl IntoIterator<Item = (&'a str, Option<f64>)>) -> String {
    listed(times.into_iter().filter_map(|(name, time)| Some((name, format!("{:.2} ms", time?)))))
}

fn spread(times: &Distribution) -> String {
    milliseconds(
        [("p50", 50.0), ("p99", 99.0), ("max", 100.0)]
            .map(|(name, it)| (name, times.percentile_ms(it))),
    )
}

impl Report {
    /// The main figures, each with its label.
    pub(super) fn lines(&self) -> Vec<(&'static str, String)> {
        let Self { total_requests: total, successful_requests: good, failed_requests: bad, .. } =
            self;
        let Self { late_requests: late, missed_requests: missed, flows, failed_checks, .. } = self;
        let only_if = |shown: bool, text: String| if shown { text } else { String::new() };
        let range = [
            ("min", self.min_duration_ms),
            ("avg", self.avg_duration_ms),
            ("max", self.max_duration_ms),
        ];
        let percentiles = self.percentiles_ms.iter().map(|(name, time)| (&**name, Some(*time)));
        let behind = format!(
            "{late} were late and {missed} never sent, as every worker was busy; raise -c, or \
             the server cannot take this rate"
        );
        let mut lines = vec![
            ("Requests", format!("{total} in total, {good} successful, {bad} failed")),
            ("Flows", only_if(flows != total, flows.to_string())),
            ("Duration", format!("{:.3} s", self.total_duration_ms / 1e3)),
            ("Rate", format!("{:.1} requests/s", self.requests_per_second)),
            (
                "Received",
                format!("{:.1} KB, {:.1} KB/s", self.total_k_bytes, self.k_bytes_per_second),
            ),
            ("Latency", milliseconds(range)),
            ("Percentiles", milliseconds(percentiles)),
            ("Failed after", spread(&self.failed_latency)),
            ("Connect", spread(&self.connect)),
            ("TLS", spread(&self.tls)),
            ("First byte", spread(&self.first_byte)),
            ("Statuses", listed(&self.status_codes)),
            ("Errors", listed(&self.errors)),
            ("Checks", only_if(*failed_checks > 0, format!("{failed_checks} failed"))),
            (
                "Behind",
                only_if(
                    late + missed > 0,
                    if *missed > 0 { behind } else { format!("{late} began over 10 ms late") },
                ),
            ),
        ];
        lines.retain(|(_, text)| !text.is_empty());
        lines
    }

    pub(super) fn step_table(&self) -> Table {
        let headings =
            ["Step", "Requests", "Failed", "Per second", "p50 ms", "p95 ms", "p99 ms", "Max ms"];
        let row = |(name, step): (&String, &Self)| {
            let counts = [step.total_requests, step.failed_requests].map(|count| count.to_string());
            let times =
                [50.0, 95.0, 99.0, 100.0].map(|percent| figure(step.percentile_ms(percent)));
            [&[name.clone()][..], &counts, &[format!("{:.1}", step.requests_per_second)], &times]
                .concat()
        };
        std::iter::once(headings.map(Into::into).into()).chain(self.steps.iter().map(row)).collect()
    }

    pub(super) fn trial_table(&self) -> Table {
        let row = |trial: &Trial| {
            vec![
                trial.outcome(),
                trial.rate.to_string(),
                figure(trial.p50_ms),
                figure(trial.p99_ms),
            ]
        };
        let trials = self.search.iter().flat_map(|search| &search.trials).map(row);
        std::iter::once(["Trial", "Rate", "p50 ms", "p99 ms"].map(Into::into).into())
            .chain(trials)
            .collect()
    }

    /// What a search found, in a sentence.
    pub(super) fn max_rate(&self) -> Option<String> {
        let search = self.search.as_ref()?;
        let none_failed = search.trials.iter().all(|trial| trial.unmet.is_empty());
        Some(match search.max_rate {
            None => "No rate that was tried met the thresholds".into(),
            Some(rate) if none_failed => {
                format!("The highest rate that was tried, {rate} a second, met the thresholds")
            }
            Some(rate) => format!("The highest rate that met the thresholds is {rate} a second"),
        })
    }

    /// Each step's own samples, so that one step's failures do not hide another's.
    pub(super) fn samples(&self) -> Vec<&Sample> {
        let by_step = self.steps.values().flat_map(|step| step.failure_samples.iter().take(3));
        if self.steps.is_empty() {
            self.failure_samples.iter().collect()
        } else {
            by_step.collect()
        }
    }
}

impl Trial {
    pub(crate) fn outcome(&self) -> String {
        if self.unmet.is_empty() {
            "passed".into()
        } else {
            format!("failed {}", self.unmet.join(", "))
        }
    }
}

fn write_table(out: &mut fmt::Formatter<'_>, table: &Table) -> fmt::Result {
    if table.len() < 2 {
        return Ok(());
    }
    let width =
        |column: usize| table.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    writeln!(out)?;
    for row in table {
        write!(out, "{:1$}", row[0], width(0))?;
        (1..row.len())
            .try_for_each(|column| write!(out, "  {:>1$}", row[column], width(column)))?;
        writeln!(out)?;
    }
    writeln!(out)
}

impl Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines().iter().try_for_each(|(label, text)| writeln!(out, "{label:<12} {text}"))?;
        write_table(out, &self.step_table())?;
        self.samples().iter().try_for_each(|sample| writeln!(out, "{:<12} {sample}", "Failure"))?;
        for verdict in self.gate.iter().filter(|verdict| !verdict.met).chain(&self.thresholds) {
            writeln!(out, "{:<12} {verdict}", "Threshold")?;
        }
        write_table(out, &self.trial_table())?;
        self.max_rate().map_or(Ok(()), |found| writeln!(out, "{found}"))
    }
}

impl Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.threshold == STOPPED_EARLY {
            return out.write_str("NOT MET: the test was stopped early, before its planned end");
        }
        let measured =
            self.measured.map_or("nothing".into(), |it| ((it * 100.0).round() / 100.0).to_string());
        write!(
            out,
            "{} {} (measured {measured})",
            self.threshold,
            if self.met { "met" } else { "NOT MET" }
        )
    }
}

impl Display for Sample {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A reason may quote a response, which must not drive the terminal.
        let reason = self.reason.replace(char::is_control, " ");
        if self.step.is_empty() {
            out.write_str(&reason)
        } else {
            write!(out, "{}: {reason}", self.step)
        }
    }
}
