//! Why one attempt failed. No message here holds an address, so each is fit for a client. An
//! error's source may hold one, and is for the log.

use std::convert::Infallible;
use std::fmt::Display;
use std::io;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use resilience::{Classify, Failure};

use crate::Blame;
use crate::tunnel::TunnelRefused;

/// Why one attempt failed. `R` is a response that the caller does not accept.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Fault<R = Infallible> {
    /// Nothing was sent, because of the server or the network.
    #[error("could not be reached ({})", summary(.0))]
    Unreachable(#[source] Arc<io::Error>),
    /// Nothing was sent, because this process has run out of descriptors, ports or memory.
    #[error("was not called, because this process has run out of connections or memory")]
    Exhausted(#[source] Arc<io::Error>),
    /// The connection ended early, and the request may have arrived.
    #[error("closed the connection before it had answered")]
    Disconnected(#[source] Arc<io::Error>),
    /// The attempt ran into a time limit of its own.
    #[error("did not answer in time")]
    TimedOut,
    /// The response is not HTTP, or not what the call expects.
    #[error("gave an unusable answer: {0}")]
    Unusable(String),
    /// The response is past one of our own limits.
    #[error("gave a response that is too large: {0}")]
    Oversized(String),
    /// The response has a status that the call does not accept.
    #[error("answered {0}")]
    Status(Box<R>),
    /// The request could not be built or finished, which is not the server's doing.
    #[error("could not be asked: {0}")]
    BadRequest(String),
}

/// A response that failed its attempt. It displays as its status.
pub trait ErrorResponse: Classify + Display {
    /// Whether the server says that it failed, and that the fault is its own or its load.
    fn is_server_fault(&self) -> bool;

    /// The wait that the server asks for.
    fn retry_after(&self) -> Option<Duration>;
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

impl<R> Fault<R> {
    /// For a connection that could not be made, whether the cause is the server's or our own.
    pub fn connect_failed(cause: impl Into<io::Error>) -> Self {
        let cause = Arc::new(cause.into());
        let is_ours =
            matches!(cause.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOBUFS))
                || matches!(
                    cause.kind(),
                    io::ErrorKind::OutOfMemory | io::ErrorKind::AddrNotAvailable
                );
        if is_ours { Self::Exhausted(cause) } else { Self::Unreachable(cause) }
    }

    /// For a connection that ended early.
    pub fn disconnected(cause: impl Into<io::Error>) -> Self {
        Self::Disconnected(Arc::new(cause.into()))
    }

    /// For a response that arrived whole but makes no sense.
    pub fn unusable(why: impl ToString) -> Self {
        Self::Unusable(why.to_string())
    }

    /// Whether the server has certainly not seen the request.
    pub fn is_unsent(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::Exhausted(_))
    }

    /// One word for traces and logs.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Unreachable(_) => "unreachable",
            Self::Exhausted(_) => "out_of_resources",
            Self::Disconnected(_) => "disconnected",
            Self::TimedOut => "timeout",
            Self::Unusable(_) => "unusable_answer",
            Self::Oversized(_) => "oversized_response",
            Self::Status(_) => "status",
            Self::BadRequest(_) => "bad_request",
        }
    }
}

impl Fault {
    /// The same fault, for a call that can also fail by a status.
    pub fn widen<R>(self) -> Fault<R> {
        match self {
            Self::Unreachable(cause) => Fault::Unreachable(cause),
            Self::Exhausted(cause) => Fault::Exhausted(cause),
            Self::Disconnected(cause) => Fault::Disconnected(cause),
            Self::TimedOut => Fault::TimedOut,
            Self::Unusable(why) => Fault::Unusable(why),
            Self::Oversized(why) => Fault::Oversized(why),
            Self::Status(never) => match *never {},
            Self::BadRequest(why) => Fault::BadRequest(why),
        }
    }
}

impl<R: Classify> Classify for Fault<R> {
    fn classify(&self) -> Failure {
        match self {
            Self::Unreachable(_) => Failure::Unsent,
            // Another replica may have an open connection to spare.
            Self::Exhausted(_) => Failure::Throttled(Duration::ZERO),
            Self::Disconnected(_) | Self::TimedOut | Self::Unusable(_) => Failure::Transient,
            Self::Status(response) => response.classify(),
            Self::Oversized(_) | Self::BadRequest(_) => Failure::Neutral,
        }
    }
}

/// What a status means for retries and breakers, in a call that does not accept it.
pub fn classify_status(status: u16, blame: Option<Blame>, wait: Option<Duration>) -> Failure {
    match status {
        429 => Failure::Throttled(wait.unwrap_or_default()),
        400..=499 => Failure::Neutral,
        _ if blame.is_some() => Failure::Neutral,
        500.. => wait.map_or(Failure::Transient, Failure::Unavailable),
        _ => Failure::Permanent,
    }
}

/// The wait that a `Retry-After` header asks for, given in seconds or as a date.
pub fn parse_retry_after(value: &[u8]) -> Option<Duration> {
    let value = str::from_utf8(value).ok()?;
    match value.parse::<u32>() {
        Ok(seconds) => Some(Duration::from_secs(seconds.into())),
        Err(_) => httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok(),
    }
}
