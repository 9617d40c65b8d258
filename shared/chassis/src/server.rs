//! actix's HTTP/1.1 server, on sockets whose memory is metered.

use std::future::ready;
use std::io;
use std::net::TcpListener;
use std::num::NonZeroUsize;
use std::time::Duration;

use actix_http::{HttpService, Request, Response};
use actix_service::{IntoServiceFactory, ServiceFactoryExt, fn_service, map_config};
use actix_web::App;
use actix_web::body::BoxBody;
use actix_web::dev::{AppConfig, Server, ServiceFactory, ServiceRequest, ServiceResponse};
use tokio::net::TcpStream;

use crate::connection_memory::{ConnectionMemory, MeteredStream};

/// Longer than clients keep idle connections, so that they close first and lose no request.
const KEEP_ALIVE: Duration = Duration::from_secs(75);
const HEAD_TIMEOUT: Duration = Duration::from_secs(5);
const DISCONNECT_TIMEOUT: Duration = Duration::from_secs(1);
/// actix's own limit.
const MOST_CONNECTIONS_PER_WORKER: usize = 25_000;

/// `HttpServer` does the same, but gives no way to wrap a socket.
pub(crate) fn serve<T>(
    listener: TcpListener,
    workers: Option<NonZeroUsize>,
    memory: ConnectionMemory,
    shutdown_timeout: Duration,
    app: impl Fn() -> App<T> + Send + Clone + 'static,
) -> io::Result<Server>
where
    T: ServiceFactory<
            ServiceRequest,
            Config = (),
            Response = ServiceResponse,
            Error = actix_web::Error,
            InitError = (),
        > + 'static,
{
    let workers =
        workers.or(std::thread::available_parallelism().ok()).map_or(2, NonZeroUsize::get);
    let connections = memory.most_connections().div_ceil(workers).min(MOST_CONNECTIONS_PER_WORKER);
    let builder = Server::build().workers(workers).max_concurrent_connections(connections);
    let stopping = builder.graceful_shutdown_signal();
    let worker = move || {
        let (memory, stopping) = (memory.clone(), stopping.clone());
        let app = IntoServiceFactory::<_, Request>::into_factory(app());
        let app = app.map_err(|error| Response::<BoxBody>::from(error.error_response()));
        let http = HttpService::build()
            .graceful_shutdown_signal(move || {
                let stopping = stopping.clone();
                async move { stopping.notified().await }
            })
            .keep_alive(KEEP_ALIVE)
            .client_request_timeout(HEAD_TIMEOUT)
            .client_disconnect_timeout(DISCONNECT_TIMEOUT)
            // Otherwise a handler would go on working for a client that has closed the connection.
            .h1_allow_half_closed(false)
            .on_connect_ext(|stream: &MeteredStream, data| _ = data.insert(stream.usage.clone()))
            .h1(map_config(app, |()| AppConfig::default()));
        let meter = move |stream: TcpStream| {
            let client = stream.peer_addr().ok();
            ready(Ok((memory.meter(stream), client)))
        };
        fn_service(meter).and_then(http)
    };
    let builder = builder.disable_signals().shutdown_timeout(shutdown_timeout.as_secs() + 1);
    Ok(builder.listen("http", listener, worker)?.run())
}
