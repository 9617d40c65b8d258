//! `workload run`.

use std::{
    io::{IsTerminal, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use chassis::Env;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{Outcome, flags::header, stop_signal};
use crate::{
    BaseUrl, Config, Request,
    config::{SinkChoice, SourceChoice},
    files::{FileSink, FileSource},
    http::split_url,
    run::{MaxFailed, Runner, Sink, Source, Summary, Templated},
    store::{Leases, Location, TableSink, TableSource},
};

const DRY_RUN_ROWS: u64 = 5;

#[derive(clap::Args)]
pub(super) struct Run {
    /// A YAML file of settings; the environment goes over it, and flags go over both
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Takes every setting from the environment (the default)
    #[arg(long, conflicts_with = "config")]
    env: bool,
    /// A .csv or .jsonl file of rows
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// The URL for each row, in which {column} is filled in
    #[arg(long)]
    url: Option<String>,
    /// A .csv or .jsonl file for the results
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// POST, PUT and PATCH send the row as a JSON object [default: GET]
    #[arg(short, long, short_alias = 'X')]
    method: Option<String>,
    /// 'Name: value'; may be repeated
    #[arg(short = 'H', long, value_parser = header)]
    header: Vec<(String, String)>,
    /// The most requests in flight [default: 800]
    #[arg(short, long)]
    concurrency: Option<u32>,
    /// The most requests a second
    #[arg(short, long)]
    rate: Option<f64>,
    /// Prints the first requests, and sends and stores nothing
    #[arg(long)]
    dry_run: bool,
    /// Sends at most this many rows that have no result yet
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
    /// Also sends the rows whose result failed, under the same idempotency keys
    #[arg(long, conflicts_with = "restart")]
    retry_failed: bool,
    /// Begins afresh instead of carrying on; earlier results are kept
    #[arg(long)]
    restart: bool,
    /// Carries on with the stored run, although its rows are now in another place
    #[arg(long, conflicts_with = "restart")]
    source_moved: bool,
    /// Shares the run with any other workers that write to the same PostgreSQL table
    #[arg(long, conflicts_with_all = ["restart", "retry_failed"])]
    shared: bool,
}

/// The backend that a file's name implies.
fn backend_of(flag: &str, file: &Path) -> Result<&'static str, String> {
    let extension = file.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    match (&*extension, flag) {
        ("csv", _) | ("tsv" | "txt", "--input") => Ok("csv"),
        ("jsonl" | "ndjson", _) => Ok("jsonl"),
        _ => Err(format!("{flag}: the file's name must end in .csv or .jsonl")),
    }
}

impl Run {
    /// Each flag sets the variable of its setting, so settings are read in one place.
    fn variables(&self) -> Result<Env, String> {
        let mut env = Env::from_process();
        let output =
            self.output.as_deref().or(self.is_preview_only().then_some("-.jsonl".as_ref()));
        let files = [
            ("--input", "PROVIDER_SOURCE", self.input.as_deref()),
            ("--output", "WRITER_SINK", output),
        ];
        for (flag, prefix, file) in files {
            let Some(file) = file else { continue };
            env = env.with(&format!("{prefix}_BACKEND"), backend_of(flag, file)?);
            env = env.with(&format!("{prefix}_CREDENTIALS_DATABASE"), file.display());
        }
        if let Some(url) = &self.url {
            let (origin, endpoint) = split_url(url)?;
            let (url, port) = (origin.url(), origin.url().port_or_known_default());
            env = env.with("API_SCHEME", url.scheme()).with("API_ENDPOINT", endpoint);
            env = env.with("API_HOST", url.host_str().unwrap_or_default());
            env = env.with("API_PORT", port.unwrap_or_default());
        }
        if self.config.is_none() && (self.input.is_some() || self.url.is_some()) {
            env = env.or("LOG_ENCODING", "console");
        }
        let others = [
            ("API_METHOD", self.method.clone()),
            ("FETCHER_MAX_WORKERS", self.concurrency.map(|count| count.to_string())),
            ("FETCHER_RATE", self.rate.map(|rate| rate.to_string())),
        ];
        let given = others.into_iter().filter_map(|(name, value)| Some((name, value?)));
        Ok(given.fold(env, |env, (name, value)| env.with(name, value)))
    }

    /// A dry run of a file needs no place for results.
    fn is_preview_only(&self) -> bool {
        self.dry_run && self.config.is_none() && self.input.is_some()
    }

    pub(super) async fn execute(self) -> Outcome {
        let mut config = Config::load(self.config.as_deref(), &self.variables()?)?;
        chassis::logs::init("workload", config.log.0, config.log.1);
        config.warnings.iter().for_each(|warning| log::warn!("{warning}"));
        let is_replaced =
            |name: &str| self.header.iter().any(|(own, _)| own.trim().eq_ignore_ascii_case(name));
        config.request.headers.retain(|(name, _)| !is_replaced(name));
        config.request.headers.extend(self.header.iter().cloned());
        let options = &mut config.options;
        (options.restart, options.retry_failed, options.limit) =
            (self.restart, self.retry_failed, self.limit);
        if options.continuous.is_some() && (self.retry_failed || self.shared) {
            return Err("continuous mode takes neither --retry-failed nor --shared".into());
        }
        config.identity.source_moved = self.source_moved;
        match config.source.clone() {
            SourceChoice::Table(table) => {
                self.read(TableSource::new(table, &config.options), config).await
            }
            SourceChoice::File(file) => {
                let source = FileSource::open(file)?;
                config.identity.source = source.identity();
                self.read(source, config).await
            }
        }
    }

    async fn read(&self, source: impl Source, config: Config) -> Outcome {
        let identity = config.identity.clone();
        match (config.sink.clone(), self.shared) {
            (SinkChoice::File(file), false) => {
                self.run(source, FileSink::new(file, identity), config, None).await
            }
            (SinkChoice::Table(table), false) => {
                self.run(source, TableSink::new(table, identity), config, None).await
            }
            (SinkChoice::Table(ref table), true)
                if let Location::Postgres(server) = &table.location =>
            {
                let leases = Some(Leases::new(server));
                self.run(source, TableSink::new(table.clone(), identity).shared(), config, leases)
                    .await
            }
            (_, true) => {
                Err("--shared needs a PostgreSQL sink, through which the workers agree".into())
            }
        }
    }

    async fn run(
        &self,
        source: impl Source,
        sink: impl Sink,
        config: Config,
        leases: Option<Leases>,
    ) -> Outcome {
        let Config { origin, request, options, max_failed, .. } = config;
        let is_continuous = options.continuous.is_some();
        let mut runner =
            Runner::new(source, origin.clone(), Templated::new(request), sink).options(options);
        if self.dry_run {
            let requests = runner.preview(self.limit.unwrap_or(DRY_RUN_ROWS).try_into()?).await?;
            return print_requests(&origin, &requests);
        }
        if let Some(leases) = leases {
            runner = runner.shared(leases);
        }
        if std::io::stderr().is_terminal() {
            runner = runner.progress(progress_bar(self.limit, is_continuous)?);
        }
        let summary = runner.run_until(stop_signal()).await?;
        // A continuous run has no end, and comes back to a failed key by itself.
        if is_continuous { Ok(ExitCode::SUCCESS) } else { judge(&summary, max_failed) }
    }
}

fn judge(summary: &Summary, max_failed: MaxFailed) -> Outcome {
    if !summary.is_within(max_failed) {
        let failed = summary.failed + summary.already_failed;
        return Err(format!(
            "{failed} rows failed, and writer.max_failed allows {max_failed}; pass --retry-failed \
             to send them again. {summary}"
        )
        .into());
    } else if summary.interrupted {
        return Err(format!("the run was stopped; the same command finishes it. {summary}").into());
    }
    Ok(ExitCode::SUCCESS)
}

fn progress_bar(
    limit: Option<u64>,
    is_endless: bool,
) -> Result<impl Fn(&Summary, Option<u64>) + 'static, indicatif::style::TemplateError> {
    let counted = "{wide_bar} {human_pos} of {human_len} rows  {per_sec:0}  {eta} left  {msg}";
    let counted = ProgressStyle::with_template(counted)?;
    let open_ended = ProgressStyle::with_template("{human_pos} rows  {per_sec:0}  {msg}")?;
    let bar = ProgressBar::no_length().with_style(open_ended).with_finish(ProgressFinish::AndClear);
    let skipped = std::cell::Cell::new(0);
    Ok(move |summary: &Summary, total: Option<u64>| {
        if let Some(total) = total.filter(|_| !is_endless) {
            bar.set_style(counted.clone());
            bar.set_length(total.min(limit.unwrap_or(total).saturating_add(summary.already_done)));
        }
        bar.set_message(format!("{} failed", summary.failed + summary.already_failed));
        bar.set_position(summary.done());
        // Skipping rows that are done is no measure of how fast the rest will go.
        if skipped.replace(summary.already_done) != summary.already_done && summary.saved == 0 {
            bar.reset_eta();
        }
    })
}

fn print_requests(origin: &BaseUrl, requests: &[Result<Request, String>]) -> Outcome {
    let (mut out, origin) = (std::io::stdout().lock(), origin.url().origin().ascii_serialization());
    for request in requests {
        let Request { method, target, headers, body, .. } = match request {
            Ok(request) => request,
            Err(why) => {
                writeln!(out, "This row would not be sent: {why}\n")?;
                continue;
            }
        };
        writeln!(out, "{method} {origin}{target}")?;
        for (name, value) in headers {
            let secret = ["auth", "cookie", "token", "secret", "password", "api-key", "apikey"];
            let is_secret = secret.iter().any(|word| name.as_str().contains(word));
            writeln!(out, "{name}: {}", if is_secret { "(hidden)" } else { value })?;
        }
        writeln!(out, "{}", if body.is_empty() { String::new() } else { format!("\n{body}\n") })?;
    }
    Ok(ExitCode::SUCCESS)
}
