use super::CircuitBreaker;
use crate::error::{InvalidSetting, require, require_period, require_share};
use serde::Deserialize;
use std::time::Duration;

/// The settings of a [`CircuitBreaker`]. It opens when any rule that is set is met.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Breaker {
    /// Opens at this share of failures in the window (0.5).
    pub failure_rate: Option<f64>,
    /// A call that takes this long is slow (none is, unless this is set).
    #[serde(with = "humantime_serde")]
    #[cfg_attr(feature = "schema", schemars(with = "Option<String>"))]
    pub slow_call: Option<Duration>,
    /// Opens at this share of slow calls in the window (1.0).
    pub slow_call_rate: f64,
    /// Opens at this many failures in a row.
    pub consecutive_failures: Option<u32>,
    /// Opens at this many failures within one `interval`.
    pub failures_per_interval: Option<u32>,
    /// The period of `failures_per_interval`, which starts at its first failure (60 s).
    #[serde(with = "humantime_serde")]
    #[cfg_attr(feature = "schema", schemars(with = "Option<String>"))]
    pub interval: Duration,
    /// The window holds this many of the latest calls (100).
    pub window: u32,
    /// If set, the window holds the calls of this long a time instead.
    #[serde(with = "humantime_serde")]
    #[cfg_attr(feature = "schema", schemars(with = "Option<String>"))]
    pub window_time: Option<Duration>,
    /// Rates are judged once the window holds this many calls, or is full (10).
    pub min_calls: u32,
    /// How long it stays open (30 s).
    #[serde(with = "humantime_serde")]
    #[cfg_attr(feature = "schema", schemars(with = "Option<String>"))]
    pub open_for: Duration,
    /// If set, each failed round of probes doubles the open period, up to this.
    #[serde(with = "humantime_serde")]
    #[cfg_attr(feature = "schema", schemars(with = "Option<String>"))]
    pub max_open_for: Option<Duration>,
    /// The trial calls that decide a half-open breaker, by their failure rate (3).
    pub probes: u32,
    /// A probe still running after this long has failed (30 s).
    #[serde(with = "humantime_serde")]
    #[cfg_attr(feature = "schema", schemars(with = "Option<String>"))]
    pub probe_timeout: Duration,
}

impl Default for Breaker {
    fn default() -> Self {
        Self {
            failure_rate: Some(0.5),
            slow_call: None,
            slow_call_rate: 1.0,
            consecutive_failures: None,
            failures_per_interval: None,
            interval: Duration::from_secs(60),
            window: 100,
            window_time: None,
            min_calls: 10,
            open_for: Duration::from_secs(30),
            max_open_for: None,
            probes: 3,
            probe_timeout: Duration::from_secs(30),
        }
    }
}

impl Breaker {
    /// Opens at this share of failures, from 0 to 1.
    pub fn failure_rate(rate: f64) -> Self {
        Self { failure_rate: Some(rate), ..Self::default() }
    }

    /// Opens at this many failures in a row, and has no rule for the failure rate.
    pub fn consecutive(failures: u32) -> Self {
        Self { failure_rate: None, ..Self::default() }.consecutive_failures(failures)
    }

    /// Also opens at this many failures in a row.
    pub fn consecutive_failures(self, failures: u32) -> Self {
        Self { consecutive_failures: Some(failures), ..self }
    }

    /// Also opens at this many failures within `interval`.
    pub fn failures_per_interval(self, failures: u32, interval: Duration) -> Self {
        Self { failures_per_interval: Some(failures), interval, ..self }
    }

    /// Also opens when the share `rate` of calls take `slow_call` or longer.
    pub fn slow_calls(self, slow_call: Duration, rate: f64) -> Self {
        Self { slow_call: Some(slow_call), slow_call_rate: rate, ..self }
    }

    /// Judges the latest `calls`.
    pub fn window(self, calls: u32) -> Self {
        Self { window: calls, window_time: None, ..self }
    }

    /// Judges the calls of the latest `time`.
    pub fn window_time(self, time: Duration) -> Self {
        Self { window_time: Some(time), ..self }
    }

    /// Judges no rate on fewer calls than this.
    pub fn min_calls(self, min_calls: u32) -> Self {
        Self { min_calls, ..self }
    }

    /// Stays open this long.
    pub fn open_for(self, open_for: Duration) -> Self {
        Self { open_for, ..self }
    }

    /// Doubles the open period after each failed round of probes, up to `longest`.
    pub fn max_open_for(self, longest: Duration) -> Self {
        Self { max_open_for: Some(longest), ..self }
    }

    /// Decides on this many trial calls.
    pub fn probes(self, probes: u32) -> Self {
        Self { probes, ..self }
    }

    /// Counts a probe as failed once it has run this long.
    pub fn probe_timeout(self, probe_timeout: Duration) -> Self {
        Self { probe_timeout, ..self }
    }

    /// Makes a closed breaker.
    pub fn build(self, name: impl Into<String>) -> Result<CircuitBreaker, InvalidSetting> {
        self.validate()?;
        Ok(CircuitBreaker::new(name.into(), self))
    }

    /// Names the first setting that is out of range.
    pub fn validate(&self) -> Result<(), InvalidSetting> {
        require_share(self.failure_rate, "breaker.failure_rate")?;
        require_share(self.slow_call_rate, "breaker.slow_call_rate")?;
        require(
            self.consecutive_failures != Some(0),
            "breaker.consecutive_failures",
            "at least 1",
        )?;
        require(
            self.failures_per_interval != Some(0),
            "breaker.failures_per_interval",
            "at least 1",
        )?;
        require((1..=1_000_000).contains(&self.window), "breaker.window", "from 1 to 1000000")?;
        require(self.min_calls > 0, "breaker.min_calls", "at least 1")?;
        require((1..=10_000).contains(&self.probes), "breaker.probes", "from 1 to 10000")?;
        require_period(self.slow_call, "breaker.slow_call")?;
        require_period(self.interval, "breaker.interval")?;
        require_period(self.window_time, "breaker.window_time")?;
        require_period(self.open_for, "breaker.open_for")?;
        require_period(self.max_open_for, "breaker.max_open_for")?;
        require_period(self.probe_timeout, "breaker.probe_timeout")?;
        let grows = self.max_open_for.is_none_or(|longest| longest >= self.open_for);
        require(grows, "breaker.max_open_for", "at least `open_for`")
    }

    pub(super) fn calls_to_judge(&self) -> u64 {
        u64::from(if self.window_time.is_some() {
            self.min_calls
        } else {
            self.min_calls.min(self.window)
        })
    }
}
