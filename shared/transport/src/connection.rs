//! One open connection, which carries a request at a time on HTTP/1.1 and many on HTTP/2.

use std::cell::Cell;
use std::error::Error as _;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use http::header::{HOST, HeaderValue, PROXY_AUTHORIZATION};
use http::uri::{Authority, Scheme};
use http::{Request, Response, Uri};
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::TokioIo;
use upstream::{Endpoint, Fault};

use crate::MOST_STREAMS;
use crate::executor::LocalExecutor;
use crate::meter::Meter;
use crate::request_body::RequestBody;
use crate::socket::Socket;

/// RFC 9113 advises servers to allow at least this many.
const USUAL_STREAMS: usize = 100;

/// How long it took to open a connection.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timing {
    /// Until TCP was connected.
    pub connect: Duration,
    /// The TLS handshake, or zero.
    pub tls: Duration,
}

/// An open connection. Dropping it closes it, once its response has been read or dropped.
pub struct Connection {
    sender: Sender,
    /// Each handle to an HTTP/2 connection has a clone, so the clones count its streams.
    shared: Rc<Shared>,
}

enum Sender {
    Http1(http1::SendRequest<RequestBody>),
    /// With the number of streams that the server allows.
    Http2(http2::SendRequest<RequestBody>, Rc<Cell<usize>>),
}

struct Shared {
    endpoint: Endpoint,
    meter: Arc<Meter>,
    timing: Timing,
}

impl Connection {
    fn new(endpoint: &Endpoint, sender: Sender, meter: Arc<Meter>, timing: Timing) -> Self {
        let shared = Shared { endpoint: endpoint.clone(), meter, timing };
        Self { sender, shared: Rc::new(shared) }
    }

    pub(crate) fn http1(
        endpoint: &Endpoint,
        sender: http1::SendRequest<RequestBody>,
        connection: http1::Connection<TokioIo<Socket>, RequestBody>,
        meter: Arc<Meter>,
        timing: Timing,
    ) -> Self {
        // Whoever waits for a response or its body is told of an error, so the task drops it.
        tokio::task::spawn_local(connection.with_upgrades());
        Self::new(endpoint, Sender::Http1(sender), meter, timing)
    }

    pub(crate) fn http2(
        endpoint: &Endpoint,
        sender: http2::SendRequest<RequestBody>,
        mut connection: http2::Connection<TokioIo<Socket>, RequestBody, LocalExecutor>,
        meter: Arc<Meter>,
        timing: Timing,
    ) -> Self {
        let allowed = |connection: &http2::Connection<_, _, _>| {
            match connection.current_max_send_streams() {
                // The server has not said yet, and h2 holds every stream back until it does.
                0 => USUAL_STREAMS,
                allowed => allowed.min(MOST_STREAMS as usize),
            }
        };
        let most_streams = Rc::new(Cell::new(allowed(&connection)));
        let published = most_streams.clone();
        tokio::task::spawn_local(poll_fn(move |task| {
            published.set(allowed(&connection));
            Pin::new(&mut connection).poll(task)
        }));
        Self::new(endpoint, Sender::Http2(sender, most_streams), meter, timing)
    }

    /// How long it took to open.
    pub fn timing(&self) -> Timing {
        self.shared.timing
    }

    /// Whether it speaks HTTP/2.
    pub fn is_http2(&self) -> bool {
        matches!(self.sender, Sender::Http2(..))
    }

    /// Whether it is known to take no more requests.
    pub fn is_closed(&self) -> bool {
        self.shared.meter.is_retired()
            || match &self.sender {
                Sender::Http1(sender) => sender.is_closed(),
                Sender::Http2(sender, _) => sender.is_closed(),
            }
    }

    /// Whether it can take a request without waiting for another to end.
    pub fn is_ready(&self) -> bool {
        !self.is_closed()
            && match &self.sender {
                Sender::Http1(sender) => sender.is_ready(),
                Sender::Http2(_, most_streams) => {
                    Rc::strong_count(&self.shared) <= most_streams.get()
                }
            }
    }

    /// Waits until an HTTP/1.1 connection has finished its last exchange. False if it has closed.
    pub async fn ready(&mut self) -> bool {
        match &mut self.sender {
            Sender::Http1(sender) => sender.ready().await.is_ok(),
            Sender::Http2(sender, _) => sender.ready().await.is_ok(),
        }
    }

