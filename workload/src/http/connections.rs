//! One thread's connections to one server.

use std::{
    cell::RefCell,
    collections::VecDeque,
    rc::Rc,
    time::{Duration, Instant},
};

use tokio::sync::Mutex;
use transport::{Connection, Connector, MemoryBudget, Protocol, SocketMemory, Timing};
use upstream::{BaseUrl, Endpoint, Proxy, Trust};

use super::{Failure, FailureKind};

/// A new connection looks the name up again if the last lookup is older.
const NAME_LIFETIME: Duration = Duration::from_secs(30);
/// The limit for each of several addresses, so that a dead one leaves time for the next.
const LIMIT_PER_ADDRESS: Duration = Duration::from_secs(30);
/// What one thread's connections share for read buffers beyond their first 8 KiB.
const READ_BUDGET: usize = 8 << 20;

/// How to reach a server. The proxy comes from `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY`.
#[derive(Clone, Debug, Default)]
pub struct ClientOptions {
    /// The certificates that an HTTPS server may present.
    pub trust: Trust,
    /// Speaks HTTP/2, which in clear text is assumed and not negotiated.
    pub http2: bool,
}

pub(super) struct Connections {
    url: BaseUrl,
    trust: Trust,
    connector: Connector,
    timeout: Duration,
    endpoint: Mutex<Option<(Instant, Rc<Endpoint>)>>,
    /// Unused HTTP/1.1 connections, the latest last, so that spare ones grow idle and are closed.
    idle: RefCell<VecDeque<(Instant, Connection)>>,
    multiplexed: RefCell<Vec<Connection>>,
    /// Held while an HTTP/2 connection is opened, so that those who wait can share it.
    opening: Mutex<()>,
}

impl Connections {
    pub(super) fn new(url: BaseUrl, options: &ClientOptions, timeout: Duration) -> Self {
        let protocol = if options.http2 { Protocol::Http2 } else { Protocol::Http1 };
        let memory =
            SocketMemory { optional: MemoryBudget::new(READ_BUDGET), ..Default::default() };
        let (endpoint, idle, multiplexed, opening) = Default::default();
        let (trust, connector) = (options.trust.clone(), Connector { protocol, memory });
        Self { url, trust, connector, timeout, endpoint, idle, multiplexed, opening }
    }

    /// An open connection that is free, if there is one.
    pub(super) async fn reuse(&self) -> Option<Connection> {
        loop {
            let latest = self.idle.borrow_mut().pop_back();
            let Some((_, mut connection)) = latest else { return self.stream() };
            if connection.is_ready() || !connection.is_closed() && connection.ready().await {
                return Some(connection);
            }
        }
    }

    fn stream(&self) -> Option<Connection> {
        let mut open = self.multiplexed.borrow_mut();
        open.retain(|connection| !connection.is_closed());
        open.iter().find(|connection| connection.is_ready())?.share()
    }

    /// A new connection with the time that it took, or a stream on one that has just been opened.
    pub(super) async fn open(&self) -> Result<(Connection, Option<Timing>), Failure> {
        let mut _turn = None;
        if self.connector.protocol == Protocol::Http2 {
            _turn = Some(self.opening.lock().await);
            if let Some(stream) = self.stream() {
                return Ok((stream, None));
            }
        }
        let endpoint = self.endpoint().await?;
        let limit = if endpoint.addresses().len() > 1 { LIMIT_PER_ADDRESS } else { self.timeout };
        let connection = self.connector.connect(&endpoint, limit).await?;
        self.multiplexed.borrow_mut().extend(connection.share());
        let timing = connection.timing();
        Ok((connection, Some(timing)))
    }

    async fn endpoint(&self) -> Result<Rc<Endpoint>, Failure> {
        let mut known = self.endpoint.lock().await;
        if let Some((_, endpoint)) = known.as_ref().filter(|(at, _)| at.elapsed() < NAME_LIFETIME) {
            return Ok(endpoint.clone());
        }
        let proxy = Proxy::from_env(&self.url);
        let proxy = proxy.map_err(|why| Failure::new(FailureKind::Connect, why))?;
        let endpoint = Endpoint::resolve(&self.url, self.trust.clone(), proxy).await?;
        Ok(known.insert((Instant::now(), Rc::new(endpoint))).1.clone())
    }

    /// Takes back a connection whose response has been read to its end.
    pub(super) fn release(&self, connection: Connection, now: Instant) {
        if !connection.is_http2() {
            self.idle.borrow_mut().push_back((now, connection));
        }
    }

    pub(super) fn close_idle(&self, longest: Duration) {
        let mut idle = self.idle.borrow_mut();
        while idle.pop_front_if(|(used, _)| used.elapsed() >= longest).is_some() {}
    }
}

/// The certificates in a `ca_file`.
pub(crate) fn read_ca_file(path: &std::path::Path) -> Result<Trust, chassis::SettingsError> {
    let pem = chassis::settings::read_text(path)?;
    Trust::from_pem(&pem).map_err(|why| chassis::SettingsError::new(path.display(), why))
}
