//! The public listener.
//!
//! actix-server accepts connections and actix-http's codec reads and writes them. actix-http's
//! dispatcher is left out: it frames a pipelined answer for the wrong request, has no limit for a
//! caller that stops reading, and takes a quarter of a request's instructions.

mod connection;
mod link;
mod shift;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use actix_server::Server;
use actix_service::fn_service;
use chassis::metrics::HttpMetrics;
use chassis::{Service, StartError};
use connection::Connection;
use link::Socket;
use shift::Shift;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use crate::caller::Peer;
use crate::config::Listeners;
use crate::gateway::Gateway;
use crate::handler::Worker;
use crate::tls;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) fn serve(
    gateway: &Arc<Gateway>,
    settings: &Listeners,
    service: &Service,
) -> Result<(SocketAddr, Server), StartError> {
    let failed = |error: std::io::Error| StartError::other("server", error);
    #[cfg(target_os = "linux")]
    make_room_for_connections();
    let listener = chassis::listen(&settings.listen.host, settings.listen.port, None)?;
    let address = listener.local_addr().map_err(failed)?;
    let workers = settings
        .workers
        .or(std::thread::available_parallelism().ok())
        .map_or(1, |workers| workers.get());
    let server = Server::build()
        .workers(workers)
        .max_concurrent_connections(settings.max_connections.div_ceil(workers))
        .shutdown_timeout(settings.drain_timeout.as_secs_f64().ceil() as u64)
        .disable_signals();

    let draining = server.graceful_shutdown_signal();
    let tls = settings.tls.then(|| TlsAcceptor::from(Arc::new(tls::server_config(gateway))));
    let (gateway, metrics, tracer) = (gateway.clone(), service.metrics().clone(), service.tracer());
    let server = server.listen("gateway", listener, move || {
        let worker = Worker {
            gateway: gateway.clone(),
            metrics: HttpMetrics::new(&metrics),
            tracer: tracer.clone(),
        };
        let (shift, tls) = (Shift::begin(worker, draining.clone()), tls.clone());
        fn_service(move |socket| attend(socket, tls.clone(), shift.clone()))
    });
    Ok((address, server.map_err(failed)?.run()))
}

async fn attend(
    socket: TcpStream,
    tls: Option<TlsAcceptor>,
    shift: Rc<Shift>,
) -> Result<(), Infallible> {
    let peer = Peer::new(socket.peer_addr().ok(), tls.is_some());
    let socket: Box<dyn Socket> = match tls {
        None => Box::new(socket),
        Some(tls) => {
            let handshake = Box::pin(tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.accept(socket)));
            let Ok(Ok(secured)) = handshake.await else { return Ok(()) };
            Box::new(secured)
        }
    };
    Connection::new(socket, &shift).converse(&peer).await;
    Ok(())
}

/// The usual limit of 1,024 files would be reached at about 500 requests in flight. And huge pages
/// would make the whole of each idle connection's buffers resident, where it uses their start.
#[cfg(target_os = "linux")]
fn make_room_for_connections() {
    use nix::sys::resource::{Resource, getrlimit, setrlimit};

    let files = getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard));
    if let Err(error) = files.and(nix::sys::prctl::set_thp_disable(true)) {
        log::debug!("the process keeps its settings for open files or huge pages: {error}");
    }
}
