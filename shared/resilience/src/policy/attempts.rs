//! The attempt loop. Retry, failover and hedging are all this one loop.

use super::{
    Attempt, Call, Ending, Targets,
    admission::Admission,
    race::{Wake, poll, poll_timer},
};
use crate::{
    AdaptivePermit, BulkheadPermit, CircuitBreaker, Classify, Deadline, Error, Failure, Permit,
    Rejected, RetryBudget,
};
use std::{
    future::poll_fn,
    pin::{Pin, pin},
    time::Duration,
};
use tokio::time::{Instant, Sleep};

/// What a running attempt holds. Dropping it gives everything back.
struct Running<'a, L> {
    permit: Option<Permit<&'a CircuitBreaker>>,
    _place: Option<BulkheadPermit<'a>>,
    adaptive: Option<AdaptivePermit<'a>>,
    lease: L,
    started: Instant,
    ends: Deadline,
    /// Whether running into `ends` is the callee's fault.
    had_its_time: bool,
}

struct Attempts<'a, S, C> {
    call: Call<'a>,
    targets: S,
    attempt: C,
    /// The sooner of the policy's deadline and the caller's.
    deadline: Deadline,
    started: u32,
    /// Whether the targets have asked for the running attempt to be raced.
    testing_target: bool,
}

impl<'a> Call<'a> {
    /// Like [`run`](Self::run), asking `targets` where each attempt goes.
    pub async fn run_on<T, E, F, S>(
        self,
        targets: S,
        attempt: impl FnMut(S::Target, Attempt) -> F,
    ) -> Result<T, Error<E>>
    where
        F: Future<Output = Result<T, E>>,
        E: Classify,
        S: Targets<E>,
    {
        let policy = self.policy;
        let mut now = Instant::now();
        if self.caller.passed_by(now) {
            return Err(Error::DeadlineExceeded);
        }
        let deadline = self.caller.min(Deadline::counted_from(now, policy.deadline));
        let mut attempts =
            Attempts { call: self, targets, attempt, deadline, started: 0, testing_target: false };
        policy.budget.iter().chain(&policy.hedge_budget).for_each(RetryBudget::deposit);

        // The first slot holds the attempt, and the second its hedge.
        let mut futures: [Pin<&mut Option<F>>; 2] = [pin!(None), pin!(None)];
        let mut timer: Pin<&mut Option<Sleep>> = pin!(None);
        let mut last_error = None;
        let mut rounds = 0;
        loop {
            let admission = match self.try_admit() {
                Ok(admission) => Ok(admission),
                // Boxed, since the queue's future is large and most calls never wait.
                Err(Rejected::Overloaded) => Box::pin(self.queue(deadline, &mut now)).await,
                Err(refusal) => Err(refusal),
            };
            let first = match admission
                .and_then(|admission| attempts.start(admission, now, false, &mut futures[0]))
            {
                Ok(first) => first,
                Err(refusal) => return Err(last_error.unwrap_or(Error::Rejected(refusal))),
            };
            let race_after = attempts.targets.race_after(&first.lease).filter(|_| self.may_race());
            attempts.testing_target = race_after.is_some();
            let mut running = [Some(first), None];
            let hedge = policy.hedge.as_ref().filter(|_| self.hedged && self.idempotent);
            let delay = hedge.map(|hedge| hedge.delay()).or(race_after);
            let mut hedge_at = Deadline::counted_from(now, delay);

            let error = loop {
                let wake_at = running
                    .iter()
                    .flatten()
                    .fold(hedge_at, |soonest, attempt| soonest.min(attempt.ends));
                let (slot, result) =
                    match poll_fn(|cx| poll(&mut futures, &mut timer, wake_at, cx)).await {
                        Wake::Finished(slot, result) => (slot, Some(result)),
                        Wake::Timer => {
                            now = Instant::now();
                            let over = |attempt: &Option<Running<'_, _>>| {
                                attempt.as_ref().is_some_and(|it| it.ends.passed_by(now))
                            };
                            let Some(slot) = running.iter().position(over) else {
                                hedge_at = Deadline::NEVER;
                                running[1] = attempts.start_hedge(now, &mut futures[1]);
                                continue;
                            };
                            (slot, None)
                        }
                    };
                futures[slot].set(None);
                let Some(mut ended) = running[slot].take() else { continue };
                let error = match result {
                    Some(Ok(value)) => {
                        if let Some(hedge) = hedge {
                            hedge.observe(ended.started.elapsed());
                        }
                        attempts.settle(ended, Ending::Succeeded);
                        if let Some(loser) = running[1 - slot].take() {
                            futures[1 - slot].set(None);
                            attempts.settle(
                                loser,
                                if slot == 1 { Ending::Outrun } else { Ending::Abandoned },
                            );
                        }
                        return Ok(value);
                    }
                    Some(Err(error)) => {
                        if attempts.redirects(error.classify()) {
                            ended.permit = None;
                        }
                        attempts.settle(ended, Ending::Failed(&error));
                        // The caller's own fault is an answer, and the rival would only repeat it.
                        if error.classify() == Failure::Neutral {
                            return Err(Error::Failed(error));
                        }
                        Error::Failed(error)
                    }
                    None => {
                        let error = if ended.ends == self.caller {
                            Error::DeadlineExceeded
                        } else {
                            Error::TimedOut
                        };
                        let ending =
                            if ended.had_its_time { Ending::TimedOut } else { Ending::Abandoned };
                        attempts.settle(ended, ending);
                        error
                    }
                };
                if running[1 - slot].is_none() {
                    break error;
                }
            };

            now = Instant::now();
            if attempts.redirects(error.classify()) && !deadline.passed_by(now) {
                last_error = Some(error);
                continue;
            }
            rounds += 1;
            let Some(wait) = attempts.wait_before_retry(error.classify(), rounds, now) else {
                return Err(error);
            };
            if !wait.is_zero() {
                poll_fn(|cx| poll_timer(&mut timer, now + wait, cx)).await;
                now = Instant::now();
                if deadline.passed_by(now) {
                    return Err(error);
                }
            }
            last_error = Some(error);
        }
    }
}