    /// Another handle to an HTTP/2 connection, for one more request at a time.
    pub fn share(&self) -> Option<Self> {
        let Sender::Http2(sender, most_streams) = &self.sender else { return None };
        Some(Self {
            sender: Sender::Http2(sender.clone(), most_streams.clone()),
            shared: self.shared.clone(),
        })
    }

    pub(crate) fn endpoint_id(&self) -> u64 {
        self.shared.endpoint.id()
    }

    pub(crate) fn meter(&self) -> &Arc<Meter> {
        &self.shared.meter
    }

    /// Sends `request` once, and waits for the head of the final response. The fault is
    /// [`Fault::Unreachable`] if the server has certainly not processed it.
    pub async fn send(
        &mut self,
        mut request: Request<RequestBody>,
    ) -> Result<Response<Incoming>, Fault> {
        self.address(&mut request).map_err(|error| Fault::BadRequest(error.to_string()))?;
        let meter = &self.shared.meter;
        let result = match &mut self.sender {
            Sender::Http1(sender) => {
                request.body_mut().pace_by(meter);
                meter.expect_head(true);
                let result = sender.try_send_request(request).await;
                meter.expect_head(false);
                result
            }
            Sender::Http2(sender, _) => sender.try_send_request(request).await,
        };
        result.map_err(|mut failure| {
            let is_returned = failure.take_message().is_some();
            let error = failure.into_error();
            let http2 = error.source().and_then(|cause| cause.downcast_ref::<h2::Error>());
            // h2 gives a server's GOAWAY only to the streams that it will not process.
            let is_going_away = http2.is_some_and(|error| error.is_go_away() && error.is_remote());
            let is_refused = http2.and_then(h2::Error::reason) == Some(h2::Reason::REFUSED_STREAM);
            let never_left = is_returned || (self.is_http2() && error.is_canceled());
            if is_going_away || is_refused || never_left {
                self.shared.meter.retire();
                return Fault::connect_failed(io::Error::new(
                    io::ErrorKind::ConnectionRefused,
                    error,
                ));
            }
            fault_of(error)
        })
    }

    /// Names the server in the form that this connection needs.
    fn address(&self, request: &mut Request<RequestBody>) -> http::Result<()> {
        let endpoint = &self.shared.endpoint;
        if let http::header::Entry::Vacant(host) = request.headers_mut().entry(HOST) {
            host.insert(HeaderValue::from_maybe_shared(endpoint.host().clone())?);
        }
        let authority = match endpoint.relaying_proxy() {
            Some(proxy) => {
                if let Some(credentials) = proxy.authorization() {
                    request.headers_mut().insert(PROXY_AUTHORIZATION, credentials.parse()?);
                }
                Authority::from_maybe_shared(endpoint.host().clone())?
            }
            None if self.is_http2() => {
                let host = request.headers_mut().remove(HOST);
                Authority::try_from(host.as_ref().map_or(&[][..], HeaderValue::as_bytes))?
            }
            None => return Ok(()),
        };
        let mut parts = std::mem::take(request.uri_mut()).into_parts();
        parts.scheme = Some(if endpoint.url().is_https() { Scheme::HTTPS } else { Scheme::HTTP });
        parts.authority = Some(authority);
        *request.uri_mut() = Uri::from_parts(parts)?;
        Ok(())
    }
}

/// What one of hyper's errors means for a request that was sent, or for its response's body.
pub fn fault_of(error: hyper::Error) -> Fault {
    let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
    let kind = causes.find_map(|cause| match cause.downcast_ref::<h2::Error>() {
        Some(http2) => Some(http2.get_io().map_or(io::ErrorKind::ConnectionReset, io::Error::kind)),
        None => cause.downcast_ref::<io::Error>().map(io::Error::kind),
    });
    match kind {
        Some(io::ErrorKind::OutOfMemory) => {
            Fault::Oversized("no memory is left for its head".into())
        }
        _ if error.is_parse_too_large() => {
            Fault::Oversized("its head is over 1,024 headers or 128 KiB".into())
        }
        _ if error.is_parse() => Fault::unusable(format!("not valid HTTP ({error})")),
        _ if error.is_user() => Fault::BadRequest(upstream::with_causes(&error)),
        kind => {
            Fault::disconnected(io::Error::new(kind.unwrap_or(io::ErrorKind::UnexpectedEof), error))
        }
    }
}
