//! Goes through the source and hands over the rows that still need a result.

use std::{cell::RefCell, collections::HashSet, time::Duration};

use jiff::Timestamp;
use tokio::{sync::mpsc, time};

use super::{
    Options, RunError, Sink, Source, Tally, pager::Pager, shared::Membership,
    store_retry::retry_store, task::Task,
};
use crate::{Row, Value};

/// The most tasks, and about the most bytes, that are handed over or looked up at a time.
const CHUNK: (usize, usize) = (1000, 1 << 20);
/// In a shared run, the pause before looking again at the rows that other workers have.
const SHARED_PAUSE: Duration = Duration::from_millis(500);

pub(super) struct Provider<'a, So, Si> {
    pub pager: Pager<'a, So>,
    pub sink: &'a Si,
    pub options: &'a Options,
    pub tally: &'a Tally,
    pub run_id: &'a str,
    /// False if no other process, or earlier round, can have saved a result under this run id.
    pub may_be_held: bool,
    pub membership: Option<&'a Membership<'a>>,
    /// In continuous mode, the keys that are in flight or unsaved.
    pub busy: HashSet<Value>,
    /// Keys that the writer has saved. They stay busy until the next page is asked for, since a
    /// page that was read before the save still shows them as due.
    pub saved: Option<&'a RefCell<Vec<Value>>>,
    /// How many more rows may be handed over.
    pub allowance: u64,
}

/// What one pass through the source found.
#[derive(Default)]
pub(super) struct Round {
    /// Rows without a result.
    pub pending: u64,
    pub held: u64,
    pub held_failed: u64,
}

impl<So: Source, Si: Sink> Provider<'_, So, Si> {
    /// Gives the last round, unless the limit cut it short.
    pub(super) async fn run(
        mut self,
        tasks: mpsc::Sender<Vec<Task>>,
    ) -> Result<Option<Round>, RunError> {
        loop {
            let Some(round) = self.round(&tasks).await? else { return Ok(None) };
            match self.options.continuous {
                Some(continuous) if round.pending == 0 => time::sleep(continuous.sleep).await,
                Some(_) => {}
                // A worker that has rows now may die before it has saved them.
                None if self.membership.is_some() && round.pending > 0 => {
                    time::sleep(SHARED_PAUSE).await
                }
                None => return Ok(Some(round)),
            }
        }
    }

    async fn round(&mut self, out: &mpsc::Sender<Vec<Task>>) -> Result<Option<Round>, RunError> {
        let mut round = Round::default();
        loop {
            for key in self.saved.map(RefCell::take).unwrap_or_default() {
                self.busy.remove(&key);
            }
            let mut rows = self.pager.next().await?.into_iter();
            if rows.len() == 0 {
                return Ok(Some(round));
            }
            while rows.len() > 0 {
                let mut tasks = self.next_chunk(&mut rows);
                self.drop_held(&mut tasks, &mut round).await?;
                round.pending += tasks.len() as u64;
                if !self.hand_over(tasks, out).await? {
                    return Ok(None);
                }
                tokio::task::yield_now().await;
            }
        }
    }

    fn next_chunk(&self, rows: &mut impl Iterator<Item = (Value, Row)>) -> Vec<Task> {
        let stale_before = self.options.continuous.map(|mode| Timestamp::now() - mode.freshness);
        let mut due = rows.filter(|(key, row)| {
            stale_before.is_none() || row.corr_ts < stale_before && !self.busy.contains(key)
        });
        let (mut tasks, mut bytes) = (Vec::new(), 0);
        while tasks.len() < CHUNK.0
            && bytes < CHUNK.1
            && let Some((key, row)) = due.next()
        {
            let task = Task::new(self.run_id, key, row);
            bytes += task.size;
            tasks.push(task);
        }
        tasks
    }

    async fn held(&self, tasks: &[Task]) -> Result<HashSet<String>, RunError> {
        if tasks.is_empty() || !self.may_be_held {
            return Ok(HashSet::new());
        }
        let ids: Vec<_> = tasks.iter().map(|task| &*task.id).collect();
        let held = retry_store("the sink", None, async || self.sink.held(&ids).await).await;
        held.map_err(RunError::Sink)
    }

    async fn drop_held(&self, tasks: &mut Vec<Task>, round: &mut Round) -> Result<(), RunError> {
        let mut held = self.held(tasks).await?;
        if held.is_empty() {
            return Ok(());
        }
        let ids: Vec<_> = held.iter().map(String::as_str).collect();
        let failed = retry_store("the sink", None, async || self.sink.failed(&ids).await).await;
        let mut failed = failed.map_err(RunError::Sink)?;
        if self.options.retry_failed {
            tasks.iter_mut().for_each(|task| task.replaces = failed.contains(&task.id));
            failed.drain().for_each(|id| _ = held.remove(&id));
        }
        tasks.retain(|task| !held.contains(&task.id));
        round.held += held.len() as u64;
        round.held_failed += failed.len() as u64;
        let mut tally = self.tally.borrow_mut();
        if self.membership.is_none() {
            tally.already_done += held.len() as u64;
            tally.already_failed += failed.len() as u64;
        } else {
            // Each round meets the same results again, and this worker's own among them.
            tally.already_done = tally.already_done.max(round.held.saturating_sub(tally.saved));
        }
        Ok(())
    }

    /// False once no more rows are wanted.
    async fn hand_over(
        &mut self,
        tasks: Vec<Task>,
        out: &mpsc::Sender<Vec<Task>>,
    ) -> Result<bool, RunError> {
        let mut tasks = tasks.into_iter();
        while tasks.len() > 0 && self.allowance > 0 {
            let Ok(place) = out.reserve().await else { return Ok(false) };
            let most = self.membership.map_or(usize::MAX, Membership::claim_size);
            let most = most.min(self.allowance.try_into().unwrap_or(usize::MAX));
            let mut chunk: Vec<_> = tasks.by_ref().take(most).collect();
            if let Some(membership) = self.membership {
                self.claim(membership, &mut chunk).await?;
            }
            if self.saved.is_some() {
                self.busy.extend(chunk.iter().map(|task| task.key.clone()));
            }
            self.allowance -= chunk.len() as u64;
            if !chunk.is_empty() {
                place.send(chunk);
            }
        }
        Ok(self.allowance > 0)
    }

    async fn claim(
        &self,
        membership: &Membership<'_>,
        tasks: &mut Vec<Task>,
    ) -> Result<(), RunError> {
        let ids: Vec<_> = tasks.iter().map(|task| &*task.id).collect();
        let (lease, claimed) = membership.claim(&ids).await.map_err(RunError::Sink)?;
        tasks.retain(|task| claimed.contains(&task.id));
        // A row's last worker may have saved it and left since it was looked up.
        let held = self.held(tasks).await?;
        tasks.retain(|task| !held.contains(&task.id));
        tasks.iter_mut().for_each(|task| task.lease = lease);
        Ok(())
    }
}
