//! The settings of `workload run`: the environment over a YAML file over the defaults.

mod keys;
mod stores;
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

use self::stores::Side;
pub use self::stores::{SinkChoice, SourceChoice};
use crate::{
    ClientOptions, Identity, JsonPath,
    http::read_ca_file,
    run::{Continuous, MaxFailed, OAuth2, Options, RequestShape, SentColumns, Warmup},
};

/// Everything that `workload run` reads before it starts.
pub struct Config {
    /// The scheme, host and port of the API.
    pub origin: BaseUrl,
    /// How a row becomes a request.
    pub request: RequestShape,
    /// Where rows come from.
    pub source: SourceChoice,
    /// Where results go.
    pub sink: SinkChoice,
    /// Tells this run from others with the same sink.
    pub identity: Identity,
    /// How many rows may fail before the command does.
    pub max_failed: MaxFailed,
    /// About settings that have no effect, to be logged once logs are set up.
    pub warnings: Vec<String>,
    /// Pacing, retries and batching.
    pub options: Options,
    /// How much is logged, and in which form.
    pub log: (Level, Encoding),
}

impl Config {
    /// Reads `file`, if there is one, and the variables in `env`.
    pub fn load(file: Option<&Path>, env: &Env) -> Result<Self, SettingsError> {
        let keys = &mut Keys::load(file, env)?;
        let has_key = keys.text("provider.key_column").is_some();
        let (origin, request, options) = (origin(keys)?, request(keys)?, options(keys)?);
        let (source, sink) = (Side::source(keys)?, Side::sink(keys)?);
        let max_failed = keys.get("writer.max_failed", MaxFailed::Rows(0))?;
        let level = keys.text("log.level").map_or(Ok(Level::default()), Level::try_from);
        let level = level.map_err(|why| keys.error("log.level", why))?;
        let encoding = keys
            .choice("log.encoding", &[("json", Encoding::Json), ("console", Encoding::Console)])?;
        // A misspelt key is the likeliest reason for a missing one, so it is reported first.
        keys.finish()?;

        let origin = origin.ok_or_else(|| keys.error("api.host", "must be set"))?;
        let (source, sink, identity) = stores::pair(keys, source, sink, &options)?;
        let mut warnings = keys.misspelt_variables();
        if has_key && matches!(source, SourceChoice::File(_)) {
            warnings.push(
                "provider.key_column is not used: a file's rows are known by their number".into(),
            );
        }
        let has_own =
            request.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization"));
        if has_own && options.oauth2.is_some() {
            return Err(keys.error("api.headers", "api.auth.oauth2 sets the Authorization header"));
        }
        let log = (level, encoding);
        Ok(Self { origin, request, source, sink, identity, max_failed, warnings, options, log })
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
        columns: match keys.list("api.columns") {
            None => SentColumns::Usual,
            Some(names) if names == ["all"] => SentColumns::All,
            Some(names) => SentColumns::Only(names),
        },
    })
}

fn oauth2(keys: &mut Keys) -> Result<Option<OAuth2>, SettingsError> {
    let key = |name: &str| format!("api.auth.oauth2.{name}");
    let given = ["token_url", "client_id", "client_secret", "scope", "audience"]
        .map(|name| keys.text(&key(name)));
    if given.iter().all(Option::is_none) {
        return Ok(None);
    }
    let [token_url, client_id, client_secret, scope, audience] = given;
    let required =
        |value: Option<String>, name| value.ok_or_else(|| keys.error(&key(name), "must be set"));
    let token_url = required(token_url, "token_url")?.parse();
    Ok(Some(OAuth2 {
        token_url: token_url.map_err(|why| keys.error(&key("token_url"), why))?,
        client_id: required(client_id, "client_id")?,
        client_secret: required(client_secret, "client_secret")?,
        scope,
        audience,
    }))
}

fn picked(keys: &mut Keys) -> Result<Vec<(String, JsonPath)>, SettingsError> {
    let columns = keys.map("writer.columns")?.into_iter();
    let parsed = columns.map(|(name, path)| Ok((name, path.parse()?)));
    parsed.collect::<Result<_, String>>().map_err(|why| keys.error("writer.columns", why))
}

fn client(keys: &mut Keys) -> Result<ClientOptions, SettingsError> {
    let trust = keys.path("api.ca_file").map(|path| read_ca_file(&path)).transpose();
    let trust = trust.map_err(|why| keys.error("api.ca_file", why))?.unwrap_or_default();
    Ok(ClientOptions { trust, http2: keys.flag("api.http2", false)? })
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
        client: client(keys)?,
        oauth2: oauth2(keys)?,
        max_body: keys.size("api.max_body", usual.max_body)?,
        throttle_limit: keys.period("api.max_throttle_time", usual.throttle_limit)?,
        picked: picked(keys)?,
        lease: keys.period("fetcher.lease", usual.lease)?,
        restart: false,
        retry_failed: false,
        limit: None,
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
