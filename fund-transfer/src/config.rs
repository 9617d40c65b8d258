use std::{num::NonZeroU16, time::Duration};

use chassis::{Env, SettingsError};
use client::{BaseUrl, Upstream};
use resilience::{Breaker, CircuitBreaker, Policy};
use serde::Deserialize;

/// Each field is the variable of the same name in capitals.
#[derive(Deserialize)]
#[serde(default)]
pub(crate) struct Config {
    pub account_service_url: BaseUrl,
    pub bank_rates_url: BaseUrl,
    #[serde(with = "humantime_serde")]
    pub upstream_timeout: Duration,
    pub write_queue: NonZeroU16,
    breaker_window: u32,
    breaker_min_calls: u32,
    breaker_failure_rate: f64,
    breaker_consecutive_failures: u32,
    #[serde(with = "humantime_serde")]
    breaker_slow_call: Option<Duration>,
    breaker_slow_call_rate: f64,
    #[serde(with = "humantime_serde")]
    breaker_open_for: Duration,
    breaker_probes: u32,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            account_service_url: BaseUrl::localhost(5051, ""),
            bank_rates_url: BaseUrl::localhost(5056, ""),
            upstream_timeout: Duration::from_secs(2),
            write_queue: const { NonZeroU16::new(2048).unwrap() },
            breaker_window: 10,
            breaker_min_calls: 5,
            breaker_failure_rate: 0.5,
            breaker_consecutive_failures: 3,
            breaker_slow_call: None,
            breaker_slow_call_rate: 1.0,
            breaker_open_for: Duration::from_secs(5),
            breaker_probes: 3,
        }
    }
}

impl Config {
    pub(crate) fn load(env: &Env) -> Result<Self, SettingsError> {
        env.section("")
    }

    /// An upstream that gets one attempt a call, behind a breaker of its own.
    pub(crate) fn upstream(
        &self,
        name: &str,
        url: &BaseUrl,
    ) -> Result<(Upstream, CircuitBreaker), SettingsError> {
        let breaker = self.breaker().build(name).map_err(invalid)?;
        let policy = Policy::builder(name).shared_breaker(breaker.clone());
        let policy = policy.attempt_timeout(self.upstream_timeout).build().map_err(invalid)?;
        Ok((Upstream::new(url.clone(), policy), breaker))
    }

    /// An upstream with no breaker.
    pub(crate) fn plain_upstream(
        name: &str,
        url: &BaseUrl,
        timeout: Duration,
    ) -> Result<Upstream, SettingsError> {
        let policy = Policy::builder(name).attempt_timeout(timeout).build().map_err(invalid)?;
        Ok(Upstream::new(url.clone(), policy))
    }

    fn breaker(&self) -> Breaker {
        Breaker {
            window: self.breaker_window,
            min_calls: self.breaker_min_calls,
            failure_rate: Some(self.breaker_failure_rate),
            consecutive_failures: Some(self.breaker_consecutive_failures),
            slow_call: self.breaker_slow_call,
            slow_call_rate: self.breaker_slow_call_rate,
            open_for: self.breaker_open_for,
            probes: self.breaker_probes,
            ..Breaker::default()
        }
    }
}

/// Names the variable behind a setting that the resilience crate refuses.
pub(crate) fn invalid(error: resilience::InvalidSetting) -> SettingsError {
    let variable = match error.setting.strip_prefix("breaker.") {
        Some(key) => format!("BREAKER_{}", key.to_uppercase()),
        None => "UPSTREAM_TIMEOUT".into(),
    };
    SettingsError::new(variable, format!("must be {}", error.must_be))
}
