use std::fmt;
use std::time::Duration;

use resilience::Error::{DeadlineExceeded, Failed, Rejected, TimedOut};
use resilience::{Classify, Failure, Policy};

use crate::{Blame, Context, ErrorResponse, Fault};

/// Why a call, with all its attempts, gave no value. Its message holds no address.
#[derive(Clone, Debug)]
pub struct Error<R> {
    upstream: Box<str>,
    cause: resilience::Error<Fault<R>>,
}

impl<R: ErrorResponse> Error<R> {
    /// A failure of the upstream that `policy` is named for. A refusal has had no attempt to show
    /// it in the trace, so it is shown here.
    pub fn new(policy: &Policy, cause: resilience::Error<Fault<R>>) -> Self {
        if let Rejected(why) = cause
            && let Some(context) = Context::current()
        {
            context.note_refusal(policy.name(), why);
        }
        Self { upstream: policy.name().into(), cause }
    }

    /// The failure of a call that ran inside a second, outer `policy`.
    pub fn from_outer(policy: &Policy, error: resilience::Error<Self>) -> Self {
        match error {
            Failed(inner) => inner,
            Rejected(why) => Self::new(policy, Rejected(why)),
            TimedOut => Self::new(policy, TimedOut),
            DeadlineExceeded => Self::new(policy, DeadlineExceeded),
        }
    }

    /// How the last attempt ended, or why there was none.
    pub fn cause(&self) -> &resilience::Error<Fault<R>> {
        &self.cause
    }

    /// The upstream's response, if it was its status that failed the call.
    pub fn reply(&self) -> Option<&R> {
        match &self.cause {
            Failed(Fault::Status(reply)) => Some(reply),
            _ => None,
        }
    }

    /// The status for our own client: 502, 503 or 504.
    pub fn status(&self) -> u16 {
        match &self.cause {
            TimedOut | DeadlineExceeded | Failed(Fault::TimedOut) => 504,
            Rejected(_) | Failed(Fault::Exhausted(_)) => 503,
            Failed(_) if self.retry_after().is_some() => 503,
            Failed(_) => 502,
        }
    }

    /// Whose fault it is, to tell our own client.
    pub fn blame(&self) -> Blame {
        match self.cause {
            Rejected(resilience::Rejected::Overloaded) | Failed(Fault::Exhausted(_)) => {
                Blame::Overload
            }
            DeadlineExceeded => Blame::Caller,
            _ => Blame::Upstream,
        }
    }

    /// When it is worth coming back, where that is known.
    pub fn retry_after(&self) -> Option<Duration> {
        match &self.cause {
            Rejected(why) => why.retry_after(),
            _ => self.reply()?.retry_after(),
        }
    }
}

impl<R: ErrorResponse + fmt::Debug> Error<R> {
    /// The message followed by what caused it. It may hold an address, so it is for the log.
    pub fn with_causes(&self) -> String {
        with_causes(self)
    }
}

/// An error's message followed by those of its causes.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

impl<R: fmt::Display> fmt::Display for Error<R> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let upstream = &self.upstream;
        match &self.cause {
            Rejected(why) => write!(out, "{upstream} was not called: {why}"),
            TimedOut => write!(out, "{upstream} {}", Fault::<R>::TimedOut),
            DeadlineExceeded => {
                write!(out, "the time for this request ran out while waiting for {upstream}")
            }
            Failed(fault) => write!(out, "{upstream} {fault}"),
        }
    }
}

impl<R: fmt::Display + fmt::Debug> std::error::Error for Error<R> {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match &self.cause {
            Failed(fault) => fault.source(),
            _ => None,
        }
    }
}

impl<R: Classify> Classify for Error<R> {
    fn classify(&self) -> Failure {
        self.cause.classify()
    }
}
