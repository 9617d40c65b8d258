//! Saves results by count, bytes and time, and holds the fetcher back when it falls behind.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    time::Duration,
};

use tokio::{sync::Notify, time};

use super::{RunError, Sink, StoreError, Summary, Tally, TaskResult, store_retry::retry_store};
use crate::Value;

const FLUSH_BYTES: usize = 2 << 20;
const FLUSH_TIME: Duration = Duration::from_millis(500);
/// So many results that cannot be stored in any form mean that the table is wrong, not they.
const MOST_UNSTORABLE: u64 = 1000;

/// Results that are waiting to be saved.
pub(super) struct Outbox {
    batch_size: usize,
    results: RefCell<VecDeque<TaskResult>>,
    bytes: Cell<usize>,
    closed: Cell<bool>,
    batch_ready: Notify,
    /// Told when the writer has taken a batch.
    pub room: Notify,
}

impl Outbox {
    pub(super) fn new(batch_size: usize) -> Self {
        let (results, bytes, closed, batch_ready, room) = Default::default();
        Self { batch_size, results, bytes, closed, batch_ready, room }
    }

    pub(super) fn push(&self, result: TaskResult) {
        self.bytes.update(|bytes| bytes + result.size());
        self.results.borrow_mut().push_back(result);
        if self.holds_batches(1) {
            self.batch_ready.notify_one();
        }
    }

    /// While this holds, no request is sent.
    pub(super) fn is_full(&self) -> bool {
        self.holds_batches(2)
    }

    pub(super) fn close(&self) {
        self.closed.set(true);
        self.batch_ready.notify_one();
    }

    fn holds_batches(&self, batches: usize) -> bool {
        self.results.borrow().len() >= batches * self.batch_size
            || self.bytes.get() >= batches * FLUSH_BYTES
    }

    /// The next batch, which is empty only at the end.
    async fn take(&self) -> Vec<TaskResult> {
        while !self.holds_batches(1) && !self.closed.get() {
            let waited = time::timeout(FLUSH_TIME, self.batch_ready.notified()).await.is_err();
            if waited && self.bytes.get() > 0 {
                break;
            }
        }
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while batch.len() < self.batch_size
            && bytes < FLUSH_BYTES
            && let Some(result) = self.results.borrow_mut().pop_front()
        {
            bytes += result.size();
            batch.push(result);
        }
        self.bytes.update(|waiting| waiting - bytes);
        self.room.notify_one();
        batch
    }
}

pub(super) struct Writer<'a, Si> {
    pub sink: &'a Si,
    pub tally: &'a Tally,
    /// Whether the run would wait for ever for a result that cannot be stored.
    pub is_shared: bool,
    /// In continuous mode, where the provider learns of saved keys.
    pub saved: Option<&'a RefCell<Vec<Value>>>,
}

impl<Si: Sink> Writer<'_, Si> {
    pub(super) async fn run(&self, outbox: &Outbox) -> Result<(), RunError> {
        let mut last_refusal = None;
        loop {
            let batch = outbox.take().await;
            let at_the_end = batch.is_empty();
            last_refusal = self.store(batch).await.map_err(RunError::Sink)?.or(last_refusal);
            let Summary { unstorable, saved, .. } = *self.tally.borrow();
            // A continuous run has no end at which to report that it stores nothing.
            let hopeless = unstorable > MOST_UNSTORABLE
                || self.saved.is_some() && saved == 0
                || self.is_shared;
            match last_refusal {
                Some(why) if at_the_end || hopeless => {
                    return Err(RunError::Unstorable(unstorable, why));
                }
                None if at_the_end => break,
                _ => {}
            }
        }
        self.sink.finish().await;
        Ok(())
    }

    /// Halves a refused batch until each refused result stands alone. Returns the reason for the
    /// last result that could not be stored even without its body.
    async fn store(&self, batch: Vec<TaskResult>) -> Result<Option<String>, StoreError> {
        let (mut parts, mut unstorable) = (vec![(batch, false)], None);
        // After any error, a result may be there already: a commit can outlive its connection.
        let mut in_doubt = false;
        while let Some((mut part, stripped)) = parts.pop() {
            let saving = retry_store("the sink", None, async || {
                let outcome = self.save(&mut part, in_doubt).await;
                in_doubt |= outcome.is_err();
                outcome
            });
            match saving.await {
                Ok(()) => {}
                Err(StoreError::Refused(_)) if part.len() > 1 => {
                    parts.push((part.split_off(part.len() / 2), false));
                    parts.push((part, false));
                }
                Err(StoreError::Refused(why)) if !stripped => {
                    // PostgreSQL's reason can quote the very text that it cannot store.
                    let why = chassis::shortened(why.replace('\0', ""));
                    for result in &mut part {
                        (result.body, result.error_kind) = (None, Some("sinkRefused"));
                        result.error = Some(format!("the sink refused the result: {why}"));
                    }
                    parts.push((part, true));
                }
                Err(StoreError::Refused(why)) => {
                    part.iter()
                        .for_each(|result| log::error!("cannot store {}: {why}", result.task_id));
                    self.tally.borrow_mut().unstorable += 1;
                    unstorable = Some(why);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(unstorable)
    }

    /// Leaves in `part` what is still to be saved.
    async fn save(&self, part: &mut Vec<TaskResult>, in_doubt: bool) -> Result<(), StoreError> {
        let ids = |wanted: fn(&TaskResult) -> bool| {
            part.iter().filter(move |result| wanted(result)).map(|result| &*result.task_id)
        };
        let replaced: Vec<_> = ids(|result| result.replaces).collect();
        if !replaced.is_empty() {
            self.sink.discard(&replaced).await?;
        }
        if in_doubt {
            // What a sink holds for a row that is being replaced may be the old result.
            let new: Vec<_> = ids(|result| !result.replaces).collect();
            let held = self.sink.held(&new).await?;
            self.count(part.extract_if(.., |result| held.contains(&result.task_id)));
        }
        if !part.is_empty() {
            self.sink.save(part).await?;
        }
        self.count(part.drain(..));
        Ok(())
    }

    fn count(&self, results: impl Iterator<Item = TaskResult>) {
        let mut tally = self.tally.borrow_mut();
        for result in results {
            tally.count(&result);
            if let Some(saved) = self.saved {
                saved.borrow_mut().push(result.key);
            }
        }
    }
}
