//! This thread's connections. An HTTP/2 connection stays in the pool while it is in use.

use std::cell::RefCell;
use std::thread::LocalKey;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, Shared};
use http::HeaderMap;
use tokio::sync::oneshot;
use upstream::pool::{IDLE, Pool, Pooled};
use upstream::{Endpoint, Fault};

use crate::connect::{Connector, Protocol};
use crate::connection::Connection;

/// An HTTP/2 server announces that it is closing, so its connections can safely be kept longer.
const HTTP2_IDLE: Duration = Duration::from_secs(60);

/// It gives whether the new connection speaks HTTP/2.
type Connecting = Shared<LocalBoxFuture<'static, Result<bool, Fault>>>;

thread_local! {
    static CONNECTIONS: RefCell<Pool<Connection>> = RefCell::default();
    /// By endpoint, a connection that is being opened and that many requests may be able to share.
    static CONNECTING: RefCell<foldhash::HashMap<u64, Connecting>> = RefCell::default();
}

impl Pooled for Connection {
    const POOL: &'static LocalKey<RefCell<Pool<Self>>> = &CONNECTIONS;

    fn is_closed(&self) -> bool {
        self.is_closed()
    }
}

/// A connection that is open already.
pub(crate) fn take(
    endpoint: &Endpoint,
    protocol: Protocol,
    repeatable: bool,
) -> Option<Connection> {
    if protocol != Protocol::Http1 {
        let has_room = |connection: &Connection| connection.is_http2() && connection.is_ready();
        if let Some(connection) = Connection::unpark(endpoint, true, has_room) {
            keep_if_shared(&connection);
            return Some(connection);
        }
    }
    Connection::unpark(endpoint, repeatable, |idle| !idle.is_http2() && idle.is_ready())
}

fn keep_if_shared(connection: &Connection) {
    if let Some(shared) = connection.share() {
        shared.park(connection.endpoint_id(), HTTP2_IDLE);
    }
}

/// Takes back a connection whose response has ended.
pub(crate) fn release(mut connection: Connection, keep_for: Duration) {
    let endpoint = connection.endpoint_id();
    if connection.is_http2() || connection.is_closed() || keep_for.is_zero() {
        return;
    }
    if connection.is_ready() {
        return connection.park(endpoint, keep_for);
    }
    // Its task has yet to see that the exchange is over, or the request is still being sent.
    tokio::task::spawn_local(async move {
        if connection.ready().await {
            connection.park(endpoint, keep_for);
        }
    });
}

/// How long a connection may be idle after a response, which `Keep-Alive: timeout=N` can shorten.
pub(crate) fn idle_limit(response: &HeaderMap) -> Duration {
    const KEEP_ALIVE: http::HeaderName = http::HeaderName::from_static("keep-alive");
    let hint = response.get(KEEP_ALIVE).and_then(|hint| {
        let mut parameters = hint.to_str().ok()?.split(',').filter_map(|it| it.split_once('='));
        let (_, seconds) =
            parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("timeout"))?;
        Some(Duration::from_secs(seconds.trim().parse().ok()?))
    });
    // The server's timer started before ours, and many servers count whole seconds.
    hint.map_or(IDLE, |hint| IDLE.min(hint.saturating_sub(Duration::from_secs(1)).max(hint / 2)))
}

/// A new connection, or a share of an HTTP/2 connection that another request is opening.
pub(crate) async fn open(
    connector: &Connector,
    endpoint: &Endpoint,
    limit: Duration,
) -> Result<Connection, Fault> {
    let id = endpoint.id();
    let mut may_share = connector.protocol != Protocol::Http1;
    while may_share
        && let Some(connecting) = CONNECTING.with_borrow(|connecting| connecting.get(&id).cloned())
    {
        may_share = connecting.await?;
        if may_share && let Some(connection) = take(endpoint, connector.protocol, false) {
            return Ok(connection);
        }
    }
    // The task goes on if the request is given up, so that the next one finds the connection warm.
    let (connector, endpoint, (sender, receiver)) =
        (connector.clone(), endpoint.clone(), oneshot::channel());
    let task = tokio::task::spawn_local(async move {
        let connection = connector.connect(&endpoint, limit).await;
        if may_share {
            CONNECTING.with_borrow_mut(|connecting| connecting.remove(&id));
        }
        let outcome = connection.as_ref().inspect(|new| keep_if_shared(new));
        let outcome = outcome.map(Connection::is_http2).map_err(Fault::clone);
        if let Err(Ok(unwanted)) = sender.send(connection) {
            release(unwanted, IDLE);
        }
        outcome
    });
    if may_share {
        let shared = task.map(|outcome| outcome.unwrap_or(Ok(false))).boxed_local().shared();
        CONNECTING.with_borrow_mut(|connecting| connecting.insert(id, shared));
    }
    receiver.await.unwrap_or_else(|_| Err(Fault::connect_failed(std::io::ErrorKind::Interrupted)))
}
