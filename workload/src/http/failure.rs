use std::io::ErrorKind;

use client::wire::WireError;

/// Why a request has no whole answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FailureKind {
    /// Nothing listens on the port.
    Refused,
    /// The name, the route or the TLS handshake failed.
    Connect,
    /// The connection was reset before an answer.
    Reset,
    /// The connection was closed before an answer.
    Closed,
    /// The time ran out.
    Timeout,
    /// The answer is not HTTP.
    BadReply,
    /// The connection ended before the body did.
    ShortBody,
    /// The load test ended first.
    CutOff,
    /// The request could not be written, so nothing was sent.
    BadRequest,
}

impl FailureKind {
    /// Its name in reports, and the start of a stored `error`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Refused => "refused",
            Self::Connect => "connect",
            Self::Reset => "reset",
            Self::Closed => "closed",
            Self::Timeout => "timeout",
            Self::BadReply => "badReply",
            Self::ShortBody => "shortBody",
            Self::CutOff => "cutOff",
            Self::BadRequest => "badRequest",
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{}: {detail}", kind.name())]
pub(crate) struct Failure {
    pub kind: FailureKind,
    pub detail: String,
}

impl From<WireError> for Failure {
    fn from(error: WireError) -> Self {
        let kind = match error {
            WireError::Connect(ErrorKind::ConnectionRefused) => FailureKind::Refused,
            WireError::Connect(ErrorKind::TimedOut) => FailureKind::Timeout,
            WireError::Connect(_) => FailureKind::Connect,
            WireError::BadTarget => FailureKind::BadRequest,
            WireError::Reset => FailureKind::Reset,
            WireError::Closed => FailureKind::Closed,
            WireError::BadReply => FailureKind::BadReply,
            WireError::CutShort => FailureKind::ShortBody,
        };
        Self { kind, detail: error.to_string() }
    }
}
