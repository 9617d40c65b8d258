use std::{io, sync::mpsc, thread};

use tokio::sync::oneshot;

type Job = Box<dyn FnOnce() + Send>;

/// A connection's own thread, which ends when this is dropped. On a shared pool, each thread that
/// ever ran a large statement would keep that much memory.
pub(super) struct Thread(mpsc::Sender<Job>);

impl Thread {
    pub(super) fn start() -> io::Result<Self> {
        let (sender, jobs) = mpsc::channel::<Job>();
        let work = move || jobs.into_iter().for_each(|job| job());
        thread::Builder::new().name("sqlite".into()).spawn(work)?;
        Ok(Self(sender))
    }

    /// None if the thread has panicked.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        let (sender, outcome) = oneshot::channel();
        self.0.send(Box::new(move || drop(sender.send(work())))).ok()?;
        outcome.await.ok()
    }
}
