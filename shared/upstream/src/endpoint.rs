use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio::time::timeout;
use url::Host;

use crate::{BaseUrl, Fault, Proxy, Trust, tunnel};

/// The usual time allowed for a connection to one address.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// A server to connect to: its URL, and the addresses to try in turn.
#[derive(Clone, Debug)]
pub struct Endpoint {
    id: u64,
    url: BaseUrl,
    /// With a proxy, these are the proxy's addresses.
    addresses: Vec<SocketAddr>,
    host: Bytes,
    trust: Trust,
    proxy: Option<Proxy>,
}

impl Endpoint {
    /// Looks up the URL's host, or the proxy's, once.
    pub async fn resolve(url: &BaseUrl, trust: Trust, proxy: Option<Proxy>) -> Result<Self, Fault> {
        let addresses = match proxy.as_ref().map_or(url, Proxy::url).literal_address() {
            Ok(address) => vec![address],
            Err(name) => {
                let unknown = |error| {
                    Fault::connect_failed(io::Error::new(io::ErrorKind::HostUnreachable, error))
                };
                tokio::net::lookup_host(name).await.map_err(unknown)?.collect()
            }
        };
        Ok(Self::new(url.clone(), addresses, trust, proxy))
    }

    pub(crate) fn new(
        url: BaseUrl,
        addresses: Vec<SocketAddr>,
        trust: Trust,
        proxy: Option<Proxy>,
    ) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let host = url.authority().to_owned().into();
        Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), url, addresses, host, trust, proxy }
    }

    /// Only this endpoint and its clones have this number, so it can key a pool.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The value of the `Host` header.
    pub fn host(&self) -> &Bytes {
        &self.host
    }

    /// The URL that it was made from.
    pub fn url(&self) -> &BaseUrl {
        &self.url
    }

    /// Empty if the name is unknown, or the server is on a Unix socket.
    pub fn addresses(&self) -> &[SocketAddr] {
        &self.addresses
    }

    /// The certificates that it may present.
    pub fn trust(&self) -> &Trust {
        &self.trust
    }

    /// The proxy that must relay each request, which then names its whole URL. A proxy for an
    /// HTTPS server only carries the bytes, so it is not given here.
    pub fn relaying_proxy(&self) -> Option<&Proxy> {
        self.proxy.as_ref().filter(|_| !self.url.is_https())
    }

    /// The name that its certificate must have.
    pub fn server_name(&self) -> io::Result<ServerName<'static>> {
        match self.url.url().host() {
            Some(Host::Ipv4(address)) => Ok(IpAddr::from(address).into()),
            Some(Host::Ipv6(address)) => Ok(IpAddr::from(address).into()),
            _ => {
                let name = self.url.url().host_str().unwrap_or_default();
                ServerName::try_from(name.to_owned()).map_err(io::Error::other)
            }
        }
    }

    /// Connects, giving each address `limit`. For HTTPS through a proxy, it also opens the tunnel.
    pub async fn connect_tcp(&self, limit: Duration) -> io::Result<TcpStream> {
        let mut socket = self.connect_to_any_address(limit).await?;
        socket.set_nodelay(true)?;
        if let Some(proxy) = self.proxy.as_ref().filter(|_| self.url.is_https()) {
            let opening = tunnel::open(&mut socket, proxy, &self.url);
            timeout(limit.max(CONNECT_TIMEOUT), opening).await??;
        }
        Ok(socket)
    }

    async fn connect_to_any_address(&self, limit: Duration) -> io::Result<TcpStream> {
        let mut first_error = None;
        for address in &self.addresses {
            let connected = timeout(limit, TcpStream::connect(address)).await;
            match connected.unwrap_or_else(|late| Err(late.into())) {
                Ok(socket) => return Ok(socket),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        let unknown = || io::Error::new(io::ErrorKind::HostUnreachable, "its name has no address");
        Err(first_error.unwrap_or_else(unknown))
    }
}
