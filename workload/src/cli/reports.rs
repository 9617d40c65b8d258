//! `workload compare` and `workload merge`.

use std::{
    error::Error,
    io::Write,
    path::{Path, PathBuf},
    process::ExitCode,
};

use super::{Outcome, output::Output};
use crate::load::{self, Report};

fn read(path: &Path) -> Result<Report, Box<dyn Error>> {
    let not_a_report = |why: &dyn std::fmt::Display| {
        format!("{} is not a report from `workload bench -o json`: {why}", path.display())
    };
    let report: Report = serde_json::from_str(&chassis::settings::read_text(path)?)
        .map_err(|why| not_a_report(&why))?;
    if report.total_duration_ms > 0.0 {
        Ok(report)
    } else {
        Err(not_a_report(&"it has no totalDurationMs").into())
    }
}

#[derive(clap::Args)]
pub(super) struct Compare {
    /// The baseline's JSON report
    old: PathBuf,
    /// The JSON report to judge
    new: PathBuf,
    /// How much worse a latency, the rate or the share of failures may be
    #[arg(long, default_value = "10%", value_parser = share)]
    tolerance: f64,
}

fn share(text: &str) -> Result<f64, &'static str> {
    let percent = text.strip_suffix('%').unwrap_or(text).parse().ok();
    let percent = percent.filter(|percent| (0.0..1e6).contains(percent));
    percent.map(|percent: f64| percent / 100.0).ok_or("expected a percentage such as 10%")
}

impl Compare {
    pub(super) fn execute(self) -> Outcome {
        let comparison = load::compare(&read(&self.old)?, &read(&self.new)?, self.tolerance);
        write!(std::io::stdout(), "{comparison}")?;
        Ok(if comparison.is_worse() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

#[derive(clap::Args)]
#[command(mut_arg("output", |output| output.default_value("json")))]
pub(super) struct Merge {
    /// JSON reports. Without --threshold, their own thresholds are judged on the whole
    #[arg(required = true)]
    reports: Vec<PathBuf>,
    #[command(flatten)]
    output: Output,
}

impl Merge {
    pub(super) fn execute(self) -> Outcome {
        let reports = self.reports.iter().map(|path| Ok((path.display().to_string(), read(path)?)));
        let reports = reports.collect::<Result<Vec<_>, Box<dyn Error>>>()?;
        let mut thresholds = self.output.threshold.clone();
        if thresholds.is_empty() {
            let verdicts = reports.iter().flat_map(|(_, report)| &report.thresholds);
            let texts: indexmap::IndexSet<_> = verdicts.map(|verdict| &verdict.threshold).collect();
            thresholds = texts.into_iter().map(|text| text.parse()).collect::<Result<_, _>>()?;
        }
        let mut merged = load::merge(&reports)?;
        merged.judge(&thresholds);
        self.output.open()?.write(&merged)
    }
}
