//! The settings of `workload run`: the environment over a YAML file over the defaults.

mod keys;
#[cfg(test)]
mod tests;
mod yaml;

use std::{
    num::{NonZeroU16, NonZeroU32},
    path::Path,
    time::Duration,
};

use chassis::{
    Env, SettingsError,
    logs::{Encoding, Level},
};
use http::Method;
use keys::Keys;
use resilience::{Breaker, Retry};
use upstream::BaseUrl;

use crate::{
    run::{Continuous, Options, RequestShape, Warmup},
    store::{Location, Server, SinkSettings, SourceSettings},
};

/// Everything that `workload run` reads before it starts.
pub struct Config {
    /// The scheme, host and port of the API.
    pub origin: BaseUrl,
    /// How a row becomes a request.
    pub request: RequestShape,
    /// Where rows come from.
    pub source: SourceSettings,
    /// Where results go.
    pub sink: SinkSettings,
    /// Pacing, retries and batching.
    pub options: Options,
    /// How much is logged, and in which form.
    pub log: (Level, Encoding),
}

impl Config {
    /// Reads `file`, if there is one, and the variables in `env`.
    pub fn load(file: Option<&Path>, env: &Env) -> Result<Self, SettingsError> {
        let keys = &mut Keys::load(file, env)?;
        let (origin, request, options) = (origin(keys)?, request(keys)?, options(keys)?);
        let (source_at, sink_at) =
            (location(keys, "provider.source")?, location(keys, "writer.sink")?);
        let (select_table, select_sql) =
            (keys.text("provider.select_table"), keys.file_text("provider.select_sql_path")?);
        let (insert_table, insert_sql) =
            (keys.text("writer.insert_table"), keys.file_text("writer.insert_sql_path")?);
        let level = keys.text("log.level").map_or(Ok(Level::default()), Level::try_from);
        let level = level.map_err(|why| keys.error("log.level", why))?;
        let encoding = keys
            .choice("log.encoding", &[("json", Encoding::Json), ("console", Encoding::Console)])?;
        // A misspelt key is the likeliest reason for a missing one, so it is reported first.
        keys.finish()?;

        let missing = |key| keys.error(key, "must be set");
        let origin = origin.ok_or_else(|| missing("api.host"))?;
        let source_at = source_at.ok_or_else(|| missing("provider.source.credentials.database"))?;
        let continuous = options.continuous.is_some();
        let sink_at = sink_at.or_else(|| continuous.then(|| source_at.clone()));
        let sink_at = sink_at.ok_or_else(|| missing("writer.sink.credentials.database"))?;
        let table = insert_table.or_else(|| select_table.clone().filter(|_| continuous));
        let table = table.ok_or_else(|| missing("writer.insert_table"))?;
        let select_table = select_table.or_else(|| continuous.then(|| table.clone()));
        if select_table.is_none() && select_sql.is_none() {
            return Err(missing("provider.select_table"));
        }
        let read = select_table.as_deref().unwrap_or_default();
        if continuous != (read == table && source_at.is(&sink_at)) {
            let tables = format!("it reads {read} in {source_at} and writes {table} in {sink_at}");
            let needs = if continuous {
                "continuous mode needs one table"
            } else {
                "two-table mode needs two"
            };
            return Err(keys.error("mode", format!("{needs}, but {tables}")));
        }
        let (key, tag) = (options.key_column.to_lowercase(), &options.tag);
        let job = format!("{table} <- {} {read} by {key} #{tag}", source_at.name());
        Ok(Self {
            origin,
            request,
            source: SourceSettings { location: source_at, table: select_table, sql: select_sql },
            sink: SinkSettings { location: sink_at, table, sql: insert_sql, job },
            options,
            log: (level, encoding),
        })
    }
}

fn origin(keys: &mut Keys) -> Result<Option<BaseUrl>, SettingsError> {
    keys.choice("api.type", &[("rest", ())])?;
    let scheme = keys.choice("api.scheme", &[("http", "http"), ("https", "https")])?;
    let port = keys.optional::<NonZeroU16>("api.port")?.map(|port| format!(":{port}"));
    let Some(host) = keys.text("api.host") else { return Ok(None) };
    let host = if host.parse::<std::net::Ipv6Addr>().is_ok() { format!("[{host}]") } else { host };
    let url = format!("{scheme}://{host}{}", port.unwrap_or_default()).parse::<BaseUrl>().ok();
    let url = url.filter(|url| url.target("", "") == "/");
    url.map(Some).ok_or_else(|| {
        keys.error("api.host", "expected a name or an address, with no scheme or path")
    })
}

fn request(keys: &mut Keys) -> Result<RequestShape, SettingsError> {
    let methods =
        ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"].map(|name| (name, name));
    Ok(RequestShape {
        method: keys.choice("api.method", &methods)?.parse().unwrap_or(Method::GET),
        endpoint: keys.text("api.endpoint").unwrap_or_default(),
        extra_params: keys.map("api.extra_params")?,
        headers: keys.map("api.headers")?,
        body: keys.file_text("api.body_file_path")?,
    })
}

