//! One exchange over awc, steering clear of its surprises.

use std::cell::{Cell, RefCell};
use std::io;
use std::sync::{Arc, Weak};
use std::time::Duration;

use actix_http::error::{ParseError, PayloadError};
use actix_http::header::HeaderMap;
use actix_http::{Method, Uri};
use actix_service::fn_service;
use actix_tls::connect::{self, ConnectInfo, Connection};
use awc::error::{ConnectError, SendRequestError};
use bytes::Bytes;
use futures_util::future::LocalBoxFuture;

use crate::replicas::Choice;
use crate::wire::{CONNECT_TIMEOUT, IDLE};
use crate::{Fault, Replica, Reply};

/// awc queues without bound past its limit, so it gets none: a policy's bulkhead is the limit.
const UNLIMITED: usize = usize::MAX >> 4;

thread_local! {
    /// awc is not `Send`, so each thread has its own pools: one for each replica, since awc
    /// pools by name and would mix their connections.
    static POOLS: RefCell<Vec<(Weak<Replica>, awc::Client)>> = const { RefCell::new(Vec::new()) };
}

tokio::task_local! {
    /// Whether this exchange opened its connection; awc does not say.
    static CONNECTED: Cell<bool>;
    /// How long this exchange may take to connect.
    static PATIENCE: Duration;
}

pub(crate) struct Request<'a> {
    pub(crate) method: &'a Method,
    pub(crate) uri: Uri,
    pub(crate) fields: &'a dyn Fn(&mut HeaderMap),
    pub(crate) body: Option<&'a Bytes>,
    pub(crate) choice: Choice<'a>,
    pub(crate) idempotent: bool,
    pub(crate) largest_reply: usize,
}

/// Boxed here, so that awc's code is compiled once and not again for each caller.
pub(crate) fn exchange(request: Request<'_>) -> LocalBoxFuture<'_, Result<Reply, Fault>> {
    Box::pin(send_and_read(request))
}

async fn send_and_read(request: Request<'_>) -> Result<Reply, Fault> {
    let pooled = pool(request.choice.replica);
    let first = async { (send(&pooled, &request).await, CONNECTED.with(Cell::get)) };
    let mut response = match CONNECTED.scope(Cell::new(false), first).await {
        // The server closed an idle connection just as it was reused.
        (Err(Fault::Disconnected), false) if request.idempotent => {
            send(&new_client(request.choice.replica), &request).await?
        }
        (response, _) => response?,
    };
    if response.status().is_informational() {
        // awc has taken this for the final answer and pooled the connection, where the real one
        // would reach the next caller. Nothing has run on this thread since, so drop the pool.
        POOLS.with_borrow_mut(Vec::clear);
        return Err(Fault::unusable(format!("an interim {}", response.status())));
    }
    let body = response.body().limit(request.largest_reply).await.map_err(|error| match error {
        PayloadError::Overflow => Fault::unusable(format!("over {} bytes", request.largest_reply)),
        _ => Fault::Disconnected,
    })?;
    let headers = response.headers().clone();
    Ok(Reply { status: response.status(), headers, body })
}

async fn send(client: &awc::Client, request: &Request<'_>) -> Result<awc::ClientResponse, Fault> {
    let mut outgoing = client.request(request.method.clone(), request.uri.clone());
    (request.fields)(outgoing.headers_mut());
    let sent = match request.body {
        Some(body) => outgoing.send_body(body.clone()),
        // Plain `send` would put a length of zero on a GET.
        None => outgoing.send_body(actix_http::body::None::new()),
    };
    PATIENCE.scope(request.choice.connect_timeout, sent).await.map_err(|error| match error {
        SendRequestError::Connect(ConnectError::Io(error)) => Fault::Unreachable(error.kind()),
        SendRequestError::Connect(ConnectError::Timeout) => {
            Fault::Unreachable(io::ErrorKind::TimedOut)
        }
        SendRequestError::Connect(ConnectError::Resolver(_) | ConnectError::NoRecords) => {
            Fault::Unreachable(io::ErrorKind::HostUnreachable)
        }
        SendRequestError::Response(ParseError::Io(_) | ParseError::Incomplete) => {
            Fault::Disconnected
        }
        SendRequestError::Response(error) => Fault::unusable(error),
        SendRequestError::Url(error) => Fault::BadRequest(error.to_string()),
        SendRequestError::Http(error) => Fault::BadRequest(error.to_string()),
        // This includes `Connect(Disconnected)`, which can come after the whole request was sent.
        _ => Fault::Disconnected,
    })
}

fn pool(replica: &Arc<Replica>) -> awc::Client {
    POOLS.with_borrow_mut(|pools| {
        let known = pools.iter().find(|(known, _)| known.as_ptr() == Arc::as_ptr(replica));
        known.map(|(_, client)| client.clone()).unwrap_or_else(|| {
            let client = new_client(replica);
            pools.retain(|(known, _)| known.strong_count() > 0);
            pools.push((Arc::downgrade(replica), client.clone()));
            client
        })
    })
}

fn new_client(replica: &Replica) -> awc::Client {
    let endpoint = replica.endpoint().clone();
    let tcp = fn_service(move |to: ConnectInfo<Uri>| {
        let endpoint = endpoint.clone();
        async move {
            let _ = CONNECTED.try_with(|connected| connected.set(true));
            let socket = endpoint.connect_tcp(PATIENCE.try_get().unwrap_or(CONNECT_TIMEOUT)).await;
            Ok(Connection::new(to.request().clone(), socket.map_err(connect::ConnectError::Io)?))
        }
    });
    let connector = awc::Connector::new()
        .connector(tcp)
        .rustls_0_23(replica.endpoint().trust().0.clone())
        // The connector keeps time itself, for each of a replica's two addresses.
        .timeout(CONNECT_TIMEOUT * 2)
        .conn_keep_alive(IDLE)
        .limit(UNLIMITED);
    awc::Client::builder()
        .connector(connector)
        .disable_timeout()
        .disable_redirects()
        .no_default_headers()
        .finish()
}
