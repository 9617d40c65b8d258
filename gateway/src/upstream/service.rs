//! An upstream of the file, with its policy and its replicas.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use chassis::SettingsError;
use transport::Connector;
use upstream::{BaseUrl, Places, ReplicaSettings, Replicas};

use super::health::Probe;
use super::policy::{self, Limits};
use crate::config::upstream::UpstreamSettings;
use crate::config::{Period, Source, Switch, ensure, out_of_range, pem, under};
use crate::message::Memory;
use crate::telemetry::{Changes, Traffic};

/// What building an upstream needs from the process.
pub(crate) struct Environment<'a> {
    pub(crate) source: &'a Source,
    pub(crate) memory: &'a Memory,
    pub(crate) changes: &'a Changes,
}

pub(crate) struct Upstream {
    pub(crate) settings: UpstreamSettings,
    pub(crate) replicas: Replicas,
    pub(crate) traffic: Arc<Traffic>,
    pub(crate) limits: Limits,
    /// The places of requests that are held whole, and those of streamed ones. They are apart so
    /// that slow clients cannot use up the others' places.
    pub(super) places: Arc<[Places; 2]>,
    pub(super) has_several_routes: AtomicBool,
    pub(super) connector: Connector,
    pub(super) memory: Memory,
    probe: Option<Probe>,
    /// The text of `ca_file`, `cert_file` and `key_file`, so that a reload notices a new one.
    tls_files: [Option<String>; 3],
}

impl Upstream {
    /// Gives `earlier` itself if nothing has changed, and otherwise takes over what still applies.
    pub(crate) fn build(
        name: &str,
        settings: UpstreamSettings,
        Environment { source, memory, changes }: &Environment<'_>,
        earlier: Option<&Arc<Self>>,
    ) -> Result<Arc<Self>, SettingsError> {
        let tls_files = [
            source.read_named("ca_file", settings.ca_file.as_deref())?,
            source.read_named("cert_file", settings.cert_file.as_deref())?,
            source.read_named("key_file", settings.key_file.as_deref())?,
        ];
        let trust = match (earlier.filter(|earlier| earlier.tls_files == tls_files), &tls_files) {
            (Some(earlier), _) if earlier.settings == settings => return Ok(earlier.clone()),
            (Some(earlier), _) => earlier.replicas.settings().trust.clone(),
            (None, [ca, Some(chain), Some(key)]) => {
                pem::trust(ca.as_deref())?.presenting(pem::certified_key(chain, key)?)
            }
            (None, [ca, chain, key]) => {
                ensure(
                    chain.is_none() && key.is_none(),
                    "cert_file",
                    "give both `cert_file` and `key_file`",
                )?;
                pem::trust(ca.as_deref())?
            }
        };
        policy::validate(&settings)?;
        let changes = Changes::clone(changes);
        let replica_settings = ReplicaSettings {
            trust,
            refresh: Period::or_seconds(settings.dns_refresh, 5),
            breaker: Switch::resolve(&settings.breaker, Switch::On, policy::manual_breaker),
            on_change: Some(Arc::new(move |name, from, to| changes.note(name, from, to))),
            ..ReplicaSettings::default()
        };
        let locate = |url: &BaseUrl| {
            url.socket().map_or(url.clone(), |path| BaseUrl::on_socket(source.beside(path)))
        };
        let servers: Vec<_> = settings.servers.iter().map(|server| locate(&server.0)).collect();
        // A replica's pooled connections speak the protocol that they were opened with.
        let alike = earlier.filter(|earlier| earlier.settings.protocol == settings.protocol);
        let replicas =
            Replicas::new(name, &servers, replica_settings, alike.map(|it| &it.replicas));
        let connector = Connector { protocol: settings.protocol, memory: memory.upstreams.clone() };
        let check = Switch::resolve(&settings.health_check, Switch::Off, Default::default);
        Ok(Arc::new(Self {
            replicas: replicas.map_err(out_of_range)?,
            limits: Limits::build(name, &settings).map_err(out_of_range)?,
            traffic: earlier.map(|earlier| earlier.traffic.clone()).unwrap_or_default(),
            places: earlier.map(|earlier| earlier.places.clone()).unwrap_or_default(),
            has_several_routes: false.into(),
            probe: check
                .map(|check| Probe::build(check, &connector))
                .transpose()
                .map_err(under("health_check"))?,
            connector,
            memory: Memory::clone(memory),
            settings,
            tls_files,
        }))
    }

    pub(crate) fn name(&self) -> &str {
        self.limits.policy.name()
    }

    /// The URL of `target` on each of its servers, for `--explain`.
    pub(crate) fn urls(&self, target: &str) -> String {
        let urls = self
            .settings
            .servers
            .iter()
            .map(|server| format!("{}{target}", server.0.to_string().trim_end_matches('/')));
        urls.collect::<Vec<_>>().join(" or ")
    }

    pub(crate) fn has_health_check(&self) -> bool {
        self.probe.is_some()
    }

    /// Starts the health checks on this thread or, with none, forgets what earlier ones found.
    pub(crate) fn start_checking(&self) {
        match &self.probe {
            Some(probe) => probe.start(&self.replicas),
            None => self.replicas.forget_health(),
        }
    }

    /// With several routes, places are kept back from the one that holds the most.
    pub(crate) fn set_route_count(&self, routes: usize) {
        self.has_several_routes.store(routes > 1, Relaxed);
    }
}
