use std::net::SocketAddr;
use std::thread::{self, JoinHandle};

use actix_web::rt::System;
use tokio::sync::oneshot;

use crate::{Env, Running, StartError};

/// A service on a thread of its own, for tests and for embedding. Dropping it stops it at once.
pub struct Background {
    addresses: Vec<SocketAddr>,
    stop: Option<oneshot::Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

impl Background {
    /// Calls `start` with `variables`, over defaults of a free port, two workers and no logs.
    pub fn start(
        variables: &[(&str, &str)],
        start: impl AsyncFnOnce(Env) -> Result<Running, StartError> + Send + 'static,
    ) -> Result<Self, StartError> {
        let defaults = [("PORT", "0"), ("WORKERS", "2"), ("LOG_LEVEL", "off")];
        let env: Env = defaults.iter().chain(variables).copied().collect();
        let (started, outcome) = std::sync::mpsc::channel();
        let (stop, stopped) = oneshot::channel();
        let thread = thread::spawn(move || {
            System::new().block_on(async {
                match start(env).await {
                    Err(error) => drop(started.send(Err(error))),
                    Ok(running) => {
                        let _ = started.send(Ok(running.addresses().to_vec()));
                        match stopped.await {
                            Ok(()) => running.stop().await,
                            Err(_) => running.finish(false).await,
                        }
                    }
                }
            });
        });
        let addresses = outcome.recv().map_err(|_| StartError::other("start", "it panicked"))??;
        Ok(Self { addresses, stop: Some(stop), thread: Some(thread) })
    }

    /// The main listener.
    pub fn address(&self) -> SocketAddr {
        self.addresses[0]
    }

    /// Every listener.
    pub fn addresses(&self) -> &[SocketAddr] {
        &self.addresses
    }

    /// Stops as SIGTERM would, and returns when it has.
    pub fn stop(mut self) {
        if let Some(stop) = self.stop.take() {
            let _ = stop.send(());
        }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.stop = None;
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}
