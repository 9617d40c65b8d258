//! Asks a proxy for a tunnel to an HTTPS server.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::{BaseUrl, Proxy};

const LARGEST_HEAD: usize = 16 << 10;

/// A proxy's response to `CONNECT` that is not a success.
#[derive(Debug, thiserror::Error)]
#[error("the proxy refused the tunnel with status {0}")]
pub struct TunnelRefused(u16);

/// Sends `CONNECT` on a connection to `proxy`. After it, the connection leads to `target`.
pub async fn open(
    socket: &mut (impl AsyncRead + AsyncWrite + Unpin),
    proxy: &Proxy,
    target: &BaseUrl,
) -> io::Result<()> {
    let host = target.url().host_str().unwrap_or_default();
    let port = target.url().port_or_known_default().unwrap_or_default();
    let credentials =
        proxy.authorization().map(|value| format!("proxy-authorization: {value}\r\n"));
    let credentials = credentials.unwrap_or_default();
    let request =
        format!("CONNECT {host}:{port} HTTP/1.1\r\nhost: {host}:{port}\r\n{credentials}\r\n");
    socket.write_all(request.as_bytes()).await?;
    // A TLS server waits for the client to speak, so this cannot read past the head.
    let mut head = Vec::new();
    while head.len() < LARGEST_HEAD && socket.read_buf(&mut head).await? > 0 {
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut response = httparse::Response::new(&mut headers);
        if response.parse(&head).map_err(io::Error::other)?.is_complete() {
            return match response.code.unwrap_or_default() {
                200..300 => Ok(()),
                status => Err(io::Error::other(TunnelRefused(status))),
            };
        }
    }
    Err(io::Error::other("the proxy gave no whole response to CONNECT"))
}
