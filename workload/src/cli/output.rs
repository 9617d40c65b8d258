//! Where a load test's report goes.

use std::{fs::File, io::Write, path::PathBuf, process::ExitCode};

use clap::{Args, ValueEnum};

use super::Outcome;
use crate::load::{Report, Threshold};

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    Html,
}

#[derive(Args)]
pub(super) struct Output {
    /// Fails the test unless it holds: p99<50ms, avg<10ms, max<1s, rps>1000, errors<1%, missed<=0,
    /// or 'STEP: p95<100ms'. Failed or unsent requests fail it unless errors or missed allows them
    #[arg(long, value_delimiter = ',')]
    pub threshold: Vec<Threshold>,
    /// What to print on standard output
    #[arg(short, long, value_enum, ignore_case = true, default_value = "text")]
    output: Format,
    /// Also writes the HTML report to this file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Also writes the thresholds to this file, as JUnit test results
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

pub(super) struct OpenOutput {
    format: Format,
    html: Option<File>,
    junit: Option<File>,
}

impl Output {
    /// Call this before the test, so that a bad path does not cost it.
    pub(super) fn open(&self) -> Result<OpenOutput, String> {
        let create = |path: &Option<PathBuf>| {
            let create = |path: &PathBuf| {
                File::create(path).map_err(|why| format!("{}: {why}", path.display()))
            };
            path.as_ref().map(create).transpose()
        };
        Ok(OpenOutput {
            format: self.output,
            html: create(&self.html)?,
            junit: create(&self.junit)?,
        })
    }
}

impl OpenOutput {
    /// `report` must have been judged.
    pub(super) fn write(self, report: &Report) -> Outcome {
        let title =
            report.settings.get("test").and_then(|title| title.as_str()).unwrap_or("Load test");
        if let Some(mut file) = self.html {
            file.write_all(report.html(title)?.as_bytes())?;
        }
        if let Some(mut file) = self.junit {
            file.write_all(report.junit(title).as_bytes())?;
        }
        let printed = match self.format {
            Format::Text => report.to_string(),
            Format::Json => serde_json::to_string(report)? + "\n",
            Format::Html => report.html(title)?,
        };
        std::io::stdout().write_all(printed.as_bytes())?;
        Ok(if report.passed == Some(true) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
