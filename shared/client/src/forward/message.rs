use std::cell::Cell;
use std::time::Duration;

use actix_http::header::HeaderValue;
use actix_http::{Method, Payload, ResponseHead};
use bytes::Bytes;
use resilience::Deadline;

use super::upload::Upload;
use super::{Download, UploadError};
use crate::wire::Head;
use crate::{Context, Error};

/// A request to pass on.
pub struct Outgoing<'a> {
    /// Decides whether it may be repeated.
    pub method: &'a Method,
    /// Path and query, escaped. It goes under the server's own path.
    pub target: &'a str,
    /// The server's own, unless set.
    pub host: Option<&'a HeaderValue>,
    /// Writes the fields, but for `Host`, the framing, and those of the context.
    pub fields: &'a dyn Fn(&mut Head<'_>),
    /// The body.
    pub content: Content,
    /// Requests with one scope share a breaker on each replica, for statuses and timeouts.
    pub scope: &'a str,
    /// The request in hand.
    pub context: &'a Context,
    /// When to stop waiting for the head. Breakers ignore that.
    pub deadline: Deadline,
    /// How long a body may stand still.
    pub idle: Duration,
    /// Given the head of the answer, how much of its body to read within the attempt, where a
    /// broken one can still be fetched from another replica.
    pub read_ahead: &'a dyn Fn(&ResponseHead) -> usize,
}

/// The body of a request.
pub enum Content {
    /// There is none.
    None,
    /// Held whole, so that it can be sent again.
    Whole(Bytes),
    /// Passed on as it comes, and so sent at most once.
    Stream {
        /// Taken by the first attempt that connects.
        source: Cell<Option<Payload>>,
        /// Without one, it is sent in chunks.
        length: Option<u64>,
        /// The most bytes to pass on.
        limit: u64,
    },
}

/// An upstream's answer, of any status.
pub struct Incoming {
    /// As received.
    pub head: ResponseHead,
    /// To be read or dropped.
    pub body: Download,
}

/// Why there is no answer to pass back.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ForwardError {
    /// The upstream gave none.
    #[error(transparent)]
    Upstream(Error),
    /// The caller's body failed.
    #[error(transparent)]
    Upload(UploadError),
}

impl Outgoing<'_> {
    pub(super) fn is_repeatable(&self) -> bool {
        self.method.is_idempotent() && !matches!(self.content, Content::Stream { .. })
    }
}

impl Content {
    /// Whether it is known to have no bytes.
    pub fn is_empty(&self) -> bool {
        match self {
            Self::None => true,
            Self::Whole(body) => body.is_empty(),
            Self::Stream { .. } => false,
        }
    }

    /// Ends the head. A stream becomes an upload, which is pumped while the answer is awaited.
    pub(super) fn follow(&self, head: Head<'_>) -> Option<Box<Upload>> {
        match self {
            Self::None => head.end(None),
            Self::Whole(body) => head.end(Some(body)),
            Self::Stream { source, length, limit } => {
                head.end_for_stream(*length);
                return Some(Box::new(Upload::new(source.take()?, *length, *limit)));
            }
        }
        None
    }
}