impl<'a, S, C> Attempts<'a, S, C> {
    #[inline]
    fn start<E, F>(
        &mut self,
        Admission { permit, place, queued }: Admission<'a>,
        now: Instant,
        hedge: bool,
        slot: &mut Pin<&mut Option<F>>,
    ) -> Result<Running<'a, S::Lease>, Rejected>
    where
        S: Targets<E>,
        C: FnMut(S::Target, Attempt) -> F,
    {
        let Call { policy, caller, attempt_timeout, .. } = self.call;
        let adaptive =
            policy.adaptive.as_ref().map(|limit| limit.try_acquire_at(now)).transpose()?;
        let (target, lease) = self.targets.pick()?;
        let allowed =
            policy.limiter.as_ref().map_or(Ok(()), |limiter| limiter.check().into_result());
        let paid = |()| {
            let budget = policy.hedge_budget.as_ref().or(policy.budget.as_ref());
            let is_free = !hedge || self.testing_target;
            if is_free || pay(budget) { Ok(()) } else { Err(Rejected::Overloaded) }
        };
        if let Err(refusal) = allowed.and_then(paid) {
            self.targets.put_back(lease);
            return Err(refusal);
        }
        let timeout = Deadline::counted_from(now, attempt_timeout);
        let ends = self.deadline.min(timeout);
        let had_its_time = ends != caller && (ends == timeout || !(queued || hedge));
        self.started = self.started.saturating_add(1);
        let probe = permit.as_ref().is_some_and(Permit::is_probe);
        slot.set(Some((self.attempt)(
            target,
            Attempt { number: self.started, hedge, probe, deadline: ends, caller },
        )));
        Ok(Running { permit, _place: place, adaptive, lease, started: now, ends, had_its_time })
    }

    #[cold]
    fn start_hedge<E, F>(
        &mut self,
        now: Instant,
        slot: &mut Pin<&mut Option<F>>,
    ) -> Option<Running<'a, S::Lease>>
    where
        S: Targets<E>,
        C: FnMut(S::Target, Attempt) -> F,
    {
        self.call.try_admit().and_then(|admission| self.start(admission, now, true, slot)).ok()
    }

    #[inline]
    fn settle<E: Classify>(&mut self, attempt: Running<'a, S::Lease>, ending: Ending<'_, E>)
    where
        S: Targets<E>,
    {
        if let Some(permit) = attempt.permit {
            permit.record(ending.outcome());
        }
        if let (Some(adaptive), Ending::Succeeded | Ending::TimedOut) = (attempt.adaptive, &ending)
        {
            adaptive.completed();
        }
        self.targets.settle(attempt.lease, ending);
    }

    /// An attempt that reached nobody put no load on the callee. While another target remains, it
    /// spends neither an attempt nor the budget, and the policy's own breaker does not hear of it.
    fn redirects<E>(&self, failure: Failure) -> bool
    where
        S: Targets<E>,
    {
        failure == Failure::Unsent && self.targets.has_untried()
    }

    /// `None` if there is to be no retry.
    fn wait_before_retry<E>(&self, failure: Failure, rounds: u32, now: Instant) -> Option<Duration>
    where
        S: Targets<E>,
    {
        let retry = &self.call.policy.retry;
        let asked =
            failure.retry_after(self.call.idempotent).filter(|_| rounds < self.call.attempts)?;
        let wait = match self.targets.has_untried() {
            true => Duration::ZERO,
            false if asked > retry.max_retry_after => return None,
            false => asked.max(retry.delay(rounds)),
        };
        (!self.deadline.passed_by(now + wait) && pay(self.call.policy.budget.as_ref()))
            .then_some(wait)
    }
}

fn pay(budget: Option<&RetryBudget>) -> bool {
    budget.is_none_or(RetryBudget::try_withdraw)
}
