use std::net::SocketAddr;
use std::time::Duration;

use actix_web::dev::{Server, ServerHandle};
use futures_util::future::LocalBoxFuture;

use crate::Health;
use crate::traces::Traces;

/// A service that is listening.
pub struct Running {
    addresses: Vec<SocketAddr>,
    servers: Vec<ServerHandle>,
    health: Health,
    traces: Option<Traces>,
    shutdown_delay: Duration,
    first_work: Vec<Box<dyn FnOnce()>>,
    stop_listeners: Option<Box<dyn FnOnce(bool) -> LocalBoxFuture<'static, ()>>>,
    last_work: Vec<LocalBoxFuture<'static, ()>>,
}

impl Running {
    pub(crate) fn new(
        servers: Vec<(SocketAddr, Server)>,
        health: Health,
        traces: Option<Traces>,
        shutdown_delay: Duration,
    ) -> Self {
        let launch = |(address, server): (_, Server)| {
            let handle = server.handle();
            actix_web::rt::spawn(server);
            (address, handle)
        };
        let (addresses, servers) = servers.into_iter().map(launch).unzip();
        Self {
            addresses,
            servers,
            health,
            traces,
            shutdown_delay,
            first_work: Vec::new(),
            stop_listeners: None,
            last_work: Vec::new(),
        }
    }

    /// Where it listens; the main listener comes first.
    pub fn addresses(&self) -> &[SocketAddr] {
        &self.addresses
    }

    /// Adds listeners that are not actix's, the first of which is the main one. `stop` is called
    /// before the other servers stop, and is told whether to wait for the requests in flight.
    #[must_use]
    pub fn with_listeners(
        mut self,
        addresses: Vec<SocketAddr>,
        stop: impl AsyncFnOnce(bool) + 'static,
    ) -> Self {
        let mut addresses = addresses.into_iter();
        self.addresses.splice(..0, addresses.next());
        self.addresses.extend(addresses);
        self.stop_listeners =
            Some(Box::new(|graceful| Box::pin(async move { stop(graceful).await })));
        self
    }

    /// Runs `work`, such as ending long-lived answers, before waiting for the requests in flight.
    #[must_use]
    pub fn first_on_stop(mut self, work: impl FnOnce() + 'static) -> Self {
        self.first_work.push(Box::new(work));
        self
    }

    /// Runs `work`, such as closing a database, after the last request has been answered.
    #[must_use]
    pub fn then_on_stop(mut self, work: impl Future<Output = ()> + 'static) -> Self {
        self.last_work.push(Box::pin(work));
        self
    }

    /// Fails readiness, finishes what is in flight, and stops.
    pub async fn stop(self) {
        self.health.begin_stopping();
        tokio::time::sleep(self.shutdown_delay).await;
        self.finish(true).await;
    }

    pub(crate) async fn finish(self, graceful: bool) {
        self.first_work.into_iter().for_each(|work| work());
        if let Some(stop) = self.stop_listeners {
            stop(graceful).await;
        }
        for server in self.servers {
            server.stop(graceful).await;
        }
        for work in self.last_work {
            work.await;
        }
        if let Some(traces) = self.traces {
            traces.flush().await;
        }
    }
}
