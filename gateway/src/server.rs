//! The public listener. It sits on actix-http, since the gateway has a router of its own.

use std::convert::Infallible;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use actix_http::{HttpServiceBuilder, Request};
use actix_server::{GracefulShutdownSignal, Server};
use actix_service::{ServiceFactory, fn_service};
use actix_tls::accept::rustls_0_23::TlsStream;
use chassis::metrics::HttpMetrics;
use chassis::{Service, StartError};
use tokio::net::TcpStream;

use crate::caller::Peer;
use crate::config::Listeners;
use crate::gateway::Gateway;
use crate::handler::Worker;
use crate::tls;

/// Longer than clients keep idle connections, so that they close first and lose no request.
const KEEP_ALIVE: Duration = Duration::from_secs(75);
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
/// How long the rest of a refused body is read, so that the refusal is not lost in a reset.
const LINGER: Duration = Duration::from_secs(1);

pub(crate) fn serve(
    gateway: &Arc<Gateway>,
    settings: &Listeners,
    service: &Service,
) -> Result<(SocketAddr, Server), StartError> {
    let failed = |error: std::io::Error| StartError::other("server", error);
    #[cfg(target_os = "linux")]
    make_room_for_connections();
    let listener = chassis::listen(&settings.listen.host, settings.listen.port)?;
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
    let (shared, metrics, tracer) = (gateway.clone(), service.metrics().clone(), service.tracer());
    let handler = move || {
        let worker = Rc::new(Worker {
            gateway: shared.clone(),
            metrics: HttpMetrics::new(&metrics),
            tracer: tracer.clone(),
        });
        fn_service(move |request: Request| drive(worker.clone().serve(request)))
    };
    let server = if settings.tls {
        let peer =
            |socket: &TlsStream<TcpStream>| Peer::new(socket.get_ref().0.peer_addr().ok(), true);
        let config = tls::server_config(gateway);
        // At the default, 256 callers who say nothing would stop a worker from accepting.
        actix_tls::accept::max_concurrent_tls_connect(settings.max_connections);
        server.listen("gateway", listener, move || {
            http(&draining, peer).h1(handler()).rustls_0_23(config.clone())
        })
    } else {
        let peer = |socket: &TcpStream| Peer::new(socket.peer_addr().ok(), false);
        server.listen("gateway", listener, move || http(&draining, peer).h1(handler()).tcp())
    };
    Ok((address, server.map_err(failed)?.run()))
}

/// Boxes a request's future, or every idle connection would hold room for one.
///
/// actix polls a new handler twice in a row. The second poll is put off until the task's next
/// turn, since it would undo a [`client::join_burst`] and could find nothing else to do.
fn drive<T>(handler: impl Future<Output = T>) -> impl Future<Output = Result<T, Infallible>> {
    let (mut handler, mut polls) = (Box::pin(handler), 0_u8);
    poll_fn(move |task| {
        polls = polls.saturating_add(1);
        if polls == 2 {
            task.waker().wake_by_ref();
            return Poll::Pending;
        }
        handler.as_mut().poll(task).map(Ok)
    })
}

fn http<Io: 'static, S>(
    draining: &GracefulShutdownSignal,
    peer_of: fn(&Io) -> Peer,
) -> HttpServiceBuilder<Io, S>
where
    S: ServiceFactory<
            Request,
            Config = (),
            Error = Infallible,
            InitError = (),
            Service: actix_service::Service<Request, Future: 'static>,
        >,
{
    let draining = draining.clone();
    HttpServiceBuilder::default()
        .keep_alive(KEEP_ALIVE)
        .client_request_timeout(HEAD_TIMEOUT)
        .client_disconnect_timeout(LINGER)
        // Otherwise an upstream would go on working for a caller who has closed the connection.
        .h1_allow_half_closed(false)
        .graceful_shutdown_signal(move || {
            let draining = draining.clone();
            async move { draining.notified().await }
        })
        .on_connect_ext(move |socket, data| drop(data.insert(Rc::new(peer_of(socket)))))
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
