//! Group commit: one writer takes whatever is queued and commits it once.

use std::{thread, time::Duration};

use chassis::{Problem, StartError};
use resilience::LimitedLog;
use sql::Error;
use tokio::sync::{mpsc, oneshot};

/// A group takes no more writes once it has this many rows. That bounds how long one transaction
/// holds its locks.
const FULL_GROUP: usize = 4000;

/// Something that a [`GroupCommit`] stores.
pub trait Write: Send + 'static {
    /// What the log calls it.
    fn name(&self) -> &str;

    /// About how many rows it stores.
    fn rows(&self) -> usize {
        1
    }
}

/// Why a write has no verdict. Sending the same request again is safe after each.
#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    /// Nothing was stored.
    #[error("there are too many writes waiting, and this attempt stored nothing")]
    QueueFull,
    /// The commit failed, or its answer was lost.
    #[error("the database is unavailable, and the request may or may not be stored")]
    OutcomeUnknown,
    /// The database objects to this very write. Its reason is in the log.
    #[error("the database refused to store the request")]
    NotStorable,
}

impl From<WriteError> for Problem {
    fn from(error: WriteError) -> Self {
        match error {
            WriteError::QueueFull => Self::overloaded(error),
            WriteError::OutcomeUnknown => {
                Self::unavailable(error).code("outcome_unknown").retry_after(Duration::from_secs(1))
            }
            WriteError::NotStorable => Self::refused(error).code("not_storable"),
        }
    }
}

type Reply<Verdict> = oneshot::Sender<Result<Verdict, WriteError>>;

/// The queue to a writer, which ends when this is dropped.
pub struct GroupCommit<W, Verdict>(mpsc::Sender<(W, Reply<Verdict>)>);

impl<W: Write, Verdict: Send + 'static> GroupCommit<W, Verdict> {
    /// `commit` stores a group durably, and gives a verdict for each write in it. It has a thread
    /// of its own, so that no request's end can cut a transaction short.
    pub fn start(
        capacity: usize,
        commit: impl AsyncFnMut(&[W]) -> Result<Vec<Verdict>, Error> + Send + 'static,
    ) -> Result<Self, StartError> {
        let failed = |error| StartError::other("the writer", error);
        let (sender, queue) = mpsc::channel(capacity);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(failed)?;
        let work = move || runtime.block_on(write_all(queue, commit));
        thread::Builder::new().name("writer".into()).spawn(work).map_err(failed)?;
        Ok(Self(sender))
    }

    /// If this future is dropped, the write is wholly applied or not at all.
    pub async fn write(&self, write: W) -> Result<Verdict, WriteError> {
        let (reply, verdict) = oneshot::channel();
        self.0.try_send((write, reply)).map_err(|_| WriteError::QueueFull)?;
        verdict.await.map_err(|_| WriteError::OutcomeUnknown)?
    }
}

/// Waits for a write, and takes those behind it too. None once the queue is dropped.
async fn next_group<W: Write, Verdict>(
    queue: &mut mpsc::Receiver<(W, Reply<Verdict>)>,
) -> Option<(Vec<W>, Vec<Reply<Verdict>>)> {
    let (mut writes, mut replies, mut rows) = (Vec::new(), Vec::new(), 0);
    while rows < FULL_GROUP {
        let next =
            if writes.is_empty() { Some(queue.recv().await?) } else { queue.try_recv().ok() };
        let Some((write, reply)) = next else { break };
        // Work that nobody waits for any more would only delay the rest.
        if !reply.is_closed() {
            rows += write.rows();
            writes.push(write);
            replies.push(reply);
        }
    }
    Some((writes, replies))
}

async fn write_all<W: Write, Verdict>(
    mut queue: mpsc::Receiver<(W, Reply<Verdict>)>,
    mut commit: impl AsyncFnMut(&[W]) -> Result<Vec<Verdict>, Error>,
) {
    let (failures, mut healthy) = (LimitedLog::new(), true);
    while let Some(group) = next_group(&mut queue).await {
        let mut parts = vec![group];
        while let Some((mut writes, mut replies)) = parts.pop() {
            let verdicts = match commit(&writes).await {
                Ok(verdicts) => verdicts.into_iter().map(Ok).collect(),
                // Halve the group until the request that the database objects to stands alone.
                Err(Error::Refused(_) | Error::Corrupt(_)) if writes.len() > 1 => {
                    let half = writes.len() / 2;
                    parts.push((writes.split_off(half), replies.split_off(half)));
                    parts.push((writes, replies));
                    continue;
                }
                Err(error @ Error::Refused(_)) => {
                    failures.warn(format_args!("{} was not stored: {error}", writes[0].name()));
                    vec![Err(WriteError::NotStorable)]
                }
                Err(error) => {
                    failures.warn(format_args!("cannot commit: {error}"));
                    healthy = false;
                    // Dropping the replies tells each client that the outcome is unknown.
                    continue;
                }
            };
            if !std::mem::replace(&mut healthy, true) {
                log::info!("commits succeed again");
            }
            for (reply, verdict) in replies.into_iter().zip(verdicts) {
                _ = reply.send(verdict);
            }
        }
    }
}
