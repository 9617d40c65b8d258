//! Decides whether a request gets a place, and which replicas try it. It does no I/O itself.

use std::sync::Arc;
use std::time::Duration;

use resilience::{Attempt, Deadline, Rejected};
use upstream::{Balancer, Choice, Fault, Holder, Places, Plan, Replica};

use super::attempt::FailedStatus;
use super::policy::Limits;

pub(super) type CallError = resilience::Error<Fault<FailedStatus>>;

/// What these decisions need to know about a request.
pub(super) struct Work<'a> {
    pub(super) holder: Holder<'a>,
    pub(super) scope: &'a str,
    pub(super) deadline: Deadline,
    pub(super) timeout: Option<Duration>,
    pub(super) is_streamed: bool,
    pub(super) is_repeatable: bool,
    pub(super) is_read: bool,
    pub(super) reports_later: bool,
    pub(super) sticky: Option<u64>,
}

impl Limits {
    pub(super) async fn run<'a, T, F: Future<Output = Result<T, Fault<FailedStatus>>>>(
        &self,
        places: &[Places; 2],
        replicas: &'a [Arc<Replica>],
        work: Work<'a>,
        attempt: impl FnMut(Choice<'a>, Attempt) -> F,
    ) -> Result<T, CallError> {
        let streamed = work.is_streamed;
        let limit = if streamed { self.max_in_flight } else { self.concurrency() };
        let _place = places[usize::from(streamed)]
            .take(limit, || work.holder)
            .ok_or(Rejected::Overloaded)?;
        let adaptive = self.adaptive.as_ref().filter(|_| !streamed);
        let sample = adaptive.map(|limit| limit.try_acquire()).transpose()?;

        let attempts = self
            .policy
            .within(work.deadline)
            .attempt_timeout(work.timeout.filter(|_| !streamed))
            .idempotent(work.is_repeatable)
            .hedged(work.is_read && replicas.len() > 1)
            .max_attempts(replicas.len() as u32);
        let plan = Plan {
            scope: Some(work.scope),
            most_replicas: self.attempts as usize,
            can_be_raced: attempts.may_race(),
            streamed,
            reports_later: work.reports_later,
            sticky: work.sticky,
            ..Plan::default()
        };
        // A hedge would take a slow request away from the replica that holds its session.
        let attempts = if plan.sticky.is_some() { attempts.hedged(false) } else { attempts };
        let result = attempts.run_on(Balancer::new(replicas, plan), attempt).await;
        if let (Some(sample), Ok(_) | Err(CallError::TimedOut)) = (sample, &result) {
            sample.completed();
        }
        result
    }
}
