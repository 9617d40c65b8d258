//! One exchange over awc, steering clear of its surprises.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;
use std::thread::LocalKey;
use std::time::Duration;

use actix_http::body::{self, EitherBody};
use actix_http::error::ParseError;
use actix_http::header::{self, HeaderMap, HeaderValue};
use actix_http::{Method, Payload, RequestHead, RequestHeadType, ResponseHead, Uri};
use actix_service::{Service, fn_service};
use actix_tls::connect::{self, ConnectInfo, Connection};
use awc::error::{ConnectError, SendRequestError};
use bytes::{Bytes, BytesMut};
use futures_util::StreamExt;
use futures_util::future::LocalBoxFuture;

use upstream::pool::{IDLE, Pool, Pooled};
use upstream::{BaseUrl, CONNECT_TIMEOUT, Choice, Endpoint, Proxy, join_burst, tunnel};

use crate::{Fault, Reply};

pub(crate) struct Request<'a> {
    pub(crate) method: &'a Method,
    /// The server that the request is for.
    pub(crate) origin: &'a BaseUrl,
    /// With a proxy, the chosen replica is one of the proxy's addresses.
    pub(crate) proxy: Option<&'a Proxy>,
    /// The path and the query, or the whole URL if a proxy is to relay the request.
    pub(crate) target: Uri,
    pub(crate) headers: &'a dyn Fn(&mut HeaderMap),
    pub(crate) body: Option<&'a Bytes>,
    pub(crate) choice: Choice<'a>,
    pub(crate) idempotent: bool,
    pub(crate) largest_reply: usize,
}

type Body = EitherBody<Bytes, body::None>;
type Sending = LocalBoxFuture<'static, Result<(ResponseHead, Payload), SendRequestError>>;

/// An awc connector that holds one connection. A shared one would mix replicas, queue without
/// bound, and use its connections in turn, so that those of a burst never went idle.
struct Channel {
    send: Box<dyn Fn(Rc<RequestHead>, Body) -> Sending>,
    /// Kept for its header map, which is dear to make.
    head: Rc<RequestHead>,
    /// The time allowed for connecting. It is taken by an exchange that connects, which awc
    /// does not otherwise tell.
    connect_timeout: Rc<Cell<Option<Duration>>>,
}

thread_local! {
    static CHANNELS: RefCell<Pool<Channel>> = RefCell::default();
}

impl Pooled for Channel {
    const POOL: &'static LocalKey<RefCell<Pool<Self>>> = &CHANNELS;
}

