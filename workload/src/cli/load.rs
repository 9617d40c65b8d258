//! The flags that every load test takes, and the running of one.

use std::{
    error::Error,
    io::IsTerminal,
    num::NonZeroUsize,
    path::PathBuf,
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};

use clap::{Args, value_parser};
use futures_util::FutureExt;
use indexmap::IndexMap;
use serde_json::{Value, json};
use upstream::{BaseUrl, Proxy, Trust};

use super::{Outcome, output::Output, stop_signal};
use crate::{
    ClientOptions,
    http::read_ca_file,
    load::{
        self, Plan, Ramp, RateSearch, Report, Stage, Test, Threshold,
        script::{ScenarioFile, Script},
    },
};

const LONGEST: Duration = Duration::from_hours(365 * 24);
const MOST_WORKERS: u32 = 100_000;
const STOP_GRACE: Duration = Duration::from_secs(2);
const TRIAL: Duration = Duration::from_secs(5);

#[derive(Args)]
pub(super) struct Load {
    /// Requests in all [default: 100, without a duration]
    #[arg(short = 'n', long, value_parser = value_parser!(u64).range(1..1 << 53))]
    requests: Option<u64>,
    /// The most requests in flight [default: 10; with a rate 256, or 2048 for flows of several steps]
    #[arg(short, long, value_parser = value_parser!(u32).range(1..=i64::from(MOST_WORKERS)))]
    concurrency: Option<u32>,
    /// How long to send for, such as 30s
    #[arg(short, long, short_alias = 'z', value_parser = period)]
    duration: Option<Duration>,
    /// Requests a second, or FROM..TO to ramp over the duration; latency counts from the schedule
    #[arg(short, long, value_parser = positive_rate)]
    rate: Option<Ramp>,
    /// Sends for this long first, and counts none of it
    #[arg(long, value_parser = time)]
    warmup: Option<Duration>,
    /// Searches for the highest rate that meets the thresholds, in trials of -d [default: 5s].
    /// -r gives the first rate, or FROM..TO the bounds
    #[arg(long, conflicts_with = "requests")]
    find_max_rate: bool,
    /// The limit on each request
    #[arg(long, default_value = "30s", value_parser = period)]
    timeout: Duration,
    /// The wait for requests in flight at the end [default: until their timeout, or 2s on Ctrl-C]
    #[arg(long, value_parser = time)]
    grace: Option<Duration>,
    /// Speaks HTTP/2; in clear text, without asking first
    #[arg(long)]
    http2: bool,
    /// Trusts the certificates in this PEM file, and no others
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Trusts any certificate
    #[arg(short = 'k', long, conflicts_with = "ca_file")]
    insecure: bool,
    /// Threads that send [default: half the cores]
    #[arg(long)]
    threads: Option<NonZeroUsize>,
    #[command(flatten)]
    output: Output,
}

fn time(text: &str) -> Result<Duration, String> {
    let time = humantime::parse_duration(text).map_err(|why| why.to_string())?;
    (time <= LONGEST).then_some(time).ok_or("must be at most a year".into())
}

fn period(text: &str) -> Result<Duration, String> {
    Some(time(text)?).filter(|time| !time.is_zero()).ok_or("must be longer than zero".into())
}

fn positive_rate(text: &str) -> Result<Ramp, &'static str> {
    Some(text.parse::<Ramp>()?).filter(|ramp| ramp.from + ramp.to > 0.0).ok_or("must be above zero")
}

fn stages(file: &ScenarioFile) -> Result<Vec<Stage>, String> {
    let stages = file.stages.iter().map(|stage| match stage.rate.parse() {
        _ if stage.duration.is_zero() || stage.duration > LONGEST => {
            Err("stages: a duration must be longer than zero and at most a year".into())
        }
        Ok(rate) => Ok(Stage { duration: stage.duration, rate }),
        Err(why) => Err(format!("stages: the rate `{}`: {why}", stage.rate)),
    });
    stages.collect()
}

impl Load {
    /// Flags go over what `file` sets.
    fn test(
        &self,
        url: BaseUrl,
        script: &Script,
        file: &ScenarioFile,
    ) -> Result<Test, Box<dyn Error>> {
        Proxy::from_env(&url)?;
        let mut stages = stages(file)?;
        stages.retain(|_| self.rate.is_none() && !self.find_max_rate);
        let staged = stages.iter().map(|stage| stage.duration).reduce(Duration::saturating_add);
        let duration =
            self.duration.into_iter().chain(staged).min().or(self.find_max_rate.then_some(TRIAL));
        if duration.is_none() && self.rate.is_some_and(|rate| rate.from != rate.to) {
            return Err("a ramping rate needs --duration".into());
        }
        let (thinking, steps) = script.longest_flow();
        let usual_workers = match self.rate.is_some() || staged.is_some() || self.find_max_rate {
            false => 10,
            true if steps > 1 || !thinking.is_zero() => 2048,
            true => 256,
        };
        let workers =
            self.concurrency.or(file.concurrency.map(Into::into)).unwrap_or(usual_workers);
        let warmup = self.warmup.or(file.warmup).unwrap_or_default();
        if workers > MOST_WORKERS || warmup > LONGEST {
            return Err(format!(
                "concurrency must be at most {MOST_WORKERS}, and warmup at most a year"
            )
            .into());
        }
        let trust = match &self.ca_file {
            Some(path) => read_ca_file(path)?,
            None if self.insecure => Trust::insecure(),
            None => Trust::default(),
        };
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let plan = Plan {
            url,
            count: self.requests.or(duration.is_none().then_some(100)),
            duration,
            concurrency: workers as usize,
            rate: self.rate,
            timeout: self.timeout,
            // A slow response that is within its timeout is no failure, at the end or before it.
            grace: self.grace.unwrap_or(self.timeout * steps as u32 + thinking + STOP_GRACE),
            threads: self.threads.map_or(cores / 2, NonZeroUsize::get).max(1),
        };
        let (client, stop_grace) =
            (ClientOptions { trust, http2: self.http2 }, self.grace.unwrap_or(STOP_GRACE));
        Ok(Test { plan, stages, warmup, client, stop_grace })
    }

