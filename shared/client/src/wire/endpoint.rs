use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use actix_http::header::HeaderValue;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use url::Host;

use super::socket::Socket;
use super::{CONNECT_TIMEOUT, WireError};
use crate::{BaseUrl, Trust};

/// A server to connect to: its URL, and the addresses to try in turn.
#[derive(Clone, Debug)]
pub struct Endpoint {
    url: BaseUrl,
    addresses: Vec<SocketAddr>,
    host: HeaderValue,
    trust: Trust,
}

impl Endpoint {
    /// Looks the URL's host up, once.
    pub async fn resolve(url: &BaseUrl, trust: Trust) -> Result<Self, WireError> {
        let unknown = |_| WireError::Connect(io::ErrorKind::HostUnreachable);
        let addresses = match url.literal_address() {
            Ok(address) => vec![address],
            Err(name) => tokio::net::lookup_host(name).await.map_err(unknown)?.collect(),
        };
        Ok(Self::new(url.clone(), addresses, trust))
    }

    pub(crate) fn new(url: BaseUrl, addresses: Vec<SocketAddr>, trust: Trust) -> Self {
        let authority = &url.url()[url::Position::BeforeHost..url::Position::AfterPort];
        let host = HeaderValue::from_str(authority).expect("a URL's authority is visible ASCII");
        Self { url, addresses, host, trust }
    }

    /// The value of the `Host` field.
    pub fn host(&self) -> &HeaderValue {
        &self.host
    }

    /// The URL that it was made from.
    pub fn url(&self) -> &BaseUrl {
        &self.url
    }

    /// Empty if the name is unknown.
    pub fn addresses(&self) -> &[SocketAddr] {
        &self.addresses
    }

    pub(crate) fn trust(&self) -> &Trust {
        &self.trust
    }

    pub(crate) async fn connect_tcp(&self, patience: Duration) -> io::Result<TcpStream> {
        let mut first_error = None;
        for address in &self.addresses {
            match timeout(patience, TcpStream::connect(address))
                .await
                .unwrap_or_else(|late| Err(late.into()))
            {
                Ok(socket) => return socket.set_nodelay(true).map(|()| socket),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        Err(first_error.unwrap_or_else(|| io::ErrorKind::HostUnreachable.into()))
    }

    pub(super) async fn connect(&self, patience: Duration) -> io::Result<Socket> {
        let socket = self.connect_tcp(patience).await?;
        let name = match self.url.url().host().filter(|_| self.url.url().scheme() == "https") {
            None => return Ok(Socket::Plain(socket)),
            Some(Host::Domain(name)) => {
                ServerName::try_from(name.to_owned()).map_err(io::Error::other)?
            }
            Some(Host::Ipv4(address)) => IpAddr::from(address).into(),
            Some(Host::Ipv6(address)) => IpAddr::from(address).into(),
        };
        let handshake =
            TlsConnector::from(self.trust.client_config(&["http/1.1"])).connect(name, socket);
        Ok(Socket::Tls(Box::new(timeout(CONNECT_TIMEOUT, handshake).await??)))
    }
}