fn location(keys: &mut Keys, section: &str) -> Result<Option<Location>, SettingsError> {
    let key = |name: &str| format!("{section}.credentials.{name}");
    let postgres = Some((Location::Postgres as fn(Server) -> Location, 5432, "postgres"));
    let clickhouse = Some((Location::ClickHouse as fn(Server) -> Location, 9000, "default"));
    let backends = [
        ("sqlite", None),
        ("pg", postgres),
        ("postgres", postgres),
        ("ch", clickhouse),
        ("clickhouse", clickhouse),
    ];
    let backend_key = format!("{section}.backend");
    let backend = keys.optional_choice(&backend_key, &backends)?;
    let [host, username, password] =
        ["host", "username", "password"].map(|name| keys.text(&key(name)));
    let port = keys.optional(&key("port"))?;
    // The default would make a SQLite file named for the server's database, and fill that.
    if backend.is_none() && (port.is_some() || [&host, &username, &password] != [&None; 3]) {
        return Err(keys.error(&backend_key, "must be set, as the credentials are a server's"));
    }
    let Some((kind, usual_port, usual_name)) = backend.flatten() else {
        return Ok(keys.path(&key("database")).map(Location::Sqlite));
    };
    Ok(Some(kind(Server {
        host: host.unwrap_or("localhost".into()),
        port: port.unwrap_or(usual_port),
        database: keys.text(&key("database")).unwrap_or(usual_name.into()),
        username: username.unwrap_or(usual_name.into()),
        password: password.unwrap_or_default(),
    })))
}

fn count(keys: &mut Keys, key: &str, default: u32, most: u32) -> Result<u32, SettingsError> {
    let count = keys.optional::<NonZeroU32>(key)?.map_or(default, NonZeroU32::get);
    if count > most { Err(keys.error(key, format!("must be at most {most}"))) } else { Ok(count) }
}

fn options(keys: &mut Keys) -> Result<Options, SettingsError> {
    let usual = Options::default();
    let first_wait = keys.duration("api.min_wait_time", usual.retry.backoff)?;
    let longest_wait =
        keys.duration("api.max_wait_time", usual.retry.max_backoff.max(first_wait))?;
    let retries = keys.get("api.num_retries", 3_u16)?;
    let workers = count(keys, "fetcher.max_fetcher_workers", usual.workers, 100_000)?;
    let warmup = Warmup {
        from: count(keys, "fetcher.min_fetcher_workers", workers.min(400), workers)?,
        over: keys.duration("fetcher.duration", Duration::from_mins(1))?,
    };
    let rate = keys.optional::<f64>("fetcher.rate")?.filter(|rate| *rate != 0.0);
    if rate.is_some_and(|rate| !(0.001..=1e6).contains(&rate)) {
        return Err(keys.error("fetcher.rate", "must be from 0.001 to 1000000 requests a second"));
    }
    Ok(Options {
        key_column: keys.text("provider.key_column").unwrap_or(usual.key_column),
        page_size: count(keys, "provider.select_batch_size", usual.page_size, 10_000_000)?,
        source_retries: keys.get("provider.select_retries", usual.source_retries)?,
        continuous: continuous(keys)?,
        // A short maximum alone also shortens the first wait.
        retry: Retry::attempts(u32::from(retries) + 1)
            .backoff(first_wait.min(longest_wait), longest_wait),
        attempt_timeout: keys.period("api.api_timeout", usual.attempt_timeout)?,
        body_timeout: keys.period("fetcher.timeout", usual.body_timeout)?,
        workers,
        warmup: keys.flag("fetcher.enable_warmup", false)?.then_some(warmup),
        idle_time: keys.duration("fetcher.idle_time", usual.idle_time)?,
        rate,
        breaker: breaker(keys)?,
        batch_size: count(keys, "writer.insert_batch_size", usual.batch_size, 10_000_000)?,
        tag: keys.text("writer.save_tag").unwrap_or_default(),
        grace_period: keys.duration("shutdown.grace_period", usual.grace_period)?,
        save_timeout: keys.period("shutdown.db_save_timeout", usual.save_timeout)?,
        restart: false,
    })
}

fn breaker(keys: &mut Keys) -> Result<Option<Breaker>, SettingsError> {
    let key = |name: &str| format!("fetcher.circuit_breaker.{name}");
    let usual = Options::usual_breaker();
    let mut rule =
        |name, usual: Option<u32>| count(keys, &key(name), usual.unwrap_or(1), u32::MAX).map(Some);
    let breaker = Breaker {
        consecutive_failures: rule("consecutive_failure", usual.consecutive_failures)?,
        failures_per_interval: rule("total_failure_per_interval", usual.failures_per_interval)?,
        probes: count(keys, &key("max_requests"), usual.probes, 10_000)?,
        interval: keys.period(&key("interval"), usual.interval)?,
        open_for: keys.period(&key("timeout"), usual.open_for)?,
        ..usual
    };
    Ok(keys.flag(&key("enabled"), true)?.then_some(breaker))
}

fn continuous(keys: &mut Keys) -> Result<Option<Continuous>, SettingsError> {
    let mut correction = |switch, on, length, hours| {
        let length =
            keys.duration(&format!("writer.correction.{length}"), Duration::from_hours(hours))?;
        Ok::<_, SettingsError>(
            keys.flag(&format!("writer.correction.{switch}"), on)?.then_some(length),
        )
    };
    let continuous = Continuous {
        error_correction: correction("enable_errors_correction", false, "error_correction", 24)?,
        timeout_correction: correction(
            "enable_timeouts_correction",
            true,
            "max_timeout_correction",
            504,
        )?,
        freshness: keys
            .duration("provider.continuous_mode.freshness", Duration::from_hours(168))?,
        sleep: keys.period("provider.sleep_time", Duration::from_mins(1))?,
    };
    Ok(keys.choice("mode", &[("two-table", false), ("continuous", true)])?.then_some(continuous))
}
