use std::{
    io::{IsTerminal, Write},
    num::NonZeroUsize,
    path::PathBuf,
    process::ExitCode,
    time::Duration,
};

use clap::{Args, ValueEnum, value_parser};
use http::Method;
use upstream::BaseUrl;

use super::{Outcome, flags::header, stop_signal};
use crate::http::split_url;
use crate::load::{self, Plan, Ramp, Scenario, Threshold};

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    Html,
}

/// The flags that both load tests take.
#[derive(Args)]
struct Load {
    /// Requests in all [default: 100, without a duration]
    #[arg(short = 'n', long, value_parser = value_parser!(u64).range(1..1 << 53))]
    requests: Option<u64>,
    /// The most requests in flight, each on a connection [default: 10, or 256 with a rate]
    #[arg(short, long, value_parser = value_parser!(u32).range(1..=100_000))]
    concurrency: Option<u32>,
    /// How long to send for, such as 30s
    #[arg(short, long, short_alias = 'z', value_parser = period)]
    duration: Option<Duration>,
    /// Requests a second, or FROM..TO to ramp over the duration; latency counts from the schedule
    #[arg(short, long, value_parser = ramp)]
    rate: Option<Ramp>,
    /// The limit on each request
    #[arg(long, default_value = "30s", value_parser = period)]
    timeout: Duration,
    /// At the end of the duration, or on Ctrl-C, the wait for requests in flight
    #[arg(long, default_value = "2s", value_parser = humantime::parse_duration)]
    grace: Duration,
    /// Fails the test unless it holds: p99<50ms, avg<10ms, max<1s, rps>1000, errors<1%, missed<=0
    #[arg(long, value_delimiter = ',')]
    threshold: Vec<Threshold>,
    /// What to print on standard output
    #[arg(short, long, value_enum, ignore_case = true, default_value = "text")]
    output: Format,
    /// Also writes the HTML report to this file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Threads that send [default: half the cores]
    #[arg(long)]
    threads: Option<NonZeroUsize>,
}

fn period(text: &str) -> Result<Duration, String> {
    let period = humantime::parse_duration(text).map_err(|why| why.to_string())?;
    let sensible = !period.is_zero() && period <= Duration::from_hours(365 * 24);
    sensible.then_some(period).ok_or("must be longer than zero and at most a year".into())
}

fn ramp(text: &str) -> Result<Ramp, &'static str> {
    let (from, to) = text.split_once("..").unwrap_or((text, text));
    let rate = |text: &str| text.parse().ok().filter(|rate| (0.0..=1e9).contains(rate));
    let ramp = rate(from).zip(rate(to)).map(|(from, to)| Ramp { from, to });
    ramp.filter(|ramp| ramp.from + ramp.to > 0.0)
        .ok_or("expected a positive number, or two like 100..500")
}

#[derive(Args)]
pub(super) struct Bench {
    /// {seq}, {random}, {random:LOW-HIGH} and {uuid} are filled in here, in headers and in the body
    url: String,
    /// [default: GET, or POST with a body]
    #[arg(short, long, short_alias = 'X', value_parser = |text: &str| text.to_uppercase().parse::<Method>())]
    method: Option<Method>,
    /// 'Name: value'; may be repeated
    #[arg(short = 'H', long, value_parser = header)]
    header: Vec<(String, String)>,
    /// JSON, unless a Content-Type header says otherwise
    #[arg(short, long)]
    body: Option<String>,
    /// Takes the body from a text file
    #[arg(long, value_name = "FILE", conflicts_with = "body")]
    body_file: Option<PathBuf>,
    #[command(flatten)]
    load: Load,
}

impl Bench {
    pub(super) async fn execute(self) -> Outcome {
        let (origin, target) = split_url(&self.url)?;
        let body =
            self.body_file.as_deref().map(chassis::settings::read_text).transpose()?.or(self.body);
        let method = self.method.unwrap_or(if body.is_some() { Method::POST } else { Method::GET });
        // The query is left out of the title, as it may hold a key.
        let title = format!("{method} {}", self.url.split('?').next().unwrap_or_default());
        let scenario = load::Templated::new(method, &target, &self.header, body.as_deref())?;
        self.load.offer(origin, scenario, &title).await
    }
}

#[derive(Args)]
pub(super) struct Tax {
    /// The tax service, or the gateway
    #[arg(long, default_value = "http://localhost:8080")]
    host: String,
    /// The exact percentage of GETs; the rest are form POSTs
    #[arg(long, default_value_t = 50, value_parser = value_parser!(u64).range(..=100))]
    get: u64,
    /// The lowest salary
    #[arg(long, default_value_t = 10_000)]
    min_salary: u64,
    /// The highest salary
    #[arg(long, default_value_t = 1_000_000)]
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
        let (origin, prefix) = split_url(&self.host)?;
        let path = format!("{}/income-salary", prefix.trim_end_matches('/'));
        let scenario =
            load::Tax { path, get_percent: self.get, salaries, years, verbose: self.verbose };
        self.load.offer(origin, scenario, &format!("Tax at {}", self.host)).await
    }
}

impl Load {
    async fn offer(self, url: BaseUrl, scenario: impl Scenario + 'static, title: &str) -> Outcome {
        let Self { requests, duration, rate, timeout, grace, .. } = self;
        if duration.is_none() && rate.is_some_and(|rate| rate.from != rate.to) {
            return Err("a ramping rate needs --duration".into());
        }
        // Opened first, so that a bad path does not cost the test.
        let create = |path: &PathBuf| {
            std::fs::File::create(path).map_err(|why| format!("{}: {why}", path.display()))
        };
        let html = self.html.as_ref().map(create).transpose()?;
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let plan = Plan {
            url,
            count: requests.or(duration.is_none().then_some(100)),
            duration,
            concurrency: self.concurrency.unwrap_or(if rate.is_some() { 256 } else { 10 }) as usize,
            rate,
            timeout,
            grace,
            threads: self.threads.map_or(cores / 2, NonZeroUsize::get),
        };
        let on_terminal = std::io::stderr().is_terminal();
        let progress = |elapsed: Duration, requests: u64, failed| {
            let seconds = elapsed.as_secs_f64();
            if on_terminal {
                eprint!(
                    "\r{seconds:.1} s  {requests} requests  {:.0}/s  {failed} failed\x1b[K",
                    requests as f64 / seconds
                );
            }
        };
        let mut report = load::offer(plan, scenario, stop_signal(), progress).await?;
        if on_terminal {
            eprint!("\r\x1b[K");
        }
        let met = report.judge(&self.threshold);
        if let Some(mut file) = html {
            file.write_all(report.html(title)?.as_bytes())?;
        }
        let printed = match self.output {
            Format::Text => report.to_string(),
            Format::Json => serde_json::to_string(&report)? + "\n",
            Format::Html => report.html(title)?,
        };
        std::io::stdout().write_all(printed.as_bytes())?;
        let passed = match self.threshold.is_empty() {
            true => report.successful_requests > 0,
            // A closed port refuses at any rate.
            false => met && !report.status_codes.is_empty(),
        };
        Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
