use std::io::ErrorKind;

use upstream::Fault;

/// Why a request has no whole response.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FailureKind {
    /// Nothing listens on the port.
    Refused,
    /// The name, the route or the TLS handshake failed.
    Connect,
    /// The connection was reset before a response.
    Reset,
    /// The connection was closed before a response.
    Closed,
    /// The time ran out.
    Timeout,
    /// The response is not HTTP.
    BadReply,
    /// The connection ended before the body did.
    ShortBody,
    /// The load test ended first.
    CutOff,
    /// The request could not be written, so nothing was sent.
    BadRequest,
    /// The body is over the limit for keeping it.
    TooLarge,
    /// The body is not in the content coding or the charset that its headers name.
    Undecodable,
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
            Self::TooLarge => "tooLarge",
            Self::Undecodable => "undecodable",
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{}: {detail}", kind.name())]
pub(crate) struct Failure {
    pub kind: FailureKind,
    pub detail: String,
}

impl Failure {
    pub(crate) fn new(kind: FailureKind, detail: impl ToString) -> Self {
        Self { kind, detail: detail.to_string() }
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Unreachable(cause) | Fault::Exhausted(cause) => {
                let kind = match cause.kind() {
                    ErrorKind::ConnectionRefused => FailureKind::Refused,
                    ErrorKind::TimedOut => FailureKind::Timeout,
                    _ => FailureKind::Connect,
                };
                Self::new(kind, format!("could not connect: {}", upstream::with_causes(&*cause)))
            }
            Fault::Disconnected(cause) => match cause.kind() {
                ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => {
                    Self::new(FailureKind::Reset, "the connection was reset")
                }
                _ => Self::new(FailureKind::Closed, upstream::with_causes(&*cause)),
            },
            Fault::TimedOut => Self::new(FailureKind::Timeout, "no response in time"),
            Fault::Unusable(why) | Fault::Oversized(why) => Self::new(FailureKind::BadReply, why),
            Fault::BadRequest(why) => Self::new(FailureKind::BadRequest, why),
            Fault::Status(never) => match *never {},
        }
    }
}
