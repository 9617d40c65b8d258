//! One client connection, from its TLS handshake to its close.

use std::future::poll_fn;
use std::net::IpAddr;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::{http1, http2};
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use transport::{
    LARGEST_HEAD, LARGEST_READ, LocalExecutor, MOST_STREAMS, STREAM_WINDOW, Socket, SocketCost,
};

use super::service::Service;
use super::watchdog::{Alarm, Watchdog};
use super::worker_state::WorkerState;
use crate::message::ClientConnection;
use crate::routing::ListenerConfig;
use crate::tls;

/// hyper's two buffers for a connection that is not carrying a large head or body.
pub(super) const HTTP1_BYTES: usize = 16 << 10;
/// h2's buffers and its two tables of headers.
const HTTP2_BYTES: usize = 48 << 10;
const MOST_REQUEST_HEADERS: usize = 256;
const LARGEST_HEADER_LIST: u32 = 64 << 10;
/// A client that resets more streams than this before they are taken up loses its connection.
const MOST_PENDING_RESETS: usize = MOST_STREAMS as usize;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
/// How long input is read after the last response, so that the response is not lost in a reset.
const LINGER: Duration = Duration::from_secs(1);

pub(super) struct Accepted {
    pub(super) stream: std::net::TcpStream,
    pub(super) peer: IpAddr,
    pub(super) config: Arc<ListenerConfig>,
    pub(super) cost: SocketCost,
}

/// Each stage is boxed, so that a connection holds the state of only the stage that it is in.
pub(super) async fn serve_connection(accepted: Accepted, worker: Rc<WorkerState>) {
    let Some((socket, service, is_http2)) = Box::pin(open(accepted, worker)).await else { return };
    let http2 = match is_http2 {
        true => Some(socket),
        false => Box::pin(serve_http1(socket, &service)).await,
    };
    if let Some(socket) = http2 {
        Box::pin(serve_http2(socket, &service)).await;
    } else if let Some((tunnel, mut record)) = service.take_tunnel() {
        Box::pin(tunnel.run(&mut record, service.worker().draining())).await;
    }
}

async fn open(
    Accepted { stream, peer, config, cost }: Accepted,
    worker: Rc<WorkerState>,
) -> Option<(Socket, Service, bool)> {
    let stream = TcpStream::from_std(stream).ok()?;
    let (socket, certificate, is_http2) = match config.tls.clone() {
        None => (Socket::new(stream, cost), None, false),
        Some(tls) => {
            let handshake =
                tokio::time::timeout(HANDSHAKE_TIMEOUT, TlsAcceptor::from(tls).accept(stream))
                    .await;
            // Port checks and browsers' spare connections leave without a word, which is no fault.
            let is_fault = |error: &std::io::Error| error.kind() == std::io::ErrorKind::InvalidData;
            let stream = handshake.ok()?.inspect_err(|error| {
                if is_fault(error) {
                    let cause = format_args!("the TLS handshake failed: {error}");
                    worker.handler.recorder.unreadable(
                        peer,
                        None,
                        cause,
                        worker.handler.snapshot().access_log,
                    );
                }
            });
            let stream = stream
                .ok()
                .filter(|stream| stream.get_ref().1.alpn_protocol() != Some(tls::ACME_PROTOCOL))?;
            let session = stream.get_ref().1;
            let (certificate, is_http2) =
                (tls::client_certificate(session), session.alpn_protocol() == Some(b"h2"));
            (Socket::new(stream, cost), certificate, is_http2)
        }
    };
    let client = ClientConnection::new(peer, config.tls.is_some(), certificate, socket.meter());
    Some((socket, Service::new(worker, client, config), is_http2))
}

/// Gives the socket back if the client turns out to speak HTTP/2 with prior knowledge.
async fn serve_http1(socket: Socket, service: &Service) -> Option<Socket> {
    let mut builder = http1::Builder::new();
    builder
        .max_headers(MOST_REQUEST_HEADERS)
        .max_header_size(LARGEST_HEAD)
        .max_buf_size(LARGEST_READ);
    // The watchdog keeps time instead, with one timer for the whole connection.
    builder.header_read_timeout(None);
    let mut connection =
        builder.serve_connection(TokioIo::new(socket), service.clone()).with_upgrades();
    let mut watchdog = Watchdog::new(service.worker(), service.client(), false);
    let outcome =
        poll_fn(|task| watchdog.poll_beside(task, |task| Pin::new(&mut connection).poll(task)))
            .await;
    let parts = connection.into_parts()?;
    let mut socket = parts.io.into_inner();
    match outcome {
        Ok(Ok(())) => {}
        Ok(Err(error)) if error.is_parse_version_h2() && service.client().requests.get() == 0 => {
            socket.unread(parts.read_buf);
            return Some(socket);
        }
        Ok(Err(error)) if error.is_parse() => {
            service.unreadable(Some(if error.is_parse_too_large() { 431 } else { 400 }), error);
        }
        Err(Alarm::Idle) => {
            let _ = tokio::time::timeout(LINGER, socket.shutdown()).await;
            return None;
        }
        Err(Alarm::SlowHead) => {
            service.unreadable(Some(408), "its head did not arrive in time");
            return None;
        }
        // The socket is dropped with no orderly end, so a truncated body never looks complete.
        Ok(Err(_)) | Err(Alarm::Stalled | Alarm::Draining) => return None,
    }
    let _ =
        tokio::time::timeout(LINGER, tokio::io::copy(&mut socket, &mut tokio::io::sink())).await;
    None
}

async fn serve_http2(mut socket: Socket, service: &Service) {
    socket.stop_limiting_reads();
    if !socket.reserve_buffers(HTTP2_BYTES) {
        return service.worker().evict_idle_connections();
    }
    let mut builder = http2::Builder::new(LocalExecutor);
    builder
        .max_concurrent_streams(MOST_STREAMS)
        .max_pending_accept_reset_streams(MOST_PENDING_RESETS);
    // The connection's window covers every stream, so that a slow upstream holds up no other.
    builder
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(STREAM_WINDOW * MOST_STREAMS);
    builder.max_header_list_size(LARGEST_HEADER_LIST).max_send_buf_size(STREAM_WINDOW as usize);
    let mut connection = builder.serve_connection(TokioIo::new(socket), service.clone());
    let mut watchdog = Watchdog::new(service.worker(), service.client(), true);
    loop {
        match poll_fn(|task| {
            watchdog.poll_beside(task, |task| Pin::new(&mut connection).poll(task))
        })
        .await
        {
            Ok(Err(error)) => return service.http2_failed(&error),
            Ok(Ok(())) | Err(Alarm::Stalled | Alarm::SlowHead) => return,
            // GOAWAY tells the client which of its requests will still be answered.
            Err(Alarm::Idle | Alarm::Draining) => Pin::new(&mut connection).graceful_shutdown(),
        }
    }
}