/// Boxed here, so that awc's code is compiled once and not again for each caller.
pub(crate) fn exchange(request: Request<'_>) -> LocalBoxFuture<'_, Result<Reply, Fault>> {
    Box::pin(send_and_read(request))
}

async fn send_and_read(request: Request<'_>) -> Result<Reply, Fault> {
    let endpoint = request.choice.replica.endpoint();
    join_burst().await;
    let (mut pooled, mut lost) = (Channel::unpark(endpoint, request.idempotent, |_| true), None);
    let (channel, mut head, payload) = loop {
        let mut channel = pooled.take().unwrap_or_else(|| Channel::to(&request));
        match channel.send(&request).await.map_err(fault) {
            Ok((head, payload)) => break (channel, head, payload),
            // The server closed an idle connection just as it was reused.
            Err(fault @ Fault::Disconnected(_))
                if request.idempotent && channel.connect_timeout.get().is_some() =>
            {
                lost = Some(fault)
            }
            // The request may have crashed the server, so it must not now count as unsent.
            Err(fault) if fault.is_unsent() => return Err(lost.unwrap_or(fault)),
            Err(fault) => return Err(fault),
        }
    };
    if head.status.is_informational() {
        // awc has taken this for the final answer, and the real one would reach the next caller.
        return Err(Fault::unusable(format!("an interim {}", head.status)));
    }
    let body = read(payload, request.largest_reply).await?;
    channel.park(endpoint.id(), IDLE);
    Ok(Reply { status: head.status, headers: std::mem::take(&mut head.headers), body })
}

async fn read(mut payload: Payload, limit: usize) -> Result<Bytes, Fault> {
    let mut whole = Bytes::new();
    while let Some(piece) = payload.next().await {
        let piece =
            piece.map_err(|error| Fault::disconnected(io::Error::other(error.to_string())))?;
        if whole.len() + piece.len() > limit {
            return Err(Fault::Oversized(format!("over {limit} bytes")));
        }
        // Most bodies come in one piece, which is not copied.
        whole = if whole.is_empty() {
            piece
        } else {
            let mut both = BytesMut::from(whole);
            both.extend_from_slice(&piece);
            both.freeze()
        };
    }
    Ok(whole)
}

impl Channel {
    fn to(request: &Request<'_>) -> Self {
        let endpoint = request.choice.replica.endpoint();
        let is_https = request.origin.url().scheme() == "https";
        let tunnel = request.proxy.filter(|_| is_https);
        let tunnel = tunnel.map(|proxy| (proxy.clone(), request.origin.clone()));
        let connect_timeout = Rc::<Cell<Option<Duration>>>::default();
        let (route, allowed) =
            (Rc::new((Endpoint::clone(endpoint), tunnel)), connect_timeout.clone());
        let tcp = fn_service(move |to: ConnectInfo<Uri>| {
            let (route, connect_timeout) = (route.clone(), allowed.take());
            async move {
                let (endpoint, tunnel) = &*route;
                let socket = endpoint.connect_tcp(connect_timeout.unwrap_or(CONNECT_TIMEOUT)).await;
                let mut socket = socket.map_err(connect::ConnectError::Io)?;
                if let Some((proxy, origin)) = tunnel {
                    let opened = tunnel::open(&mut socket, proxy, origin).await;
                    opened.map_err(connect::ConnectError::Io)?;
                }
                Ok(Connection::new(to.request().clone(), socket))
            }
        });
        let connector = awc::Connector::new()
            .connector(tcp)
            .rustls_0_23(endpoint.trust().client_config(&["http/1.1"]))
            // The connector keeps time itself, for each of a replica's two addresses.
            .timeout(CONNECT_TIMEOUT * 2)
            .finish();
        // awc hashes the name twice in each exchange, and needs it only for TLS.
        let uri = match is_https {
            true => request.origin.url().as_str().parse().expect("a base URL is a URI"),
            false => Uri::from_static("http://a"),
        };
        let send = move |head, body| -> Sending {
            let connecting = connector.call(awc::Connect { uri: uri.clone(), addr: None });
            Box::pin(async move {
                connecting.await?.send_request(RequestHeadType::Rc(head, None), body).await
            })
        };
        Self { send: Box::new(send), head: Rc::default(), connect_timeout }
    }

    fn send(&mut self, request: &Request<'_>) -> Sending {
        self.connect_timeout.set(Some(request.choice.connect_timeout));
        let head = Rc::make_mut(&mut self.head);
        head.headers.clear();
        (head.method, head.uri) = (request.method.clone(), request.target.clone());
        let host = request.choice.replica.endpoint().host().clone();
        head.headers.insert(
            header::HOST,
            HeaderValue::from_maybe_shared(host).expect("an authority is ASCII"),
        );
        head.headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        (request.headers)(&mut head.headers);
        let body = match request.body {
            Some(body) => Body::Left { body: body.clone() },
            None => Body::Right { body: body::None::new() },
        };
        (self.send)(self.head.clone(), body)
    }
}

fn fault(error: SendRequestError) -> Fault {
    match error {
        SendRequestError::Connect(ConnectError::Io(error)) => Fault::connect_failed(error),
        SendRequestError::Connect(ConnectError::Timeout) => {
            Fault::connect_failed(io::ErrorKind::TimedOut)
        }
        SendRequestError::Response(ParseError::Io(error)) => Fault::disconnected(error),
        SendRequestError::Response(ParseError::Incomplete) => {
            Fault::disconnected(io::ErrorKind::UnexpectedEof)
        }
        SendRequestError::Response(ParseError::TooLarge) => {
            Fault::Oversized("its head is over 96 headers or 128 KiB".into())
        }
        SendRequestError::Response(error) => Fault::unusable(error),
        // This includes `Connect(Disconnected)`, which can come after the whole request was sent.
        other => Fault::disconnected(io::Error::other(other.to_string())),
    }
}
