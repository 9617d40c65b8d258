//! The threads that serve connections. Each has a runtime of its own, and shares no task.

use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use transport::{SocketCost, SocketMemory};

use super::connection::{Accepted, serve_connection};
use super::worker_state::WorkerState;
use crate::routing::Gateway;

/// Waking every connection is dear, so idle ones are asked to close at most this often.
const EVICTION_INTERVAL: Duration = Duration::from_millis(500);
const DRAIN_POLL: Duration = Duration::from_millis(5);

type Job = Box<dyn FnOnce(&Rc<WorkerState>) + Send>;

enum Command {
    /// The queue is bounded, since each connection in it holds a place.
    Run(Job),
    /// Finishes the connections within this time, and then drops the sender.
    Drain(Duration, oneshot::Sender<()>),
}

struct Worker {
    commands: mpsc::UnboundedSender<Command>,
    connections: Arc<AtomicUsize>,
}

pub(super) struct Workers {
    all: Vec<Worker>,
    max_connections: usize,
    memory: SocketMemory,
    last_eviction: Mutex<Option<Instant>>,
}

/// Counts a connection against its worker.
pub(super) struct Place(Arc<AtomicUsize>);

impl Drop for Place {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl Workers {
    pub(super) fn start(gateway: &Arc<Gateway>, count: usize) -> io::Result<Arc<Self>> {
        let start = |number| {
            let ((commands, inbox), connections) =
                (mpsc::unbounded_channel(), Arc::<AtomicUsize>::default());
            let (gateway, counted) = (gateway.clone(), connections.clone());
            let (report, started) = std::sync::mpsc::channel();
            std::thread::Builder::new().name(format!("gateway-{number}")).spawn(move || {
                match tokio::runtime::Builder::new_current_thread()
                    .enable_all()
                    .build_local(Default::default())
                {
                    Ok(runtime) => {
                        drop(report);
                        runtime.block_on(work(&gateway, inbox, &counted));
                        // A DNS lookup that hangs must not hold up the exit.
                        runtime.shutdown_background();
                    }
                    Err(error) => drop(report.send(error)),
                }
            })?;
            started.recv().map_or(Ok(Worker { commands, connections }), Err)
        };
        Ok(Arc::new(Self {
            all: (0..count).map(start).collect::<io::Result<_>>()?,
            max_connections: gateway.snapshot.load().process.max_connections,
            memory: gateway.resources.memory.clients.clone(),
            last_eviction: None.into(),
        }))
    }

    fn spawn_on<F: Future<Output = ()> + 'static>(
        &self,
        worker: usize,
        task: impl FnOnce(Rc<WorkerState>) -> F + Send + 'static,
    ) {
        let spawn = |state: &Rc<WorkerState>| drop(tokio::task::spawn_local(task(state.clone())));
        // It fails only once the worker has stopped.
        let _ = self.all[worker].commands.send(Command::Run(Box::new(spawn)));
    }

    /// Acceptors run there, so that a gateway with one worker never wakes another thread.
    pub(super) fn run_on_first<F: Future<Output = ()> + 'static>(
        &self,
        task: impl FnOnce(Rc<WorkerState>) -> F + Send + 'static,
    ) {
        self.spawn_on(0, task);
    }

    /// The worker for a new connection, with its place and its memory, if there is room.
    pub(super) fn admit(
        &self,
        buffer_bytes: usize,
        is_tls: bool,
    ) -> Option<(usize, Place, SocketCost)> {
        let counts = self.all.iter().map(|worker| worker.connections.load(Relaxed));
        let (worker, _) = counts.clone().enumerate().min_by_key(|(_, count)| *count)?;
        let cost = (counts.sum::<usize>() < self.max_connections)
            .then(|| self.memory.reserve(buffer_bytes, is_tls))??;
        let connections = &self.all[worker].connections;
        connections.fetch_add(1, Relaxed);
        Some((worker, Place(connections.clone()), cost))
    }

    pub(super) fn serve(&self, worker: usize, accepted: Accepted, place: Place) {
        self.spawn_on(worker, |state| async move {
            serve_connection(accepted, state).await;
            drop(place);
        });
    }

    pub(super) fn close_idle_connections(&self) {
        let mut last = self.last_eviction.lock();
        if last.is_none_or(|last| last.elapsed() >= EVICTION_INTERVAL) {
            *last = Some(Instant::now());
            (0..self.all.len()).for_each(|worker| {
                self.spawn_on(worker, |state| async move { state.evict_idle_connections() })
            });
        }
    }

    pub(super) async fn drain(&self, limit: Duration) {
        let drain = |worker: &Worker| {
            let (sender, drained) = oneshot::channel();
            let _ = worker.commands.send(Command::Drain(limit, sender));
            drained
        };
        futures_util::future::join_all(self.all.iter().map(drain)).await;
    }
}

async fn work(
    gateway: &Arc<Gateway>,
    mut inbox: mpsc::UnboundedReceiver<Command>,
    connections: &AtomicUsize,
) {
    let state = Rc::new(WorkerState::new(gateway));
    while let Some(command) = inbox.recv().await {
        let (limit, _drained) = match command {
            Command::Run(run) => {
                run(&state);
                continue;
            }
            Command::Drain(limit, drained) => (limit, drained),
        };
        state.begin_draining();
        let began = Instant::now();
        while connections.load(Relaxed) > 0 && began.elapsed() < limit {
            tokio::time::sleep(DRAIN_POLL).await;
        }
        if let open @ 1.. = connections.load(Relaxed)
            && !limit.is_zero()
        {
            log::warn!("drain_timeout has passed, so {open} connections are being closed");
        }
        return;
    }
}
