//! `workload bench` and `workload tax`, each of which makes a scenario.

use std::path::PathBuf;

use chassis::Env;
use clap::{Args, value_parser};

use super::{Outcome, flags::header, load::Load};
use crate::{
    http::split_url,
    load::script::{FlowSpec, ScenarioFile, StepSpec, compile},
};

#[derive(Args)]
pub(super) struct Bench {
    /// {seq}, {random}, {random:LOW-HIGH} and {uuid} are filled in here, in headers and in the body.
    /// With --scenario, it replaces the file's base_url
    #[arg(required_unless_present = "scenario")]
    url: Option<String>,
    /// A YAML file of flows and their steps; -n and -r then count flows
    #[arg(long, value_name = "FILE", conflicts_with_all = ["method", "content"])]
    scenario: Option<PathBuf>,
    /// [default: GET, or POST with a body]
    #[arg(short, long, short_alias = 'X')]
    method: Option<String>,
    /// 'Name: value'; may be repeated
    #[arg(short = 'H', long, value_parser = header)]
    header: Vec<(String, String)>,
    /// JSON, unless a Content-Type header says otherwise
    #[arg(short, long, group = "content")]
    body: Option<String>,
    /// Takes the body from a file
    #[arg(long, value_name = "FILE", group = "content")]
    body_file: Option<PathBuf>,
    /// Sends the body's bytes as they are, with no placeholders
    #[arg(long, requires = "content")]
    raw: bool,
    #[command(flatten)]
    load: Load,
}

/// The query is left out of a title, as it may hold a key.
fn without_query(url: &str) -> &str {
    url.split(['?', '#']).next().unwrap_or_default()
}

fn one_step(step: StepSpec, weight: u16) -> FlowSpec {
    FlowSpec { name: None, weight: Some(weight), steps: vec![step] }
}

impl Bench {
    pub(super) async fn execute(self) -> Outcome {
        let Some(path) = &self.scenario else { return self.one_url().await };
        let in_file = |why: String| format!("{}: {why}", path.display());
        let mut file = ScenarioFile::read(path, &Env::from_process())?;
        let url = self.url.clone().or(file.base_url.clone());
        let url =
            url.ok_or_else(|| in_file("base_url must be set, unless a URL is given".into()))?;
        let (origin, prefix) = split_url(&url)?;
        if prefix.contains('?') {
            return Err(in_file("base_url cannot have a query".into()).into());
        }
        for step in file.flows.iter_mut().flat_map(|flow| &mut flow.steps) {
            step.more_headers.clone_from(&self.header);
        }
        let script = compile(&file, &origin, &prefix).map_err(in_file)?;
        let title = format!("{} at {url}", path.file_name().unwrap_or_default().display());
        self.load.run(origin, script, &file, title).await
    }

    async fn one_url(self) -> Outcome {
        let url = self.url.unwrap_or_default();
        let (origin, path) = split_url(&url)?;
        let has_body = self.body.is_some() || self.body_file.is_some();
        let method = self.method.unwrap_or(if has_body { "POST" } else { "GET" }.into());
        let title = format!("{} {}", method.to_uppercase(), without_query(&url));
        let (name, method, more_headers) = (Some(String::new()), Some(method), self.header);
        let mut step = StepSpec { name, method, path, more_headers, ..StepSpec::default() };
        if self.raw {
            (step.raw, step.raw_file) = (self.body.map(Into::into), self.body_file);
        } else {
            let text = self.body_file.as_deref().map(chassis::settings::read_text).transpose();
            step.body =
                text.map_err(|why| format!("{why}; pass --raw for a binary body"))?.or(self.body);
        }
        let file = ScenarioFile { flows: vec![one_step(step, 1)], ..ScenarioFile::default() };
        let script = compile(&file, &origin, "")?;
        self.load.run(origin, script, &file, title).await
    }
}

#[derive(Args)]
pub(super) struct Tax {
    /// The tax service, or the gateway
    #[arg(long, default_value = "http://localhost:8080")]
    host: String,
    /// The exact percentage of GETs; the rest are form POSTs
    #[arg(long, default_value_t = 50, value_parser = value_parser!(u16).range(..=100))]
    get: u16,
    /// The lowest salary
    #[arg(long, default_value_t = 10_000)]
    min_salary: u64,
    /// The highest salary
    #[arg(long, default_value_t = 1_000_000, value_parser = value_parser!(u64).range(..1 << 63))]
    max_salary: u64,
    /// The earliest year
    #[arg(long, default_value_t = 2020)]
    min_year: u16,
    /// The latest year
    #[arg(long, default_value_t = 2025)]
    max_year: u16,
    /// Prints each request on standard error
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    load: Load,
}

impl Tax {
    pub(super) async fn execute(self) -> Outcome {
        let (salaries, years) = (self.min_salary..=self.max_salary, self.min_year..=self.max_year);
        if salaries.is_empty() || years.is_empty() {
            let name = if years.is_empty() { "year" } else { "salary" };
            return Err(format!("-min-{name} is above -max-{name}").into());
        }
        let salary = format!("{{random:{}-{}}}", salaries.start(), salaries.end());
        let year = format!("{{random:{}-{}}}", years.start(), years.end());
        let path = format!("/income-salary?salary={salary}&year={year}");
        let get = StepSpec { name: Some("GET".into()), path, ..StepSpec::default() };
        let form = Some([("salary".into(), salary), ("year".into(), year)].into());
        let (name, path) = (Some("POST".into()), "/income-salary".into());
        let post = StepSpec { name, path, form, ..StepSpec::default() };
        let flows = vec![one_step(get, self.get), one_step(post, 100 - self.get)];
        let file = ScenarioFile { flows, ..ScenarioFile::default() };
        let (origin, prefix) = split_url(&self.host)?;
        let mut script = compile(&file, &origin, &prefix)?;
        script.verbose = self.verbose;
        self.load.run(origin, script, &file, format!("Tax at {}", without_query(&self.host))).await
    }
}