    fn thresholds(&self, script: &Script, file: &ScenarioFile) -> Result<Vec<Threshold>, String> {
        let written = file
            .thresholds
            .iter()
            .map(|text| text.parse().map_err(|why| format!("thresholds: `{text}`: {why}")));
        let thresholds = written.chain(self.output.threshold.iter().cloned().map(Ok));
        let thresholds: Vec<Threshold> = thresholds.collect::<Result<_, _>>()?;
        let names = script.step_names();
        match thresholds
            .iter()
            .filter_map(Threshold::step)
            .find(|step| !names.iter().any(|it| it == step))
        {
            Some(step) => Err(format!(
                "a threshold names the step `{step}`, but the steps are: {}",
                names.join(", ")
            )),
            None => Ok(thresholds),
        }
    }

    pub(super) async fn run(
        self,
        url: BaseUrl,
        script: Script,
        file: &ScenarioFile,
        title: String,
    ) -> Outcome {
        let (test, thresholds) = (self.test(url, &script, file)?, self.thresholds(&script, file)?);
        let (output, script, stop) =
            (self.output.open()?, Arc::new(script), stop_signal().shared());
        let sequence = Arc::<AtomicU64>::default();
        let run = async |test: Test| -> std::io::Result<Report> {
            let settings = self.settings(&test, &title);
            let report =
                load::run(test, script.clone(), sequence.clone(), stop.clone(), show_progress)
                    .await;
            on_terminal(format_args!(""));
            let mut report = Report { settings, ..report? };
            report.judge(&thresholds);
            Ok(report)
        };
        if !self.find_max_rate {
            return output.write(&run(test).await?);
        }
        let mut search = RateSearch::new(self.rate);
        while let Some(rate) = search.next_rate() {
            let plan = Plan { rate: Some(Ramp::steady(rate)), ..test.plan.clone() };
            let report = run(Test { plan, ..test.clone() }).await?;
            // A trial that was cut short proves nothing about its rate.
            if stop.peek().is_some() {
                break;
            }
            eprintln!("{rate} a second: {}", search.record(rate, report).outcome());
        }
        let mut report = search.finish().ok_or("stopped before the first trial had ended")?;
        report.stopped_early = stop.peek().is_some();
        report.judge(&thresholds);
        output.write(&report)
    }

    /// For the report. Headers, queries and bodies are left out, since any may hold a secret.
    fn settings(
        &self,
        Test { plan, stages, warmup, .. }: &Test,
        title: &str,
    ) -> IndexMap<String, Value> {
        let time = |time: Duration| humantime::format_duration(time).to_string();
        let stages: Vec<_> = stages
            .iter()
            .map(|it| format!("{} a second for {}", it.rate, time(it.duration)))
            .collect();
        let settings = [
            ("test", json!(title)),
            ("count", json!(plan.count)),
            ("duration", json!(plan.duration.map(time))),
            ("targetRate", json!(plan.rate.map(|rate| format!("{rate} a second")))),
            ("stages", json!((!stages.is_empty()).then(|| stages.join(", then ")))),
            ("warmup", json!((!warmup.is_zero()).then(|| time(*warmup)))),
            ("concurrency", json!(plan.concurrency)),
            ("threads", json!(plan.threads)),
            ("timeout", json!(time(plan.timeout))),
            ("protocol", json!(if self.http2 { "HTTP/2" } else { "HTTP/1.1" })),
            ("insecure", json!(self.insecure.then_some(true))),
            ("version", json!(env!("CARGO_PKG_VERSION"))),
        ];
        settings
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(name, value)| (name.into(), value))
            .collect()
    }
}

fn show_progress(elapsed: Duration, requests: u64, failed: u64) {
    let (seconds, rate) = (elapsed.as_secs_f64(), requests as f64 / elapsed.as_secs_f64());
    on_terminal(format_args!("{seconds:.1} s  {requests} requests  {rate:.0}/s  {failed} failed"));
}

/// Replaces the current line of standard error, if that is a terminal.
fn on_terminal(line: std::fmt::Arguments<'_>) {
    if std::io::stderr().is_terminal() {
        eprint!("\r{line}\x1b[K");
    }
}
