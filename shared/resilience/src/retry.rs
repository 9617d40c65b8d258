//! How often, and how soon, a failed call is tried again.

use crate::{
    Budget,
    error::{InvalidSetting, LONGEST_PERIOD, require},
};
use serde::Deserialize;
use std::time::Duration;

/// Exponential backoff with jitter and a cap. A [`Policy`](crate::Policy) runs it, and a loop of
/// your own can ask it for [`delay`](Self::delay).
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retry {
    /// Attempts in all, the first included (3).
    pub attempts: u32,
    /// The wait before the first retry (50 ms).
    #[serde(with = "humantime_serde")]
    pub backoff: Duration,
    /// No computed wait is longer (5 s).
    #[serde(with = "humantime_serde")]
    pub max_backoff: Duration,
    /// Each wait is this many times the last (2).
    pub multiplier: f64,
    /// Up to this share of a wait is taken off at random (0.5).
    pub jitter: f64,
    /// A callee that asks for a longer wait than this gets no retry (30 s).
    #[serde(with = "humantime_serde")]
    pub max_retry_after: Duration,
    /// Limits retries and hedges to a share of all calls.
    pub budget: Option<Budget>,
}

impl Default for Retry {
    fn default() -> Self {
        Self {
            attempts: 3,
            backoff: Duration::from_millis(50),
            max_backoff: Duration::from_secs(5),
            multiplier: 2.0,
            jitter: 0.5,
            max_retry_after: Duration::from_secs(30),
            budget: None,
        }
    }
}

impl Retry {
    /// Up to this many attempts, the first included.
    pub fn attempts(attempts: u32) -> Self {
        Self { attempts, ..Self::default() }
    }

    /// Waits grow from `first` to `longest`.
    pub fn backoff(self, first: Duration, longest: Duration) -> Self {
        Self { backoff: first, max_backoff: longest, ..self }
    }

    /// Takes up to this share off each wait, at random.
    pub fn jitter(self, jitter: f64) -> Self {
        Self { jitter, ..self }
    }

    /// Pays for retries from a budget.
    pub fn budget(self, budget: Budget) -> Self {
        Self { budget: Some(budget), ..self }
    }

    /// The wait after this many failed attempts, with fresh jitter.
    pub fn delay(&self, failed_attempts: u32) -> Duration {
        let growth =
            self.multiplier.powf(f64::from(failed_attempts.saturating_sub(1))).min(f64::MAX);
        let full = (self.backoff.as_secs_f64() * growth).min(self.max_backoff.as_secs_f64());
        let wait = Duration::try_from_secs_f64(full * (1.0 - self.jitter * fastrand::f64()));
        wait.map_or(self.max_backoff, |wait| wait.min(self.max_backoff))
    }

    /// Names the first setting that is out of range.
    pub fn validate(&self) -> Result<(), InvalidSetting> {
        require(self.attempts > 0, "retry.attempts", "at least 1")?;
        let capped = (self.backoff..=LONGEST_PERIOD).contains(&self.max_backoff);
        require(capped, "retry.max_backoff", "from `backoff` to ten years")?;
        require(
            self.max_retry_after <= LONGEST_PERIOD,
            "retry.max_retry_after",
            "at most ten years",
        )?;
        require(self.multiplier >= 1.0, "retry.multiplier", "at least 1")?;
        require((0.0..=1.0).contains(&self.jitter), "retry.jitter", "from 0 to 1")?;
        self.budget.as_ref().map_or(Ok(()), Budget::validate)
    }
}
