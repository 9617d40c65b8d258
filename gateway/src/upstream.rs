//! An upstream of the file, with its policy and its replicas.

use std::sync::Arc;
use std::time::{Duration, Instant};

use actix_http::{Method, header};
use chassis::{Problem, SettingsError};
use client::wire::Head;
use client::{
    Content, ForwardError, Forwarder, HealthCheck, Incoming, Outgoing, ReplicaSettings, Replicas,
    Trust,
};
use resilience::{Adaptive, Breaker, Budget, Hedge, PolicySettings, Retry};

use crate::admin::{Changes, Traffic};
use crate::caller::Caller;
use crate::config::{Period, Source, Switch, UpstreamSettings, at, ensure, out_of_range};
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

fn validate(settings: &UpstreamSettings) -> Result<(), SettingsError> {
    let is_path =
        |path: &str| path.starts_with('/') && path.bytes().all(|byte| byte.is_ascii_graphic());
    ensure(
        settings.servers.iter().all(|server| server.url().query().is_none()),
        "servers",
        "a server's URL cannot have a query",
    )?;
    ensure(
        settings.openapi.as_deref().is_none_or(is_path),
        "openapi",
        "must be an escaped path that starts with a slash",
    )?;
    let Some(Switch::With(check)) = &settings.health_check else { return Ok(()) };
    ensure(
        is_path(&check.path),
        "health_check.path",
        "must be an escaped path that starts with a slash",
    )?;
    ensure(
        check.interval >= Duration::from_millis(10),
        "health_check.interval",
        "must be at least 10ms",
    )?;
    ensure(!check.timeout.is_zero(), "health_check.timeout", "must be longer than zero")?;
    ensure(check.failures > 0, "health_check.failures", "must be at least 1")
}

/// Quick to try again, since one probe costs little and a single replica has no stand-in.
fn default_breaker() -> Breaker {
    let breaker = Breaker::failure_rate(0.5).window(50).min_calls(20).consecutive_failures(5);
    let breaker = breaker.open_for(Duration::from_secs(2)).max_open_for(Duration::from_secs(8));
    // `timeout` already ends a probe, and a shorter limit would fail one that is rightly slow.
    breaker.probes(1).probe_timeout(Period::LONGEST)
}

fn forwarder(
    name: &str,
    settings: &UpstreamSettings,
    replicas: Replicas,
) -> Result<Forwarder, resilience::InvalidSetting> {
    let timeout = Period::or_seconds(settings.timeout, 30);
    let most = settings.max_in_flight.map_or(1024, |most| most.get());
    let retry = Retry::attempts(settings.attempts.map_or(3, |attempts| attempts.get()))
        .backoff(Duration::ZERO, Duration::ZERO)
        .budget(settings.budget.unwrap_or(Budget {
            percent: 20,
            min_per_second: 20,
            max_saved: 1000,
        }));
    // It sheds once the upstream's queue takes a good part of the timeout, and never on mere noise.
    let default_limit = || Adaptive {
        slack: (timeout / 4).min(Duration::from_secs(1)),
        ..Adaptive::between(most.min(32), most)
    };
    let adaptive = Switch::resolve(&settings.adaptive, Switch::On, default_limit);
    let bulkhead = resilience::Concurrency::max_in_flight(most);
    let policy = PolicySettings {
        // With no other replica left, a wait that the last one asks for is the caller's to keep.
        retry: Some(Retry { max_retry_after: Duration::ZERO, ..retry }),
        hedge: Switch::resolve(&settings.hedge, Switch::Off, Hedge::default),
        bulkhead: adaptive.is_none_or(|adaptive| adaptive.max > most).then_some(bulkhead),
        adaptive,
        ..PolicySettings::default()
    };
    let uploads = PolicySettings { bulkhead: Some(bulkhead), ..PolicySettings::default() };
    Ok(Forwarder {
        replicas,
        policy: policy.build(name)?,
        upload_policy: uploads.build(name)?,
        timeout,
    })
}
