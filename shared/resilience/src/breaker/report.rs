//! What a breaker tells about itself.

use serde::Serialize;
use std::{fmt, time::Duration};

/// How a call ended, as a breaker sees it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// The callee did its job.
    Success,
    /// The callee is at fault.
    Failure,
    /// The call says nothing about the callee.
    Neutral,
}

/// A breaker's state. It prints and serializes as `CLOSED`, `HALF_OPEN` and so on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum State {
    /// Calls pass and are judged.
    Closed,
    /// Calls are refused until the open period ends.
    Open,
    /// A few probes pass and decide.
    HalfOpen,
    /// Calls are refused until a reset.
    ForcedOpen,
    /// Calls pass, unjudged, until a reset.
    ForcedClosed,
}

impl State {
    /// The name in capitals.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Closed => "CLOSED",
            Self::Open => "OPEN",
            Self::HalfOpen => "HALF_OPEN",
            Self::ForcedOpen => "FORCED_OPEN",
            Self::ForcedClosed => "FORCED_CLOSED",
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl Serialize for State {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

/// A breaker at one moment. The counts are those of the window while closed, of whatever opened
/// it while open, and of the finished probes while half-open.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Snapshot {
    /// The state now, whether or not a call has come since it changed.
    pub state: State,
    /// From 0 to 1, or `None` below the minimum number of calls.
    pub failure_rate: Option<f64>,
    /// The failure rate that opens it, if there is such a rule.
    pub failure_rate_threshold: Option<f64>,
    /// From 0 to 1, or `None` below the minimum number of calls.
    pub slow_call_rate: Option<f64>,
    /// The slow-call rate that opens it.
    pub slow_call_rate_threshold: f64,
    /// Calls being judged.
    pub buffered_calls: u64,
    /// Those that failed.
    pub failed_calls: u64,
    /// Those that were slow.
    pub slow_calls: u64,
    /// Those that were slow and failed.
    pub slow_failed_calls: u64,
    /// Calls refused in this state.
    pub not_permitted_calls: u64,
    /// The rest of the open period.
    #[serde(with = "humantime_serde")]
    pub retry_after: Option<Duration>,
    /// Counts that only grow, for metrics.
    pub totals: Totals,
}

/// Every call since the breaker was made. A reset does not clear these.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Totals {
    /// Calls that succeeded.
    pub successes: u64,
    /// Calls that failed.
    pub failures: u64,
    /// Calls that were refused.
    pub rejected: u64,
}

/// A change of state.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Transition {
    /// The state before.
    pub from: State,
    /// The state after.
    pub to: State,
}

/// Something that happened to a breaker.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Event<'a> {
    /// The breaker's name.
    pub breaker: &'a str,
    /// What happened.
    pub kind: EventKind,
    /// How long ago. A breaker runs no timer, so it reports the end of an open period when it is
    /// next used or read.
    pub age: Duration,
}

/// The kinds of [`Event`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EventKind {
    /// A call ended, after this long.
    Call(Outcome, Duration),
    /// A call was refused.
    Rejected,
    /// The state changed.
    Transition(Transition),
    /// The breaker was reset by hand.
    Reset,
}
