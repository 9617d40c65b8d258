//! What hyper calls for each request.

use std::cell::Cell;
use std::convert::Infallible;
use std::error::Error as _;
use std::fmt::Display;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use http::header::{self, HeaderValue};
use http::{Method, Request, StatusCode, Version};
use hyper::body::{Body as _, Incoming};
use transport::{Reservation, STREAM_WINDOW};

use super::body::RecordedBody;
use super::worker_state::WorkerState;
use crate::actions::Tunnel;
use crate::message::body::frame_at_hand;
use crate::message::{ClientConnection, Error, Response, grpc};
use crate::routing::ListenerConfig;
use crate::telemetry::Record;
use crate::upstream::DEFAULT_IDLE;

/// The state of one HTTP/2 request, besides its headers and its body.
const STREAM_BYTES: usize = 8 << 10;

#[derive(Clone)]
pub(super) struct Service(Rc<Shared>);

struct Shared {
    worker: Rc<WorkerState>,
    client: Rc<ClientConnection>,
    listener: Arc<ListenerConfig>,
    tunnel: Cell<Option<(Tunnel, Box<Record>)>>,
}

impl Service {
    pub(super) fn new(
        worker: Rc<WorkerState>,
        client: Rc<ClientConnection>,
        listener: Arc<ListenerConfig>,
    ) -> Self {
        Self(Rc::new(Shared { worker, client, listener, tunnel: None.into() }))
    }

    pub(super) fn worker(&self) -> &WorkerState {
        &self.0.worker
    }

    pub(super) fn client(&self) -> &ClientConnection {
        &self.0.client
    }

    /// The tunnel that the last response began, if it began one.
    pub(super) fn take_tunnel(&self) -> Option<(Tunnel, Box<Record>)> {
        self.0.tunnel.take()
    }

    pub(super) fn unreadable(&self, status: Option<u16>, cause: impl Display) {
        let handler = &self.0.worker.handler;
        handler.recorder.unreadable(
            self.0.client.address,
            status,
            cause,
            handler.snapshot().access_log,
        );
    }

    /// A client that merely leaves is no fault, but one that breaks the protocol is recorded.
    pub(super) fn http2_failed(&self, error: &hyper::Error) {
        let cause = error.source().and_then(|cause| cause.downcast_ref::<h2::Error>());
        if let Some(cause) =
            cause.filter(|cause| cause.is_library() && cause.reason() != Some(h2::Reason::NO_ERROR))
        {
            self.unreadable(None, format_args!("HTTP/2: {cause}"));
        }
    }
}

impl hyper::service::Service<Request<Incoming>> for Service {
    type Response = http::Response<RecordedBody>;
    type Error = Infallible;
    type Future = LocalBoxFuture<'static, Result<Self::Response, Infallible>>;

    fn call(&self, request: Request<Incoming>) -> Self::Future {
        self.0.client.requests.update(|count| count + 1);
        // An HTTP/2 request waits for its task's turn, and its connection is not idle meanwhile.
        let busy = self.0.client.hold();
        let shared = self.0.clone();
        async move {
            let (head, body) = request.into_parts();
            let mut body = (!body.is_end_stream()).then_some(body);
            let stream = (head.version == Version::HTTP_2)
                .then(|| shared.reserve_stream(&head.headers, body.is_some()));
            let handler = &shared.worker.handler;
            let (response, record) = match &stream {
                Some(None) => handler.refuse(head, shared.client.clone(), Error::out_of_memory()),
                _ => handler.handle(head, &mut body, shared.client.clone(), &shared.listener).await,
            };
            drop(busy);
            Ok(shared.finish(response, record, body, stream.flatten()))
        }
        .boxed_local()
    }
}

impl Shared {
    /// An HTTP/1.1 request is paid for with its connection, but HTTP/2 can carry hundreds on one.
    fn reserve_stream(&self, headers: &http::HeaderMap, has_body: bool) -> Option<Reservation> {
        let head: usize =
            headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum();
        self.worker
            .memory
            .total
            .reserve(STREAM_BYTES + 2 * head + if has_body { STREAM_WINDOW as usize } else { 0 })
    }

    /// Fits the response to the client's request and protocol.
    fn finish(
        &self,
        mut response: Response,
        mut record: Box<Record>,
        unread: Option<Incoming>,
        stream: Option<Reservation>,
    ) -> http::Response<RecordedBody> {
        let (request, status) = (&record.request, response.status());
        let is_http2 = request.head.version == Version::HTTP_2;
        let tunnel = (status == StatusCode::SWITCHING_PROTOCOLS)
            .then(|| response.extensions_mut().remove::<Tunnel>())
            .flatten();
        (*response.version_mut(), *response.extensions_mut()) = Default::default();
        if request.head.method == Method::HEAD || matches!(status.as_u16(), 204 | 205 | 304) {
            drop_body(&mut response);
        }
        if !is_http2 && tunnel.is_none() {
            // Asking for a body that is waiting for `100 Continue` would invite it.
            let is_left = |mut body: Incoming| {
                request.head.headers.contains_key(header::EXPECT) || !has_arrived(&mut body)
            };
            if self.worker.is_draining()
                || request.notes.has_unread_body.get()
                || unread.is_some_and(is_left)
            {
                response
                    .headers_mut()
                    .insert(header::CONNECTION, HeaderValue::from_static("close"));
            }
        }
        let body = std::mem::take(response.body_mut());
        let announces_trailers = !is_http2
            && body.whole().is_none()
            && prepare_for_trailers(response.headers_mut(), request.is_grpc);
        let idle = request.notes.idle_timeout.get().unwrap_or(DEFAULT_IDLE);
        self.client.stall_limit.update(|earlier| if is_http2 { earlier.max(idle) } else { idle });
        record.grpc_status = request.is_grpc.then(|| grpc::status(response.headers())).flatten();
        record.status = Some(status.as_u16());
        if let Some(tunnel) = tunnel {
            self.tunnel.set(Some((tunnel, record)));
            return response.map(|_| RecordedBody::default());
        }
        response.map(|_| RecordedBody::new(body, record, announces_trailers, stream))
    }
}

/// Reads and drops as much of a body as is there. True if that was all of it.
fn has_arrived(body: &mut Incoming) -> bool {
    loop {
        match frame_at_hand(body) {
            Poll::Ready(Some(Ok(_))) if !body.is_end_stream() => {}
            Poll::Ready(Some(Ok(_)) | None) => return true,
            Poll::Ready(Some(Err(_))) | Poll::Pending => return false,
        }
    }
}

/// The response to a HEAD keeps the length that its body would have had.
fn drop_body(response: &mut Response) {
    let length =
        std::mem::take(response.body_mut()).size_hint().exact().filter(|length| *length > 0);
    match (response.status().as_u16(), length) {
        (204 | 205, _) => drop(response.headers_mut().remove(header::CONTENT_LENGTH)),
        (_, Some(length)) => {
            drop(response.headers_mut().insert(header::CONTENT_LENGTH, length.into()))
        }
        _ => {}
    }
}

/// HTTP/1.1 carries only the trailers that `Trailer` has announced, and only after chunks.
/// Gives whether there may be any.
fn prepare_for_trailers(headers: &mut http::HeaderMap, is_grpc: bool) -> bool {
    if is_grpc {
        headers.append(
            header::TRAILER,
            HeaderValue::from_static("grpc-status, grpc-message, grpc-status-details-bin"),
        );
    }
    headers.contains_key(header::TRAILER) && (headers.remove(header::CONTENT_LENGTH), true).1
}
