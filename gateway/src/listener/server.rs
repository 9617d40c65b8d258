//! The workers and the listening sockets, which a reload can change.

use std::net::{SocketAddr, TcpListener};
use std::process::Child;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use arc_swap::ArcSwap;
use chassis::metrics::{Counter, Metrics};
use chassis::{SettingsError, StartError};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::accept::Acceptor;
use super::inherited::Inherited;
use super::upgrade;
use super::worker::Workers;
use crate::routing::{Gateway, ListenerConfig, Snapshot};

pub(crate) struct Server {
    pub(crate) gateway: Arc<Gateway>,
    workers: Arc<Workers>,
    /// It is held throughout a reload.
    bound: Mutex<Vec<Bound>>,
    /// Reloads that were applied, and that were refused.
    reloads: [Counter; 2],
    successor: Mutex<Option<Child>>,
}

/// A listening socket. Dropping it ends its acceptor.
struct Bound {
    socket: TcpListener,
    address: SocketAddr,
    config: Arc<ArcSwap<ListenerConfig>>,
    stop: oneshot::Sender<()>,
    stopped: oneshot::Receiver<()>,
}

impl Server {
    pub(crate) fn start(
        gateway: Arc<Gateway>,
        workers: usize,
        inherited: &mut Inherited,
        metrics: &Metrics,
    ) -> Result<Arc<Self>, StartError> {
        let snapshot = gateway.snapshot.load_full();
        let sockets = bind(&snapshot, &[], inherited)?;
        let reloads =
            |result| metrics.counter("reloads", "Reloads of the file", &[("result", result)]);
        let server = Self {
            workers: Workers::start(&gateway, workers)
                .map_err(|error| StartError::other("workers", error))?,
            gateway,
            bound: Mutex::default(),
            reloads: ["applied", "refused"].map(reloads),
            successor: None.into(),
        };
        server.listen(&mut server.bound.lock(), snapshot.listeners.all.clone(), sockets);
        server.gateway.start_background_work();
        Ok(server.into())
    }

    pub(crate) fn addresses(&self) -> Vec<SocketAddr> {
        self.bound.lock().iter().map(|bound| bound.address).collect()
    }

    /// New sockets are bound before anything changes, so a file that cannot be used has no effect.
    pub(crate) fn reload(&self) -> Result<(), SettingsError> {
        let mut bound = self.bound.lock();
        let prepared = self.gateway.read_again().and_then(|snapshot| {
            let sockets = bind(&snapshot, &bound, &mut Inherited::default())
                .map_err(|error| SettingsError::new("listen", error))?;
            Ok((snapshot, sockets))
        });
        self.reloads[usize::from(prepared.is_err())].increment();
        let (snapshot, sockets) =
            prepared.inspect_err(|error| log::error!("nothing was reloaded: {error}"))?;
        let configs = snapshot.listeners.all.clone();
        self.gateway.apply(snapshot);
        self.listen(&mut bound, configs, sockets);
        log::info!("reloaded {}", self.gateway.resources.source.name());
        Ok(())
    }

    /// Connections on a listener that is gone are served until they close.
    fn listen(
        &self,
        bound: &mut Vec<Bound>,
        configs: Vec<Arc<ListenerConfig>>,
        sockets: Vec<Socket>,
    ) {
        let mut earlier: Vec<_> = bound.drain(..).map(Some).collect();
        for (config, socket) in configs.into_iter().zip(sockets) {
            bound.extend(match socket {
                Socket::Kept(position) => {
                    earlier[position].take().inspect(|kept| kept.config.store(config))
                }
                Socket::New([socket, copy], address) => {
                    let ((stop, stopping), (has_stopped, stopped)) =
                        (oneshot::channel(), oneshot::channel());
                    let config = Arc::new(ArcSwap::new(config));
                    let acceptor = Acceptor {
                        config: config.clone(),
                        workers: self.workers.clone(),
                        _has_stopped: has_stopped,
                    };
                    self.workers.run_on_first(move |_| acceptor.run(copy, stopping));
                    Some(Bound { socket, address, config, stop, stopped })
                }
            });
        }
        let https = bound.iter().find(|bound| bound.config.load().tls.is_some());
        self.gateway.https_port.store(https.map_or(443, |bound| bound.address.port()), Relaxed);
    }

    /// Starts a new process on these sockets and the admin listener's.
    pub(crate) fn upgrade(&self, admin: Option<&TcpListener>) {
        if self.has_successor() {
            return log::warn!("an upgrade is already under way");
        }
        let bound = self.bound.lock();
        let sockets =
            bound.iter().map(|bound| &bound.socket).chain(admin).map(TcpListener::try_clone);
        match sockets.collect::<Result<_, _>>().and_then(upgrade::start_successor) {
            Ok(child) => {
                log::info!("started process {} to take over", child.id());
                *self.successor.lock() = Some(child);
            }
            Err(error) => {
                log::error!("the new process could not be started, so this one goes on: {error}")
            }
        }
    }

    /// Whether a new process has been started and is still running.
    pub(crate) fn has_successor(&self) -> bool {
        let mut successor = self.successor.lock();
        if let Some(status) = successor.as_mut().and_then(|child| child.try_wait().ok()?) {
            log::error!("the new process ended with {status}, so this one goes on");
            *successor = None;
        }
        successor.is_some()
    }

    /// Stops accepting, and waits for the requests in flight unless it is not `graceful`.
    pub(crate) async fn stop(&self, graceful: bool) {
        let bound = std::mem::take(&mut *self.bound.lock());
        let stopped: Vec<_> =
            bound.into_iter().map(|Bound { stop, stopped, .. }| (drop(stop), stopped).1).collect();
        let limit = if graceful {
            self.gateway.snapshot.load().process.drain_timeout
        } else {
            Duration::ZERO
        };
        futures_util::future::join_all(stopped).await;
        self.workers.drain(limit).await;
    }
}

enum Socket {
    /// The position of a socket that is bound already.
    Kept(usize),
    /// A socket, with a copy for its acceptor.
    New([TcpListener; 2], SocketAddr),
}

fn bind(
    snapshot: &Snapshot,
    bound: &[Bound],
    inherited: &mut Inherited,
) -> Result<Vec<Socket>, StartError> {
    let mut unused: Vec<_> = bound.iter().enumerate().collect();
    let socket_for = |config: &Arc<ListenerConfig>| {
        if let Some(same) =
            unused.iter().position(|(_, bound)| bound.config.load().address == config.address)
        {
            return Ok(Socket::Kept(unused.remove(same).0));
        }
        let socket = inherited.take_or_bind(&config.address, None)?;
        let (copy, address) = socket
            .try_clone()
            .and_then(|copy| Ok((copy, socket.local_addr()?)))
            .map_err(|error| StartError::other("listen", error))?;
        log::info!("gateway is listening on {address}");
        Ok(Socket::New([socket, copy], address))
    };
    snapshot.listeners.all.iter().map(socket_for).collect()
}
