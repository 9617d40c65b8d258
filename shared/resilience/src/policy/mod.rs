//! Several protections around one call, in a fixed order.

mod admission;
mod attempts;
mod builder;
mod race;
mod targets;

pub use builder::{PolicyBuilder, PolicySettings};
pub use targets::{Ending, Targets};

use crate::{
    AdaptiveLimit, Bulkhead, CircuitBreaker, Classify, Deadline, Error, Limiter, Retry,
    RetryBudget, hedge::HedgeTimer,
};
use std::{sync::Arc, time::Duration};

/// Runs calls under, from the outside in: a deadline, retry and hedge, a breaker, a bulkhead, an
/// adaptive limit, a rate limit, and a timeout for each attempt. The crate's front page has an
/// example.
///
/// A call needs neither `Send` nor `'static`; the future is `Send` when the call's is. Dropping it
/// drops every attempt and gives back every permit.
#[derive(Debug, Clone)]
pub struct Policy(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    name: String,
    deadline: Option<Duration>,
    attempt_timeout: Option<Duration>,
    retry: Retry,
    budget: Option<RetryBudget>,
    hedge_budget: Option<RetryBudget>,
    hedge: Option<HedgeTimer>,
    breaker: Option<CircuitBreaker>,
    limiter: Option<Limiter>,
    bulkhead: Option<Bulkhead>,
    adaptive: Option<AdaptiveLimit>,
}

impl Policy {
    /// Starts a policy with no parts.
    pub fn builder(name: impl Into<String>) -> PolicyBuilder {
        PolicyBuilder::new(name.into())
    }

    /// The name that it was built with.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Its breaker, for snapshots, listeners and controls.
    pub fn breaker(&self) -> Option<&CircuitBreaker> {
        self.0.breaker.as_ref()
    }

    /// Its bulkhead.
    pub fn bulkhead(&self) -> Option<&Bulkhead> {
        self.0.bulkhead.as_ref()
    }

    /// Its adaptive limit.
    pub fn adaptive_limit(&self) -> Option<&AdaptiveLimit> {
        self.0.adaptive.as_ref()
    }

    /// Runs an idempotent call. `attempt` is called once for each attempt.
    pub fn run<T, E, F>(
        &self,
        attempt: impl FnMut(Attempt) -> F,
    ) -> impl Future<Output = Result<T, Error<E>>>
    where
        F: Future<Output = Result<T, E>>,
        E: Classify,
    {
        self.call().run(attempt)
    }

    /// Starts a call that ends by the caller's `deadline`. Short for `call().within(deadline)`.
    pub fn within(&self, deadline: Deadline) -> Call<'_> {
        self.call().within(deadline)
    }

    /// Starts a call that has options of its own.
    pub fn call(&self) -> Call<'_> {
        let Shared { attempt_timeout, ref retry, .. } = *self.0;
        Call {
            policy: &self.0,
            caller: Deadline::NEVER,
            idempotent: true,
            hedged: true,
            attempts: retry.attempts,
            attempt_timeout,
        }
    }
}

/// One call under a [`Policy`], with its options.
#[derive(Debug, Clone, Copy)]
#[must_use]
pub struct Call<'a> {
    policy: &'a Shared,
    caller: Deadline,
    idempotent: bool,
    hedged: bool,
    attempts: u32,
    attempt_timeout: Option<Duration>,
}

impl Call<'_> {
    /// Ends by the caller's deadline, with [`Error::DeadlineExceeded`]. Breakers ignore that, so
    /// an impatient caller cannot open one for the others.
    pub fn within(self, deadline: Deadline) -> Self {
        Self { caller: self.caller.min(deadline), ..self }
    }

    /// A call that is not idempotent is never hedged, and is retried only after
    /// [`Failure::Unsent`](crate::Failure::Unsent).
    pub fn idempotent(self, idempotent: bool) -> Self {
        Self { idempotent, ..self }
    }

    /// Whether the policy's hedge applies to this call (it does).
    pub fn hedged(self, hedged: bool) -> Self {
        Self { hedged, ..self }
    }

    /// Whether two attempts of this call may run at once.
    pub fn may_race(&self) -> bool {
        self.hedged && self.idempotent && self.attempts > 1
    }

    /// Allows fewer attempts than the policy does.
    pub fn max_attempts(self, attempts: u32) -> Self {
        Self { attempts: self.attempts.min(attempts), ..self }
    }

    /// Replaces the policy's attempt timeout. With `None`, the attempt must keep time itself.
    pub fn attempt_timeout(self, attempt_timeout: Option<Duration>) -> Self {
        Self { attempt_timeout, ..self }
    }

    /// Runs the call. `attempt` is called once for each attempt.
    pub fn run<T, E, F>(
        self,
        mut attempt: impl FnMut(Attempt) -> F,
    ) -> impl Future<Output = Result<T, Error<E>>>
    where
        F: Future<Output = Result<T, E>>,
        E: Classify,
    {
        self.run_on(targets::Anywhere, move |(), details| attempt(details))
    }
}

/// What an attempt knows about itself.
#[derive(Debug, Clone, Copy)]
pub struct Attempt {
    number: u32,
    hedge: bool,
    probe: bool,
    deadline: Deadline,
    caller: Deadline,
}

impl Attempt {
    /// 1 for the first attempt. Hedges are numbered too.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// Whether it races an attempt that is still running.
    pub fn is_hedge(&self) -> bool {
        self.hedge
    }

    /// Whether it is a probe of the policy's half-open breaker.
    pub fn is_probe(&self) -> bool {
        self.probe
    }

    /// When it will be dropped: the soonest of its timeout and the two deadlines.
    pub fn deadline(&self) -> Deadline {
        self.deadline
    }

    /// The caller's deadline alone, which is the one to give a nested policy.
    pub fn caller_deadline(&self) -> Deadline {
        self.caller
    }

    /// The time until [`deadline`](Self::deadline), to pass on to the callee.
    pub fn time_left(&self) -> Option<Duration> {
        self.deadline.time_left()
    }
}
