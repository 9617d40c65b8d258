//! What can go wrong, and what each failure means for retries and breakers.

use crate::Outcome;
use std::{convert::Infallible, io, time::Duration};

/// Why a call under a [`Policy`](crate::Policy) gave no value.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error<E> {
    /// No attempt ever started.
    #[error(transparent)]
    Rejected(#[from] Rejected),
    /// The last attempt ran into the attempt timeout or the policy's own deadline.
    #[error("timed out")]
    TimedOut,
    /// The caller's [`Deadline`](crate::Deadline) passed. That says nothing about the callee.
    #[error("the caller's deadline passed")]
    DeadlineExceeded,
    /// The last attempt's own error.
    #[error(transparent)]
    Failed(E),
}

/// Why a call was refused before it started.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Rejected {
    /// The breaker is open, or half-open with all its probes taken.
    #[error("the circuit breaker is open")]
    BreakerOpen {
        /// The rest of the open period, if it has a known end.
        retry_after: Option<Duration>,
    },
    /// The bulkhead and its queue are full, or the adaptive limit is reached.
    #[error("too many calls are in flight")]
    Overloaded,
    /// The rate limit is spent.
    #[error("the rate limit is spent")]
    RateLimited {
        /// The time until the next token.
        retry_after: Duration,
    },
    /// There is no target to send the call to.
    #[error("no target is available")]
    NoTarget,
}

impl Rejected {
    /// When it is worth coming back, where that is known.
    pub fn retry_after(&self) -> Option<Duration> {
        match *self {
            Self::BreakerOpen { retry_after } => retry_after,
            Self::RateLimited { retry_after } => Some(retry_after),
            Self::Overloaded | Self::NoTarget => None,
        }
    }
}

/// What a failed attempt means.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Failure {
    /// The caller's own fault, such as a 404. Not retried, and ignored by the breaker.
    Neutral,
    /// May pass. Counts against the breaker, and is retried if the call is idempotent.
    Transient,
    /// Never reached the callee. Counts against the breaker, and is retried for any call.
    Unsent,
    /// Will happen again. Counts against the breaker, and is not retried.
    Permanent,
    /// A healthy callee asks for a pause, as with a 429. Ignored by the breaker, and retried no
    /// sooner than this if the call is idempotent.
    Throttled(Duration),
    /// [`Transient`](Self::Transient) with a wait, as with a 503 that carries `Retry-After`.
    Unavailable(Duration),
}

impl Failure {
    /// What a breaker should record.
    pub fn outcome(self) -> Outcome {
        match self {
            Self::Neutral | Self::Throttled(_) => Outcome::Neutral,
            _ => Outcome::Failure,
        }
    }

    /// The least wait before another attempt, or `None` if there must be none.
    pub(crate) fn retry_after(self, idempotent: bool) -> Option<Duration> {
        match self {
            Self::Unsent => Some(Duration::ZERO),
            Self::Transient if idempotent => Some(Duration::ZERO),
            Self::Throttled(wait) | Self::Unavailable(wait) if idempotent => Some(wait),
            _ => None,
        }
    }
}

/// Implemented by a call's error type, to say what each of its errors means.
pub trait Classify {
    /// What this error means for retries and breakers.
    fn classify(&self) -> Failure;
}

impl Classify for Failure {
    fn classify(&self) -> Failure {
        *self
    }
}

impl Classify for Infallible {
    fn classify(&self) -> Failure {
        match *self {}
    }
}

impl Classify for io::Error {
    fn classify(&self) -> Failure {
        use io::ErrorKind::*;
        match self.kind() {
            ConnectionRefused => Failure::Unsent,
            NotFound | PermissionDenied | AlreadyExists | InvalidInput => Failure::Neutral,
            InvalidData | Unsupported => Failure::Permanent,
            _ => Failure::Transient,
        }
    }
}

/// Lets policies nest, for a breaker that sees one outcome after all retries.
impl<E: Classify> Classify for Error<E> {
    fn classify(&self) -> Failure {
        match self {
            Self::Rejected(why) => Failure::Throttled(why.retry_after().unwrap_or_default()),
            Self::TimedOut => Failure::Transient,
            Self::DeadlineExceeded => Failure::Neutral,
            Self::Failed(source) => source.classify(),
        }
    }
}

/// A setting that is out of range.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("`{setting}` must be {must_be}")]
pub struct InvalidSetting {
    /// The setting's name, such as `breaker.failure_rate`.
    pub setting: &'static str,
    /// The values that it takes.
    pub must_be: &'static str,
}

pub(crate) fn require(
    holds: bool,
    setting: &'static str,
    must_be: &'static str,
) -> Result<(), InvalidSetting> {
    if holds { Ok(()) } else { Err(InvalidSetting { setting, must_be }) }
}

/// Bounds every period, so that adding one to an instant cannot overflow.
pub(crate) const LONGEST_PERIOD: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

pub(crate) fn require_period(
    period: impl Into<Option<Duration>>,
    setting: &'static str,
) -> Result<(), InvalidSetting> {
    let holds = period.into().is_none_or(|period| !period.is_zero() && period <= LONGEST_PERIOD);
    require(holds, setting, "longer than zero and at most ten years")
}

pub(crate) fn require_share(
    share: impl Into<Option<f64>>,
    setting: &'static str,
) -> Result<(), InvalidSetting> {
    require(
        share.into().is_none_or(|share| share > 0.0 && share <= 1.0),
        setting,
        "above 0 and at most 1",
    )
}
