use super::{Policy, Shared};
use crate::{
    Adaptive, Breaker, Budget, CircuitBreaker, Concurrency, Hedge, Limiter, Rate, Retry,
    RetryBudget,
    error::{InvalidSetting, require_period},
};
use serde::Deserialize;
use std::{sync::Arc, time::Duration};

/// A whole [`Policy`] as data. A part that is left out is off.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PolicySettings {
    /// The limit on the whole call, with its retries and waits.
    #[serde(with = "humantime_serde")]
    pub deadline: Option<Duration>,
    /// Repeats failed attempts.
    pub retry: Option<Retry>,
    /// Races slow attempts.
    pub hedge: Option<Hedge>,
    /// Refuses attempts while the callee keeps failing.
    pub breaker: Option<Breaker>,
    /// Refuses attempts above a rate.
    pub rate_limit: Option<Rate>,
    /// Caps concurrent attempts at a fixed number.
    pub bulkhead: Option<Concurrency>,
    /// Caps concurrent attempts by the callee's latency.
    pub adaptive: Option<Adaptive>,
    /// The limit on each attempt.
    #[serde(with = "humantime_serde")]
    pub attempt_timeout: Option<Duration>,
}

impl PolicySettings {
    /// Makes the policy.
    pub fn build(self, name: impl Into<String>) -> Result<Policy, InvalidSetting> {
        Policy::builder(name).settings(self).build()
    }
}

/// Collects a [`Policy`]'s parts. The order of the calls makes no difference.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct PolicyBuilder {
    name: String,
    settings: PolicySettings,
    breaker: Option<CircuitBreaker>,
    budget: Option<RetryBudget>,
    hedge_budget: Option<RetryBudget>,
}

impl PolicyBuilder {
    pub(super) fn new(name: String) -> Self {
        Self { name, ..Self::default() }
    }

    fn with(mut self, change: impl FnOnce(&mut PolicySettings)) -> Self {
        change(&mut self.settings);
        self
    }

    /// Replaces every setting.
    pub fn settings(self, settings: PolicySettings) -> Self {
        Self { settings, ..self }
    }

    /// Limits the whole call, with its retries and waits.
    pub fn deadline(self, time: Duration) -> Self {
        self.with(|settings| settings.deadline = Some(time))
    }

    /// Repeats failed attempts.
    pub fn retry(self, retry: Retry) -> Self {
        self.with(|settings| settings.retry = Some(retry))
    }

    /// Pays for retries and hedges from a budget that other policies may share.
    pub fn shared_budget(self, budget: RetryBudget) -> Self {
        Self { budget: Some(budget), ..self }
    }

    /// Pays for hedges from a budget of their own. Retries then have only the budget that is set
    /// for them, if any.
    pub fn hedge_budget(self, budget: RetryBudget) -> Self {
        Self { hedge_budget: Some(budget), ..self }
    }

    /// Races slow attempts.
    pub fn hedge(self, hedge: Hedge) -> Self {
        self.with(|settings| settings.hedge = Some(hedge))
    }

    /// Guards each attempt with a new breaker, named as the policy.
    pub fn breaker(self, breaker: Breaker) -> Self {
        self.with(|settings| settings.breaker = Some(breaker))
    }

    /// Guards each attempt with an existing breaker.
    pub fn shared_breaker(self, breaker: CircuitBreaker) -> Self {
        Self { breaker: Some(breaker), ..self }
    }

    /// Refuses attempts above a rate.
    pub fn rate_limit(self, rate: Rate) -> Self {
        self.with(|settings| settings.rate_limit = Some(rate))
    }

    /// Caps concurrent attempts, with no queue.
    pub fn max_in_flight(self, attempts: u32) -> Self {
        self.bulkhead(Concurrency::max_in_flight(attempts))
    }

    /// Caps concurrent attempts.
    pub fn bulkhead(self, concurrency: Concurrency) -> Self {
        self.with(|settings| settings.bulkhead = Some(concurrency))
    }

    /// Caps concurrent attempts by the callee's latency.
    pub fn adaptive(self, adaptive: Adaptive) -> Self {
        self.with(|settings| settings.adaptive = Some(adaptive))
    }

    /// Limits each attempt.
    pub fn attempt_timeout(self, time: Duration) -> Self {
        self.with(|settings| settings.attempt_timeout = Some(time))
    }

    /// Makes the policy, or names the first setting that is out of range.
    pub fn build(self) -> Result<Policy, InvalidSetting> {
        let PolicySettings {
            deadline,
            retry,
            hedge,
            breaker,
            rate_limit,
            bulkhead,
            adaptive,
            attempt_timeout,
        } = self.settings;
        require_period(deadline, "deadline")?;
        require_period(attempt_timeout, "attempt_timeout")?;
        let retry = retry.unwrap_or_else(|| Retry::attempts(1));
        retry.validate()?;
        let budget = retry
            .budget
            .or((hedge.is_some() && self.hedge_budget.is_none()).then(Budget::default))
            .map(Budget::build)
            .transpose()?;
        Ok(Policy(Arc::new(Shared {
            deadline,
            attempt_timeout,
            retry,
            budget: self.budget.or(budget),
            hedge_budget: self.hedge_budget,
            hedge: hedge.map(Hedge::build).transpose()?,
            breaker: self
                .breaker
                .or(breaker.map(|breaker| breaker.build(&self.name)).transpose()?),
            limiter: rate_limit
                .map(|rate| Limiter::with_clock(rate, crate::Clock::tokio()))
                .transpose()?,
            bulkhead: bulkhead.map(Concurrency::build).transpose()?,
            adaptive: adaptive.map(Adaptive::build).transpose()?,
            name: self.name,
        })))
    }
}
