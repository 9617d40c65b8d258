//! Group commit: one writer takes whatever is queued and commits it once.

use std::thread;

use chassis::StartError;
use sql::Error;
use tokio::sync::{mpsc, oneshot};

/// Bounds how long one transaction holds its locks.
const MAX_BATCH: usize = 512;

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

type Reply<Verdict> = oneshot::Sender<Result<Verdict, WriteError>>;

/// The queue to a writer, which ends when this is dropped.
pub struct GroupCommit<Write, Verdict>(mpsc::Sender<(Write, Reply<Verdict>)>);

impl<Write: Send + 'static, Verdict: Send + 'static> GroupCommit<Write, Verdict> {
    /// `commit` stores a batch durably, and gives a verdict for each write in it. It has a thread
    /// of its own, so that no request's end can cut a transaction short. `name_of` is for the log.
    pub fn start(
        capacity: usize,
        name_of: fn(&Write) -> &str,
        commit: impl AsyncFnMut(&[Write]) -> Result<Vec<Verdict>, Error> + Send + 'static,
    ) -> Result<Self, StartError> {
        let failed = |error| StartError::other("the writer", error);
        let (sender, queue) = mpsc::channel(capacity);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(failed)?;
        let work = move || runtime.block_on(write_all(queue, name_of, commit));
        thread::Builder::new().name("writer".into()).spawn(work).map_err(failed)?;
        Ok(Self(sender))
    }

    /// If this future is dropped, the write is wholly applied or not at all.
    pub async fn write(&self, write: Write) -> Result<Verdict, WriteError> {
        let (reply, verdict) = oneshot::channel();
        self.0.try_send((write, reply)).map_err(|_| WriteError::QueueFull)?;
        verdict.await.map_err(|_| WriteError::OutcomeUnknown)?
    }
}

async fn write_all<Write, Verdict>(
    mut queue: mpsc::Receiver<(Write, Reply<Verdict>)>,
    name_of: fn(&Write) -> &str,
    mut commit: impl AsyncFnMut(&[Write]) -> Result<Vec<Verdict>, Error>,
) {
    let mut waiting = Vec::new();
    let mut healthy = true;
    while queue.recv_many(&mut waiting, MAX_BATCH).await > 0 {
        // Work that nobody waits for any more would only delay the rest.
        let mut parts: Vec<(Vec<Write>, Vec<Reply<Verdict>>)> =
            vec![waiting.drain(..).filter(|(_, reply)| !reply.is_closed()).unzip()];
        while let Some((mut batch, mut replies)) = parts.pop().filter(|part| !part.0.is_empty()) {
            let verdicts = match commit(&batch).await {
                Ok(verdicts) => verdicts.into_iter().map(Ok).collect(),
                // Halve the batch until the request that the database objects to stands alone.
                Err(Error::Refused(_) | Error::Corrupt(_)) if batch.len() > 1 => {
                    let half = batch.len() / 2;
                    parts.push((batch.split_off(half), replies.split_off(half)));
                    parts.push((batch, replies));
                    continue;
                }
                Err(error @ Error::Refused(_)) => {
                    log::error!("{} was not stored: {error}", name_of(&batch[0]));
                    vec![Err(WriteError::NotStorable)]
                }
                Err(error) => {
                    if std::mem::take(&mut healthy) {
                        log::error!("cannot commit: {error}");
                    }
                    // Dropping the replies tells each caller that the outcome is unknown.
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
