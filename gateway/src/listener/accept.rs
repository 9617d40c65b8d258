//! Accepts a listener's connections, and hands each to the worker that has the fewest.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use resilience::LimitedLog;
use tokio::net::TcpListener;
use tokio::sync::oneshot;

use super::connection::{Accepted, HTTP1_BYTES};
use super::worker::Workers;
use crate::routing::ListenerConfig;

/// The pause before trying again for a descriptor, for memory or for a place.
const PAUSE: Duration = Duration::from_millis(20);

static SHORTAGES: LimitedLog = LimitedLog::new();

pub(super) struct Acceptor {
    pub(super) config: Arc<ArcSwap<ListenerConfig>>,
    pub(super) workers: Arc<Workers>,
    /// Its receiver resolves when the acceptor is dropped.
    pub(super) _has_stopped: oneshot::Sender<()>,
}

impl Acceptor {
    /// Runs until the sender of `stopping` is dropped.
    pub(super) async fn run(self, socket: std::net::TcpListener, stopping: oneshot::Receiver<()>) {
        let socket = match TcpListener::from_std(socket) {
            Ok(socket) => socket,
            Err(error) => {
                return log::error!(
                    "{} accepts no connections: {error}",
                    self.config.load().address
                );
            }
        };
        let accepting = async {
            loop {
                match socket
                    .accept()
                    .await
                    .and_then(|(stream, peer)| Ok((stream.into_std()?, peer.ip())))
                {
                    Ok(mut waiting) => {
                        while let Err(unserved) = self.hand_over(waiting) {
                            self.make_room("max_connections or memory_budget is reached").await;
                            waiting = unserved;
                        }
                    }
                    Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                    Err(error) => self.make_room(error).await,
                }
            }
        };
        tokio::select! {
            () = accepting => {}
            _ = stopping => {}
        }
        // Closing the socket would reset the connections that the kernel has already completed.
        let Ok(socket) = socket.into_std() else { return };
        for (stream, peer) in std::iter::from_fn(|| socket.accept().ok()).take(4096) {
            if stream.set_nonblocking(true).is_ok() {
                drop(self.hand_over((stream, peer.ip())));
            }
        }
    }

    fn hand_over(&self, (stream, peer): Waiting) -> Result<(), Waiting> {
        let config = self.config.load_full();
        match self.workers.admit(HTTP1_BYTES, config.tls.is_some()) {
            Some((worker, place, cost)) => {
                self.workers.serve(worker, Accepted { stream, peer, config, cost }, place);
                Ok(())
            }
            None => Err((stream, peer)),
        }
    }

    /// New connections wait in the kernel's queue, and idle ones are closed in their favour.
    async fn make_room(&self, cause: impl std::fmt::Display) {
        SHORTAGES.warn(format_args!(
            "new connections must wait, and idle ones are being closed: {cause}"
        ));
        self.workers.close_idle_connections();
        tokio::time::sleep(PAUSE).await;
    }
}

type Waiting = (std::net::TcpStream, std::net::IpAddr);
