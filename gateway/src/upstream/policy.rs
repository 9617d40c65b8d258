//! What an upstream's settings may be, and the limits that they come to.

use std::time::Duration;

use chassis::SettingsError;
use resilience::{
    Adaptive, AdaptiveLimit, Breaker, Budget, Hedge, InvalidSetting, Policy, PolicySettings, Retry,
};

use crate::config::upstream::UpstreamSettings;
use crate::config::{Period, Switch, ensure};

const DEFAULT_MAX_IN_FLIGHT: u32 = 4096;
/// Unless `adaptive` is set, a queue at the upstream lowers the limit only this far.
const DEFAULT_FLOOR: u32 = 1024;
/// The floor with `adaptive: true`.
const ADAPTIVE_FLOOR: u32 = 32;
/// The ceiling with `adaptive: true`. A longer queue outlasts its clients before the limit can
/// react, and requests that are given up tell the limit nothing.
const ADAPTIVE_MAX_IN_FLIGHT: u32 = 1024;
const HEDGE_BUDGET: Budget = Budget { percent: 20, min_per_second: 20, max_saved: 1000 };

pub(crate) struct Limits {
    pub(super) policy: Policy,
    pub(super) attempts: u32,
    pub(super) timeout: Duration,
    pub(super) max_in_flight: u32,
    pub(super) adaptive: Option<AdaptiveLimit>,
}

impl Limits {
    pub(super) fn build(name: &str, settings: &UpstreamSettings) -> Result<Self, InvalidSetting> {
        let timeout = Period::or_seconds(settings.timeout, 30);
        let is_adaptive = matches!(settings.adaptive, Some(Switch::On));
        let usual = if is_adaptive { ADAPTIVE_MAX_IN_FLIGHT } else { DEFAULT_MAX_IN_FLIGHT };
        let max_in_flight = settings.max_in_flight.map_or(usual, |most| most.get());
        let attempts = settings.attempts.map_or(2, |attempts| attempts.get());
        // The limit takes several times the queue's own delay to react, so an upstream that is
        // known to queue is given less slack.
        let slack = Duration::from_millis(if is_adaptive { 100 } else { 1000 });
        let down_to = |floor: u32| Adaptive {
            slack: (timeout / 4).min(slack),
            ..Adaptive::between(floor.min(max_in_flight), max_in_flight)
        };
        let adaptive = match &settings.adaptive {
            None => (max_in_flight > DEFAULT_FLOOR && settings.max_in_flight.is_none())
                .then(|| down_to(DEFAULT_FLOOR)),
            set => Switch::resolve(set, Switch::Off, || down_to(ADAPTIVE_FLOOR)),
        };
        // By default failovers have no budget: one bad URL would spend it, and good requests would
        // then fail with their replica. A failover keeps its request's place, which bounds the load.
        let retry = Retry {
            budget: settings.budget,
            // With no other replica left, a wait that the last one asks for is the client's to keep.
            max_retry_after: Duration::ZERO,
            ..Retry::attempts(attempts).backoff(Duration::ZERO, Duration::ZERO)
        };
        let hedge = Switch::resolve(&settings.hedge, Switch::Off, Hedge::default);
        let has_own_budget = hedge.is_some() && settings.budget.is_none();
        let mut policy = Policy::builder(name).settings(PolicySettings {
            retry: Some(retry),
            hedge,
            ..Default::default()
        });
        if has_own_budget {
            policy = policy.hedge_budget(HEDGE_BUDGET.build()?);
        }
        let adaptive = adaptive.map(Adaptive::build).transpose()?;
        Ok(Self { policy: policy.build()?, attempts, timeout, max_in_flight, adaptive })
    }

    /// How many requests may wait for a response at this moment.
    pub(crate) fn concurrency(&self) -> u32 {
        self.adaptive.as_ref().map_or(u32::MAX, AdaptiveLimit::limit).min(self.max_in_flight)
    }
}

/// It has no rule, so it opens only when an operator forces it.
pub(super) fn manual_breaker() -> Breaker {
    Breaker { failure_rate: None, ..Breaker::default() }
}

pub(super) fn ensure_path(path: Option<&str>, key: &str) -> Result<(), SettingsError> {
    let is_path =
        |path: &str| path.starts_with('/') && path.is_ascii() && path.parse::<http::Uri>().is_ok();
    ensure(path.is_none_or(is_path), key, "must be an escaped path that starts with a slash")
}

pub(super) fn validate(settings: &UpstreamSettings) -> Result<(), SettingsError> {
    let has_no_query = settings.servers.iter().all(|server| server.0.url().query().is_none());
    ensure(has_no_query, "servers", "a server's URL cannot have a query")?;
    ensure_path(settings.openapi.as_deref(), "openapi")?;
    let are_errors = settings.retry_on.iter().flatten().all(|status| (400..600).contains(status));
    ensure(are_errors, "retry_on", "must list statuses from 400 to 599")?;
    // A cookie's name is a token, as a header's is.
    let is_token =
        settings.sticky.as_ref().is_none_or(|it| it.cookie.parse::<http::HeaderName>().is_ok());
    ensure(is_token, "sticky.cookie", "must be a cookie name, such as `backend`")
}
