//! The gateway's file, as it is written. What its keys mean together is checked in `table`.

mod values;

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::time::Duration;

use chassis::settings::read_text;
use chassis::{Env, SettingsError};
use client::{BaseUrl, HealthCheck};
use resilience::{Adaptive, Breaker, Budget, Hedge};
use serde::Deserialize;
pub(crate) use values::{Address, Named, Period, Size, Switch};

use crate::{auth, cache, compose, cors, limit, tls};

/// Where the file comes from, so that it can be read again.
pub(crate) struct Source {
    path: Option<PathBuf>,
    env: Env,
}

impl Source {
    pub(crate) fn new(path: Option<PathBuf>, env: Env) -> Self {
        Self { path, env }
    }

    pub(crate) fn name(&self) -> String {
        self.path
            .as_ref()
            .map_or("the built-in gateway.yaml".into(), |path| path.display().to_string())
    }

    pub(crate) fn read(&self) -> Result<File, SettingsError> {
        let built_in = || Ok(include_str!("../../gateway.yaml").to_owned());
        let text = self.path.as_deref().map_or_else(built_in, read_text)?;
        chassis::settings::parse_yaml_with_variables(&self.name(), &text, &self.env)
    }

    /// Reads a file that the gateway's file names, from that file's folder.
    pub(crate) fn read_beside(&self, path: &Path) -> Result<String, SettingsError> {
        let folder = self.path.as_deref().and_then(Path::parent);
        read_text(&folder.unwrap_or(Path::new("")).join(path))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "`key: value` lines with `upstreams` and `routes`")]
pub(crate) struct File {
    listen: Option<Address>,
    admin: Option<Address>,
    workers: Option<NonZeroUsize>,
    max_connections: Option<NonZeroUsize>,
    drain_timeout: Option<Period>,
    cache_size: Option<Size>,
    pub(crate) tls: Option<tls::Settings>,
    pub(crate) admin_token: Option<String>,
    #[serde(default)]
    pub(crate) admin_hosts: Vec<String>,
    #[serde(default)]
    pub(crate) trusted_proxies: Vec<String>,
    pub(crate) redis: Option<String>,
    #[serde(default)]
    pub(crate) access_log: bool,
    pub(crate) docs: Option<String>,
    pub(crate) cors: Option<cors::Settings>,
    #[serde(default)]
    pub(crate) auth: Named<auth::Settings>,
    pub(crate) upstreams: Named<UpstreamSettings>,
    pub(crate) routes: Vec<RouteSettings>,
}

/// What a reload cannot change.
#[derive(Clone, PartialEq)]
pub(crate) struct Listeners {
    pub(crate) listen: Address,
    pub(crate) admin: Option<Address>,
    pub(crate) workers: Option<NonZeroUsize>,
    pub(crate) max_connections: usize,
    pub(crate) drain_timeout: Duration,
    pub(crate) cache_size: u64,
    pub(crate) tls: bool,
}

impl File {
    pub(crate) fn listeners(&self) -> Listeners {
        Listeners {
            listen: self.listen.clone().unwrap_or(Address { host: "127.0.0.1".into(), port: 8080 }),
            admin: self.admin.clone(),
            workers: self.workers,
            max_connections: self.max_connections.map_or(20_000, NonZeroUsize::get),
            drain_timeout: Period::or_seconds(self.drain_timeout, 30),
            cache_size: self.cache_size.map_or(64 << 20, |size| size.0),
            tls: self.tls.is_some(),
        }
    }
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct UpstreamSettings {
    pub(crate) servers: Vec<BaseUrl>,
    pub(crate) timeout: Option<Period>,
    pub(crate) attempts: Option<NonZeroU32>,
    pub(crate) budget: Option<Budget>,
    pub(crate) hedge: Option<Switch<Hedge>>,
    pub(crate) breaker: Option<Switch<Breaker>>,
    pub(crate) health_check: Option<Switch<HealthCheck>>,
    pub(crate) max_in_flight: Option<NonZeroU32>,
    pub(crate) adaptive: Option<Switch<Adaptive>>,
    pub(crate) dns_refresh: Option<Period>,
    pub(crate) ca_file: Option<PathBuf>,
    #[serde(default)]
    pub(crate) preserve_host: bool,
    pub(crate) openapi: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RouteSettings {
    pub(crate) path: String,
    pub(crate) host: Option<String>,
    pub(crate) methods: Option<Vec<String>>,
    pub(crate) upstream: Option<String>,
    pub(crate) rewrite: Option<String>,
    pub(crate) compose: Option<Named<compose::PartSettings>>,
    pub(crate) cache: Option<Switch<cache::Settings>>,
    pub(crate) rate_limit: Option<limit::Settings>,
    pub(crate) auth: Option<String>,
    pub(crate) cors: Option<Switch<cors::Settings>>,
    pub(crate) deadline: Option<Period>,
    pub(crate) idle_timeout: Option<Period>,
    pub(crate) max_body: Option<Size>,
}

/// Blames `key` for whatever error it is given.
pub(crate) fn at<E: ToString>(key: impl ToString) -> impl FnOnce(E) -> SettingsError {
    move |reason| SettingsError::new(key, reason)
}

/// Puts `parent` before the key that an error blames.
pub(crate) fn under(parent: impl std::fmt::Display) -> impl FnOnce(SettingsError) -> SettingsError {
    move |error| SettingsError::new(format!("{parent}.{}", error.setting), error.reason)
}

pub(crate) fn ensure(holds: bool, key: &str, reason: &str) -> Result<(), SettingsError> {
    if holds { Ok(()) } else { Err(SettingsError::new(key, reason)) }
}

/// Names the key as the file has it, without the parts of a policy that the file does not show.
pub(crate) fn out_of_range(error: resilience::InvalidSetting) -> SettingsError {
    let key = match error.setting.split_once('.') {
        Some(("retry" | "bulkhead" | "rate", key)) => key,
        _ => error.setting,
    };
    SettingsError::new(key, format!("must be {}", error.must_be))
}
