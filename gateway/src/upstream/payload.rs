//! How a client's body is passed on.

use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use chassis::SMALL_BODY;
use http::{HeaderMap, Version, header};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use transport::RequestBody;

use super::upload::{Held, Upload, UploadError};
use crate::message::body::frame_at_hand;
use crate::message::{Error, Memory, RequestContext};

/// The body of a request.
pub(crate) enum Payload {
    None,
    /// It is held whole, so it can be sent again.
    Whole(Bytes),
    /// It is passed on as it comes.
    Stream(Rc<Upload>),
}

impl Payload {
    /// A small body of known length is read whole, so that another replica can be given it. So is
    /// any small HTTP/2 body that has arrived already, as a unary gRPC call's usually has. Other
    /// bodies are streamed, and so are all while the memory budget is spent.
    pub(crate) async fn receive(
        request: &RequestContext,
        mut source: Incoming,
        limit: u64,
        idle: Duration,
        memory: &Memory,
    ) -> Result<Self, Error> {
        let declared = source.size_hint().exact();
        if declared.is_some_and(|length| length > limit) {
            request.notes.has_unread_body.set(true);
            return Err(UploadError::TooLarge(limit).into());
        }
        let small =
            declared.filter(|length| *length <= SMALL_BODY as u64).map(|length| length as usize);
        let reads_ahead =
            small.is_some() || (declared.is_none() && request.head.version == Version::HTTP_2);
        let (mut held, mut deadline) = (Held::new(memory), None);
        let fail =
            |error: UploadError| (request.notes.has_unread_body.set(true), Error::from(error)).1;
        while reads_ahead && held.bytes.len() <= SMALL_BODY && held.trailers.is_none() {
            let frame = match frame_at_hand(&mut source) {
                Poll::Ready(frame) => frame,
                Poll::Pending if small.is_some_and(|length| held.make_room(length)) => {
                    let deadline = *deadline.get_or_insert_with(|| request.deadline.within(idle));
                    let frame = Box::pin(deadline.run(source.frame())).await;
                    frame.map_err(|_| fail(UploadError::Stalled))?
                }
                Poll::Pending => break,
            };
            let Some(frame) = frame.transpose().map_err(|_| fail(UploadError::Broken))? else {
                return Ok(Self::Whole(held.take()));
            };
            let data = match frame.into_data() {
                Ok(data) => data,
                Err(trailers) => {
                    held.trailers = trailers.into_trailers().ok();
                    break;
                }
            };
            request.notes.request_bytes.update(|bytes| bytes + data.len() as u64);
            if request.notes.request_bytes.get() > limit {
                return Err(fail(UploadError::TooLarge(limit)));
            }
            if held.bytes.is_empty() && source.is_end_stream() {
                return Ok(Self::Whole(data));
            }
            if !held.push(&data) {
                break;
            }
        }
        Ok(Self::Stream(Upload::new(request, source, held, declared, limit, idle)))
    }

    /// For a request that has no body, or says that its body is empty.
    pub(crate) fn without_body(request: &RequestContext) -> Self {
        // An HTTP/1.1 server may insist on a length where the method usually has a body.
        let has_length = request.head.headers.contains_key(header::CONTENT_LENGTH)
            || (request.head.version == Version::HTTP_2
                && matches!(request.head.method.as_str(), "POST" | "PUT" | "PATCH"));
        if has_length { Self::Whole(Bytes::new()) } else { Self::None }
    }

    /// Whether it is known to have no bytes.
    pub(crate) fn is_empty(&self) -> bool {
        match self {
            Self::None => true,
            Self::Whole(body) => body.is_empty(),
            Self::Stream(_) => false,
        }
    }

    /// `None` for a stream.
    pub(crate) fn try_clone(&self) -> Option<Self> {
        match self {
            Self::None => Some(Self::None),
            Self::Whole(body) => Some(Self::Whole(body.clone())),
            Self::Stream(_) => None,
        }
    }

    pub(super) fn upload(&self) -> Option<&Rc<Upload>> {
        match self {
            Self::Stream(upload) => Some(upload),
            _ => None,
        }
    }

    /// The body for one attempt, with its framing put into `headers`. It is `None` if part of a
    /// stream has been sent and was not kept. With `keep`, the start of a stream is kept.
    pub(super) fn for_attempt(&self, headers: &mut HeaderMap, keep: bool) -> Option<RequestBody> {
        let (length, body) = match self {
            Self::None => return Some(RequestBody::default()),
            Self::Whole(body) => (Some(body.len() as u64), body.clone().into()),
            Self::Stream(upload) => {
                // HTTP/1.1 can carry trailers only after chunks.
                let length = upload.length.filter(|_| !headers.contains_key(header::TRAILER));
                (length, RequestBody::streaming(upload.reader(keep)?))
            }
        };
        match length {
            Some(length) => headers.insert(header::CONTENT_LENGTH, length.into()),
            None => {
                headers.insert(header::TRANSFER_ENCODING, http::HeaderValue::from_static("chunked"))
            }
        };
        Some(body)
    }
}
