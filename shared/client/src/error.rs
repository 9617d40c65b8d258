//! What counts as a failure. No message here holds an address, so each is fit for a client.
//! An error's source may hold one, and is for the log.

use std::fmt;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use actix_http::StatusCode;
use actix_http::header::HeaderMap;
use resilience::{Classify, Failure, Policy, Rejected};

use crate::{Blame, Context, Reply, retry_after};
use ::upstream::tunnel::TunnelRefused;

/// Why one attempt failed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Fault {
    /// Nothing was sent.
    #[error("could not be reached ({})", summary(.0))]
    Unreachable(#[source] Arc<io::Error>),
    /// The request may have arrived.
    #[error("closed the connection before it had answered")]
    Disconnected,
    /// The answer is not HTTP, or not what this call expects.
    #[error("gave an unusable answer: {0}")]
    Unusable(String),
    /// The answer has a status that this call does not take.
    #[error("answered {}", .0.status)]
    Status(Box<Reply>),
    /// The request could not be built from what the caller gave.
    #[error("could not be asked: {0}")]
    BadRequest(String),
}

/// Why a connection failed, without the host names that a certificate error quotes.
fn summary(error: &io::Error) -> String {
    let Some(inner) = error.get_ref() else { return error.kind().to_string() };
    match inner.downcast_ref() {
        Some(rustls::Error::InvalidCertificate(_)) => "its certificate is not trusted".into(),
        Some(_) => "the TLS handshake failed".into(),
        None if inner.is::<TunnelRefused>() => "the proxy refused it".into(),
        None => error.kind().to_string(),
    }
}

impl Fault {
    /// For a connection that could not be made.
    pub fn unreachable(cause: impl Into<io::Error>) -> Self {
        Self::Unreachable(Arc::new(cause.into()))
    }

    /// For an answer that arrived whole but makes no sense.
    pub fn unusable(why: impl ToString) -> Self {
        Self::Unusable(why.to_string())
    }

    /// What an answer with this status means, for a call that does not take it.
    pub fn classify_status(status: StatusCode, headers: &HeaderMap) -> Failure {
        match status.as_u16() {
            429 => Failure::Throttled(retry_after(headers).unwrap_or_default()),
            400..=499 => Failure::Neutral,
            _ if Blame::of(status, headers).is_some() => Failure::Neutral,
            500.. => retry_after(headers).map_or(Failure::Transient, Failure::Unavailable),
            _ => Failure::Permanent,
        }
    }

    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Unreachable(_) => "unreachable",
            Self::Disconnected => "disconnected",
            Self::Unusable(_) => "unusable_answer",
            Self::Status(_) => "status",
            Self::BadRequest(_) => "bad_request",
        }
    }
}

impl Classify for Fault {
    fn classify(&self) -> Failure {
        match self {
            Self::Unreachable(_) => Failure::Unsent,
            Self::Disconnected | Self::Unusable(_) => Failure::Transient,
            Self::Status(reply) => Self::classify_status(reply.status, &reply.headers),
            Self::BadRequest(_) => Failure::Neutral,
        }
    }
}

/// Why a call, with all its attempts, gave no value.
#[derive(Clone, Debug)]
pub struct Error {
    upstream: Box<str>,
    cause: resilience::Error<Fault>,
}

impl Error {
    /// A failure of the upstream that `policy` is named for. A refusal has had no attempt to show
    /// it in the trace, so it is shown here.
    pub fn new(policy: &Policy, cause: resilience::Error<Fault>) -> Self {
        if let resilience::Error::Rejected(why) = cause
            && let Some(context) = Context::current()
        {
            context.note_refusal(policy.name(), why);
        }
        Self { upstream: policy.name().into(), cause }
    }

    /// The failure of a call that ran inside a second, outer `policy`.
    pub fn from_outer(policy: &Policy, error: resilience::Error<Self>) -> Self {
        use resilience::Error::{DeadlineExceeded, Failed, Rejected, TimedOut};
        match error {
            Failed(inner) => inner,
            Rejected(why) => Self::new(policy, Rejected(why)),
            TimedOut => Self::new(policy, TimedOut),
            DeadlineExceeded => Self::new(policy, DeadlineExceeded),
        }
    }

    /// How the last attempt ended, or why there was none.
    pub fn cause(&self) -> &resilience::Error<Fault> {
        &self.cause
    }

    /// The message followed by what caused it. It may hold an address, so it is for the log.
    pub fn with_causes(&self) -> String {
        let first: &dyn std::error::Error = self;
        let chain = std::iter::successors(Some(first), |error| error.source());
        chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
    }

    /// Whether an operator should hear of it. A refusal of our own, a client's short deadline and
    /// an ordinary 4xx say nothing about the upstream, but refused credentials do.
    pub(crate) fn deserves_a_warning(&self) -> bool {
        match &self.cause {
            resilience::Error::Rejected(_) | resilience::Error::DeadlineExceeded => false,
            resilience::Error::TimedOut => true,
            resilience::Error::Failed(fault) => {
                self.reply().is_some_and(|reply| matches!(reply.status.as_u16(), 401 | 403 | 407))
                    || fault.classify() != Failure::Neutral
            }
        }
    }

    /// The upstream's answer, if it was its status that failed the call.
    pub fn reply(&self) -> Option<&Reply> {
        match &self.cause {
            resilience::Error::Failed(Fault::Status(reply)) => Some(reply),
            _ => None,
        }
    }

    /// The status for our own caller: 502, 503 or 504.
    pub fn status(&self) -> StatusCode {
        match &self.cause {
            resilience::Error::Rejected(_) => StatusCode::SERVICE_UNAVAILABLE,
            resilience::Error::Failed(_) if self.retry_after().is_some() => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            resilience::Error::Failed(_) => StatusCode::BAD_GATEWAY,
            _ => StatusCode::GATEWAY_TIMEOUT,
        }
    }

    /// Whose fault it is, to tell our own caller.
    pub fn blame(&self) -> Blame {
        match self.cause {
            resilience::Error::Rejected(Rejected::Overloaded) => Blame::Overload,
            resilience::Error::DeadlineExceeded => Blame::Caller,
            _ => Blame::Upstream,
        }
    }

    /// When it is worth coming back, where that is known.
    pub fn retry_after(&self) -> Option<Duration> {
        match &self.cause {
            resilience::Error::Rejected(why) => why.retry_after(),
            _ => retry_after(&self.reply()?.headers),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let upstream = &self.upstream;
        match &self.cause {
            resilience::Error::Rejected(why) => write!(out, "{upstream} was not called: {why}"),
            resilience::Error::TimedOut => write!(out, "{upstream} did not answer in time"),
            resilience::Error::DeadlineExceeded => {
                write!(out, "the time for this request ran out while waiting for {upstream}")
            }
            resilience::Error::Failed(fault) => write!(out, "{upstream} {fault}"),
        }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match &self.cause {
            resilience::Error::Failed(fault) => fault.source(),
            _ => None,
        }
    }
}

impl Classify for Error {
    fn classify(&self) -> Failure {
        self.cause.classify()
    }
}
