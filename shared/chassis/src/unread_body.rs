use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use actix_web::HttpResponse;
use actix_web::body::{BodySize, BoxBody, MessageBody};
use actix_web::dev::Payload;
use actix_web::http::header::{HeaderMap, TRANSFER_ENCODING};
use actix_web::web::Bytes;
use futures_util::{StreamExt, stream};

/// Makes actix close the connection of a chunked request that is answered before its body ends.
///
/// If such a body is dropped, actix reads it to its end with no limit on size or time. This
/// holds the body until the answer has been written, which is when actix decides.
pub(crate) struct UnreadBodyGuard {
    _held: Rc<RefCell<Payload>>,
}

impl UnreadBodyGuard {
    /// `payload` reads as before. `None` for a request that is not chunked.
    pub(crate) fn hold(headers: &HeaderMap, payload: &mut Payload) -> Option<Self> {
        headers.get(TRANSFER_ENCODING)?;
        let _held = Rc::new(RefCell::new(payload.take()));
        let shared = _held.clone();
        let chunks = stream::poll_fn(move |task| shared.borrow_mut().poll_next_unpin(task));
        *payload = Payload::Stream { payload: Box::pin(chunks) };
        Some(Self { _held })
    }

    /// Ties the guard to `response`.
    pub(crate) fn attach(self, response: HttpResponse) -> HttpResponse {
        response.map_body(|_, body| Guarded { body, _guard: self }.boxed())
    }
}

struct Guarded {
    body: BoxBody,
    _guard: UnreadBodyGuard,
}

impl MessageBody for Guarded {
    type Error = <BoxBody as MessageBody>::Error;

    fn size(&self) -> BodySize {
        self.body.size()
    }

    fn poll_next(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
    ) -> Poll<Option<Result<Bytes, Self::Error>>> {
        Pin::new(&mut self.body).poll_next(task)
    }
}
