//! An upstream of the file, with its policy and its replicas.

mod policy;

use std::sync::Arc;
use std::time::{Duration, Instant};

use actix_http::{Method, header};
use chassis::{Problem, SettingsError};
use client::wire::Head;
use client::{
    Content, ForwardError, Forwarder, HealthCheck, Incoming, Outgoing, ReplicaSettings, Replicas,
    Trust,
};
use policy::{default_breaker, forwarder, validate};

use crate::admin::{Changes, Traffic};
use crate::caller::Caller;
use crate::config::{Period, Source, Switch, UpstreamSettings, at, out_of_range};
use crate::{advice, proxy, tls};

pub(crate) const DEFAULT_IDLE: Duration = Duration::from_secs(60);

pub(crate) struct Upstream {
    pub(crate) settings: UpstreamSettings,
    pub(crate) forwarder: Forwarder,
    pub(crate) traffic: Arc<Traffic>,
    /// The text of `ca_file`, so that a reload notices a new one.
    authorities: (Option<String>, Trust),
}

impl Upstream {
    /// Gives `earlier` itself if nothing has changed, and otherwise takes over what still applies.
    pub(crate) fn build(
        name: &str,
        settings: UpstreamSettings,
        source: &Source,
        earlier: Option<&Arc<Self>>,
        changes: &Changes,
    ) -> Result<Arc<Self>, SettingsError> {
        let pem = settings
            .ca_file
            .as_ref()
            .map(|file| source.read_beside(file))
            .transpose()
            .map_err(at("ca_file"))?;
        let trust = match (earlier.filter(|earlier| earlier.authorities.0 == pem), &pem) {
            (Some(earlier), _) if earlier.settings == settings => return Ok(earlier.clone()),
            (Some(earlier), _) => earlier.authorities.1.clone(),
            (None, Some(pem)) => tls::trust_only(pem).map_err(at("ca_file"))?,
            (None, None) => Trust::default(),
        };
        validate(&settings)?;
        let changes = changes.clone();
        let replicas = ReplicaSettings {
            trust: trust.clone(),
            refresh: Period::or_seconds(settings.dns_refresh, 5),
            breaker: Switch::resolve(&settings.breaker, Switch::On, default_breaker),
            on_change: Some(Arc::new(move |name, from, to| changes.note(name, from, to))),
            ..ReplicaSettings::default()
        };
        let replicas = Replicas::new(
            name,
            &settings.servers,
            replicas,
            earlier.map(|earlier| &earlier.forwarder.replicas),
        );
        let forwarder = replicas
            .and_then(|replicas| forwarder(name, &settings, replicas))
            .map_err(out_of_range)?;
        let traffic = earlier.map(|earlier| earlier.traffic.clone()).unwrap_or_default();
        Ok(Arc::new(Self { settings, forwarder, traffic, authorities: (pem, trust) }))
    }

    pub(crate) fn name(&self) -> &str {
        self.forwarder.policy.name()
    }

    pub(crate) fn health_check(&self) -> Option<HealthCheck> {
        Switch::resolve(&self.settings.health_check, Switch::Off, HealthCheck::default)
    }

    /// A GET on behalf of `caller`, whose answer is streamed.
    pub(crate) fn get<'a>(
        &self,
        caller: &Caller<'a>,
        target: &'a str,
        scope: &'a str,
        fields: &'a dyn Fn(&mut Head<'_>),
    ) -> Outgoing<'a> {
        Outgoing {
            method: &Method::GET,
            target,
            host: self
                .settings
                .preserve_host
                .then(|| caller.head.headers.get(header::HOST))
                .flatten(),
            fields,
            content: Content::None,
            scope,
            context: caller.context,
            deadline: caller.context.calls_end(),
            idle: DEFAULT_IDLE,
            read_ahead: &|_| 0,
        }
    }

    pub(crate) async fn send(&self, request: &Outgoing<'_>) -> Result<Incoming, Problem> {
        let began = Instant::now();
        let (answer, failed) = match self.forwarder.send(request).await {
            Ok(answer) => {
                let failed = answer.head.status.is_server_error();
                (Ok(answer), failed)
            }
            Err(ForwardError::Upstream(error)) => {
                // Shedding and a spent round of probes have no known end, but are short.
                let soon = (error.status() == 503).then_some(Duration::from_secs(1));
                let problem = Problem::from(&error).retry_after(error.retry_after().or(soon));
                (Err(advice::with_outcome(problem, request.method, &error)), true)
            }
            Err(ForwardError::Upload(error)) => (Err(proxy::upload_problem(error)), false),
        };
        self.traffic.record(began.elapsed(), failed);
        answer
    }
}
