//! The top-level keys.

use std::num::NonZeroUsize;
use std::time::Duration;

use chassis::SettingsError;
use schemars::JsonSchema;
use serde::Deserialize;

use super::auth::AuthSettings;
use super::listener::{ListenerSettings, TlsSettings};
use super::location::Location;
use super::route::{CorsSettings, RouteSettings};
use super::shapes::{Named, OneOrMany, Short, Texts};
use super::upstream::UpstreamSettings;
use super::values::{Address, Period, Size};

/// The settings of a Breakwater gateway.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "`key: value` lines with `upstreams` and `routes`"
)]
#[schemars(title = "Breakwater gateway")]
pub(crate) struct File {
    /// Files, or patterns with `*`, that add `upstreams`, `auth`, `routes` and `tests`.
    pub(super) include: Option<OneOrMany<String>>,
    /// The public listeners. The default is 127.0.0.1:8080.
    listen: Option<OneOrMany<Short<ListenerSettings>>>,
    /// HTTPS for a single `listen` address.
    tls: Option<TlsSettings>,
    /// The listener for the status page, metrics and controls.
    admin: Option<Address>,
    /// The bearer token that the admin controls need.
    pub(crate) admin_token: Option<String>,
    /// Host names under which the admin controls may be used.
    pub(crate) admin_hosts: Vec<String>,
    /// The number of threads that serve requests. The default is one for each core.
    workers: Option<NonZeroUsize>,
    /// The most client connections at once (20000).
    max_connections: Option<NonZeroUsize>,
    /// How long a shutdown waits for requests in flight (30s).
    drain_timeout: Option<Period>,
    /// Memory for cached responses (64MiB).
    cache_size: Option<Size>,
    /// Memory for connections and buffered bodies (352MiB).
    memory_budget: Option<Size>,
    /// Addresses or CIDR ranges whose `X-Forwarded-*` headers are believed.
    pub(crate) trusted_proxies: Vec<String>,
    /// A `redis://` or `rediss://` URL. Gateways on one Redis share their rate limits.
    pub(crate) redis: Option<String>,
    /// Whether to log every request.
    pub(crate) access_log: bool,
    /// The path at which the upstreams' OpenAPI documents are shown, or `off`.
    pub(crate) docs: Option<String>,
    /// CORS for every route that has none of its own.
    pub(crate) cors: Option<CorsSettings>,
    /// The ways to identify a client, by name.
    pub(super) auth: Named<AuthSettings>,
    /// The services behind the gateway, by name.
    pub(super) upstreams: Named<UpstreamSettings>,
    /// Which requests go where. Their order does not matter.
    pub(super) routes: Vec<RouteSettings>,
    /// Requests and the routes that they must take, checked before the file is used.
    pub(super) tests: Vec<TestSettings>,
}

/// What an included file may hold.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "`upstreams`, `auth`, `routes` or `tests`")]
pub(super) struct Fragment {
    pub(super) auth: Named<AuthSettings>,
    pub(super) upstreams: Named<UpstreamSettings>,
    pub(super) routes: Vec<RouteSettings>,
    pub(super) tests: Vec<TestSettings>,
}

/// A request, and what must happen to it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TestSettings {
    /// A method and a URL, such as `GET https://shop.example/api/orders`.
    pub(crate) request: String,
    /// Its headers.
    #[serde(default)]
    pub(crate) headers: Texts,
    /// The `path` of the route that must take it, or `none`.
    pub(crate) route: Option<String>,
    /// The auth schemes that must guard it, or `none`.
    pub(crate) auth: Option<OneOrMany<String>>,
    /// An upstream that it must be able to reach.
    pub(crate) upstream: Option<String>,
}

/// The main file together with those that it includes.
pub(crate) struct Config {
    /// Its lists and maps have been moved to the fields below.
    pub(crate) file: File,
    pub(super) top: Location,
    pub(crate) auth: Vec<(Location, String, AuthSettings)>,
    pub(crate) upstreams: Vec<(Location, String, UpstreamSettings)>,
    pub(crate) routes: Vec<(Location, RouteSettings)>,
    pub(crate) tests: Vec<(Location, TestSettings)>,
}

/// What a reload cannot change.
#[derive(Clone, PartialEq)]
pub(crate) struct ProcessSettings {
    pub(crate) admin: Option<Address>,
    pub(crate) workers: Option<NonZeroUsize>,
    pub(crate) max_connections: usize,
    pub(crate) drain_timeout: Duration,
    pub(crate) cache_size: u64,
    pub(crate) memory_budget: u64,
}

impl Config {
    /// Adds the main file's name, and the line, to an error about one of its top-level keys.
    pub(crate) fn blame(&self) -> impl FnOnce(SettingsError) -> SettingsError + use<> {
        let top = self.top.clone();
        move |error| top.blame()(error)
    }
}

impl File {
    pub(crate) fn process(&self) -> ProcessSettings {
        ProcessSettings {
            admin: self.admin.clone(),
            workers: self.workers,
            max_connections: self.max_connections.map_or(20_000, NonZeroUsize::get),
            drain_timeout: Period::or_seconds(self.drain_timeout, 30),
            cache_size: self.cache_size.map_or(64 << 20, |size| size.0),
            memory_budget: self.memory_budget.map_or(352 << 20, |size| size.0),
        }
    }

    pub(crate) fn has_redirect(&self) -> bool {
        OneOrMany::of(&self.listen).iter().any(|listener| listener.0.redirect_to_https)
    }

    /// Each listener, with the key that an error about it should name.
    pub(crate) fn listeners(&self) -> Result<Vec<(String, ListenerSettings)>, SettingsError> {
        let default =
            || vec![ListenerSettings::at(Address { host: "127.0.0.1".into(), port: 8080 })];
        let listed = |all: &OneOrMany<Short<ListenerSettings>>| {
            all.0.iter().map(|one| one.0.clone()).collect()
        };
        let listeners: Vec<ListenerSettings> = self.listen.as_ref().map_or_else(default, listed);
        match (&self.tls, &listeners[..]) {
            (None, _) => {
                let keys = (0..).map(|number| format!("listen[{number}].tls"));
                Ok(keys.zip(listeners).collect())
            }
            (Some(tls), [only @ ListenerSettings { tls: None, .. }]) => Ok(vec![(
                "tls".into(),
                ListenerSettings { tls: Some(tls.clone()), ..only.clone() },
            )]),
            _ => Err(SettingsError::new(
                "tls",
                "with several listeners, give `tls` in each entry of `listen`",
            )),
        }
    }
}
