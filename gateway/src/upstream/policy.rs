//! What an upstream's settings may be, and the policy that they come to.

use std::time::Duration;

use chassis::SettingsError;
use client::{Forwarder, Replicas};
use resilience::{Adaptive, Breaker, Budget, Hedge, PolicySettings, Retry};

use crate::config::{Period, Switch, UpstreamSettings, ensure};

pub(super) fn validate(settings: &UpstreamSettings) -> Result<(), SettingsError> {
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
pub(super) fn default_breaker() -> Breaker {
    let breaker = Breaker::failure_rate(0.5).window(50).min_calls(20).consecutive_failures(5);
    let breaker = breaker.open_for(Duration::from_secs(2)).max_open_for(Duration::from_secs(8));
    // `timeout` already ends a probe, and a shorter limit would fail one that is rightly slow.
    breaker.probes(1).probe_timeout(Period::LONGEST)
}

pub(super) fn forwarder(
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
