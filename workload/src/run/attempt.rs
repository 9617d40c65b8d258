//! One attempt at a task's request.

use std::{
    rc::Rc,
    time::{Duration, Instant},
};

use http::{HeaderName, header::AUTHORIZATION};
use resilience::{CircuitBreaker, Outcome, Permit};

use super::{
    Options, RequestBuilder,
    oauth::{TokenError, Tokens},
    task::Task,
};
use crate::{
    Request,
    http::{BodyBudget, Failure, FailureKind, Keep, Origin, Received},
};

const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
/// The memory for bodies that are being read, or wait to become results.
const BODY_BUDGET: usize = 16 << 20;

pub(super) struct Sender<'a> {
    pub origin: Origin,
    pub tokens: Option<Tokens>,
    builder: &'a dyn RequestBuilder,
    options: &'a Options,
    budget: BodyBudget,
}

pub(super) struct Attempt<'a> {
    pub task: Task,
    pub outcome: Result<Received<'a>, Failure>,
    pub started: Instant,
    pub elapsed: Duration,
    pub was_probe: bool,
    /// The OAuth2 token that it carried.
    pub token: Option<Rc<str>>,
}

impl Attempt<'_> {
    /// False if the row could not be made into a request.
    pub(super) fn was_sent(&self) -> bool {
        !matches!(self.outcome, Err(Failure { kind: FailureKind::BadRequest, .. }))
    }

    pub(super) fn status(&self) -> Option<u16> {
        self.outcome.as_ref().ok().map(|received| received.response.status)
    }

    pub(super) fn retry_after(&self) -> Option<Duration> {
        let headers = &self.outcome.as_ref().ok()?.response.headers;
        upstream::parse_retry_after(headers.get(http::header::RETRY_AFTER)?.as_bytes())
    }

    /// A 404 shows an API that works, so it ends a run of failures and can close the breaker.
    pub(super) fn for_breaker(&self) -> Outcome {
        match self.status() {
            _ if !self.was_sent() => Outcome::Neutral,
            Some(429) => Outcome::Neutral,
            Some(..500) => Outcome::Success,
            _ => Outcome::Failure,
        }
    }
}

/// The request for `task`, with its idempotency key unless the builder has set one.
pub(super) fn build(builder: &dyn RequestBuilder, task: &Task) -> Result<Request, String> {
    let mut request = builder.build(&task.row)?;
    if request.headers.iter().all(|(name, _)| name != IDEMPOTENCY_KEY) {
        request.headers.push((IDEMPOTENCY_KEY, task.id.clone()));
    }
    Ok(request)
}

impl<'a> Sender<'a> {
    pub(super) fn new(
        api: upstream::BaseUrl,
        builder: &'a dyn RequestBuilder,
        options: &'a Options,
    ) -> Self {
        Self {
            origin: Origin::new(api, &options.client, options.attempt_timeout),
            tokens: options.oauth2.clone().map(|client| Tokens::new(client, &options.client)),
            builder,
            options,
            budget: BodyBudget::new(BODY_BUDGET),
        }
    }

    pub(super) async fn attempt(
        &self,
        task: Task,
        permit: Option<Permit<&CircuitBreaker>>,
    ) -> Result<Attempt<'_>, TokenError> {
        let token = match &self.tokens {
            Some(tokens) => Some(tokens.authorization().await?),
            None => None,
        };
        let started = Instant::now();
        let outcome = match build(self.builder, &task) {
            Ok(mut request) => {
                request.headers.extend(token.as_deref().map(|token| (AUTHORIZATION, token.into())));
                let keep = Keep {
                    limit: self.options.max_body,
                    timeout: Some(self.options.body_timeout),
                    budget: Some(&self.budget),
                };
                self.origin.exchange(&request, keep).await
            }
            Err(why) => Err(Failure::new(FailureKind::BadRequest, why)),
        };
        let (elapsed, was_probe) =
            (started.elapsed(), permit.as_ref().is_some_and(Permit::is_probe));
        let mut attempt = Attempt { task, outcome, started, elapsed, was_probe, token };
        attempt.task.attempts += u32::from(attempt.was_sent());
        if let Some(permit) = permit {
            permit.record(attempt.for_breaker());
        }
        Ok(attempt)
    }
}
