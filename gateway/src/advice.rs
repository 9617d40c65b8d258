//! What the gateway's own 5xx tells a caller who was writing.

use actix_http::Method;
use actix_web::ResponseError;
use chassis::Problem;
use client::Fault;
use resilience::Error::{Failed, Rejected};

/// Says whether the write that ended in `error` can have reached the upstream.
pub(crate) fn with_outcome(problem: Problem, method: &Method, error: &client::Error) -> Problem {
    let unsent = match error.cause() {
        _ if method.is_safe() => return problem,
        Rejected(_) => true,
        // This is the last attempt's error, and an idempotent write may have had others.
        Failed(Fault::Unreachable(_)) => !method.is_idempotent(),
        _ => false,
    };
    problem.advising(if unsent { "nothing was sent" } else { "the outcome is unknown" })
}

/// Even a write that was not sent keeps its id, since the caller may have tried it before.
pub(crate) fn with_how_to_retry(problem: Problem, method: &Method) -> Problem {
    if method.is_safe() || !matches!(problem.status_code().as_u16(), 502..=504) {
        return problem;
    }
    problem.advising(
        "to try again, send the same request with the same id or idempotency key, never a new one",
    )
}
