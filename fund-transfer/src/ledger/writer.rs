//! Group commit: one writer takes whatever is queued and commits it once.

use std::{io, thread};

use sql::{Database, Error};
use tokio::sync::{mpsc, oneshot};

use super::{
    commit::Committer,
    posting::Posting,
    rules::{Refusal, Verdict},
};

/// Bounds how long one transaction holds the ledger's lock.
const MAX_BATCH: usize = 512;

/// Why a posting has no verdict. Sending the same id again is safe after either.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WriteError {
    #[error("the ledger has too many writes waiting, and this attempt stored nothing")]
    QueueFull,
    #[error("the ledger's database is unavailable, and the request may or may not be stored")]
    OutcomeUnknown,
}

type Reply = oneshot::Sender<Verdict>;

/// The queue to the writer, which ends when this is dropped.
pub(super) struct Writer(mpsc::Sender<(Posting, Reply)>);

impl Writer {
    /// The writer has a thread of its own, so that no request's end can cut a transaction short.
    pub(super) fn start(
        database: Database,
        capacity: usize,
        on_commit: impl Fn(usize) + Send + 'static,
    ) -> io::Result<Self> {
        let (sender, queue) = mpsc::channel(capacity);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let work = move || runtime.block_on(write_all(database, queue, on_commit));
        thread::Builder::new().name("ledger-writer".into()).spawn(work)?;
        Ok(Self(sender))
    }

    pub(super) async fn post(&self, posting: Posting) -> Result<Verdict, WriteError> {
        let (reply, verdict) = oneshot::channel();
        self.0.try_send((posting, reply)).map_err(|_| WriteError::QueueFull)?;
        verdict.await.map_err(|_| WriteError::OutcomeUnknown)
    }
}

async fn write_all(
    database: Database,
    mut queue: mpsc::Receiver<(Posting, Reply)>,
    on_commit: impl Fn(usize),
) {
    let mut committer = Committer::new(database);
    let mut waiting = Vec::new();
    let mut healthy = true;
    while queue.recv_many(&mut waiting, MAX_BATCH).await > 0 {
        // Work that nobody waits for any more would only delay the rest.
        let mut parts: Vec<(Vec<Posting>, Vec<Reply>)> =
            vec![waiting.drain(..).filter(|(_, reply)| !reply.is_closed()).unzip()];
        while let Some((mut batch, mut replies)) = parts.pop().filter(|part| !part.0.is_empty()) {
            let verdicts = match committer.commit(&batch).await {
                Ok(verdicts) => {
                    on_commit(verdicts.len());
                    verdicts
                }
                // Halve the batch until the request that the database objects to stands alone.
                Err(Error::Refused(_) | Error::Corrupt(_)) if batch.len() > 1 => {
                    let half = batch.len() / 2;
                    parts.push((batch.split_off(half), replies.split_off(half)));
                    parts.push((batch, replies));
                    continue;
                }
                Err(error @ Error::Refused(_)) => {
                    log::error!("request {} was not stored: {error}", batch[0].instruction.id);
                    vec![Err(Refusal::NotStorable)]
                }
                Err(error) => {
                    if std::mem::take(&mut healthy) {
                        log::error!("the ledger cannot commit: {error}");
                    }
                    // Dropping the replies tells each caller that the outcome is unknown.
                    continue;
                }
            };
            if !std::mem::replace(&mut healthy, true) {
                log::info!("the ledger commits again");
            }
            for (reply, verdict) in replies.into_iter().zip(verdicts) {
                _ = reply.send(verdict);
            }
        }
    }
}
