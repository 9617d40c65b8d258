//! Opens a connection: TCP or a Unix socket, then TLS, then HTTP.

use std::io;
use std::time::Duration;

use hyper::client::conn::{http1, http2};
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use tokio::time::{Instant, timeout};
use tokio_rustls::TlsConnector;
use upstream::{CONNECT_TIMEOUT, Endpoint, Fault};

use crate::connection::{Connection, Timing};
use crate::executor::LocalExecutor;
use crate::socket::{Socket, SocketMemory};
use crate::{LARGEST_HEAD, LARGEST_READ, MOST_STREAMS, STREAM_WINDOW};

const MOST_RESPONSE_HEADERS: usize = 1024;
/// What an open connection holds at worst without larger reads: hyper's buffers, the pieces of a
/// body on their way, and the state of the request that uses it.
const CONNECTION_BYTES: usize = 36 << 10;

/// The version of HTTP to speak to a server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    /// HTTP/1.1.
    #[default]
    Http1,
    /// HTTP/2, which in clear text is assumed and not negotiated.
    Http2,
    /// Whichever an HTTPS server prefers, and HTTP/1.1 in clear text.
    Auto,
}

/// Opens connections.
#[derive(Clone, Debug, Default)]
pub struct Connector {
    /// The version of HTTP.
    pub protocol: Protocol,
    /// What the connections' buffers draw on.
    pub memory: SocketMemory,
}

impl Connector {
    /// Connects, giving each address `limit`. TLS gets the same, and at least two seconds.
    pub async fn connect(&self, endpoint: &Endpoint, limit: Duration) -> Result<Connection, Fault> {
        self.open(endpoint, limit).await.map_err(Fault::connect_failed)
    }

    async fn open(&self, endpoint: &Endpoint, limit: Duration) -> io::Result<Connection> {
        let (mut socket, is_http2, timing) = self.open_socket(endpoint, limit).await?;
        let meter = socket.meter();
        if !is_http2 {
            let mut builder = http1::Builder::new();
            builder.max_headers(MOST_RESPONSE_HEADERS).max_header_size(LARGEST_HEAD);
            // RFC 9112 has a proxy accept and repair these in a response.
            builder.allow_spaces_after_header_name_in_responses(true);
            builder.allow_obsolete_multiline_headers_in_responses(true).max_buf_size(LARGEST_READ);
            let handshake = builder.handshake(TokioIo::new(socket)).await;
            let (sender, connection) = handshake.map_err(io::Error::other)?;
            return Ok(Connection::http1(endpoint, sender, connection, meter, timing));
        }
        socket.stop_limiting_reads();
        let mut builder = http2::Builder::new(LocalExecutor);
        // gRPC servers fail the streams past their limit that come before their settings are acknowledged.
        builder.initial_max_send_streams(0);
        // The connection's window covers every stream, so that a slow reader holds up no other.
        builder.initial_connection_window_size(STREAM_WINDOW * MOST_STREAMS);
        builder.initial_stream_window_size(STREAM_WINDOW).max_header_list_size(LARGEST_HEAD as u32);
        builder.max_send_buf_size(STREAM_WINDOW as usize);
        let (sender, connection) =
            builder.handshake(TokioIo::new(socket)).await.map_err(io::Error::other)?;
        Ok(Connection::http2(endpoint, sender, connection, meter, timing))
    }

    async fn open_socket(
        &self,
        endpoint: &Endpoint,
        limit: Duration,
    ) -> io::Result<(Socket, bool, Timing)> {
        let (url, began) = (endpoint.url(), Instant::now());
        let cost = self
            .memory
            .reserve(CONNECTION_BYTES, url.is_https())
            .ok_or(io::ErrorKind::OutOfMemory)?;
        let connected = || Timing { connect: began.elapsed(), tls: Duration::ZERO };
        let wants_http2 = self.protocol == Protocol::Http2;
        if let Some(path) = url.socket() {
            let stream = timeout(limit, connect_unix(path)).await??;
            return Ok((Socket::new(stream, cost), wants_http2, connected()));
        }
        let stream = endpoint.connect_tcp(limit).await?;
        let mut timing = connected();
        if !url.is_https() {
            return Ok((Socket::new(stream, cost), wants_http2, timing));
        }
        let config = endpoint.trust().client_config(match self.protocol {
            Protocol::Http1 => &["http/1.1"],
            Protocol::Http2 => &["h2"],
            Protocol::Auto => &["h2", "http/1.1"],
        });
        let handshake = TlsConnector::from(config).connect(endpoint.server_name()?, stream);
        let stream = timeout(limit.max(CONNECT_TIMEOUT), handshake).await??;
        timing.tls = began.elapsed() - timing.connect;
        let is_http2 = wants_http2 || stream.get_ref().1.alpn_protocol() == Some(b"h2");
        Ok((Socket::new(stream, cost), is_http2, timing))
    }
}

/// Where TCP would wait for a server whose queue of connections is full, this socket fails at once.
async fn connect_unix(path: &std::path::Path) -> io::Result<tokio::net::UnixStream> {
    loop {
        match tokio::net::UnixStream::connect(path).await {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            connected => return connected,
        }
    }
}
