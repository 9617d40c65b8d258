//! Pages through the source and hands over the rows that still need a result.

use std::{cell::RefCell, collections::HashSet, time::Duration};

use jiff::Timestamp;
use tokio::{sync::mpsc, time};

use super::{
    Options, Page, RunError, Sink, Source, Tally,
    patience::patiently,
    task::{Task, task_id},
};
use crate::{Row, Value};

/// Tasks handed over, and ids asked of the sink, at a time.
const CHUNK: usize = 1000;

pub(super) struct Provider<'a, So, Si> {
    pub source: So,
    pub sink: &'a Si,
    pub options: &'a Options,
    pub tally: &'a Tally,
    pub key: usize,
    pub columns: usize,
    pub run_id: &'a str,
    /// False if no earlier process, or earlier round, can have saved a result under this run id.
    pub may_be_held: bool,
    /// In continuous mode, the keys that are in flight or unsaved.
    pub busy: HashSet<Value>,
    /// Keys that the writer has saved. They stay busy until the next page is asked for, since a
    /// page that was read before the save still shows them as due.
    pub saved: Option<&'a RefCell<Vec<Value>>>,
}

impl<So: Source, Si: Sink> Provider<'_, So, Si> {
    pub(super) async fn run(mut self, tasks: mpsc::Sender<Vec<Task>>) -> Result<(), RunError> {
        loop {
            let found = self.round(&tasks).await?;
            match self.options.continuous {
                None => return Ok(()),
                Some(continuous) if !found => time::sleep(continuous.sleep).await,
                Some(_) => {}
            }
        }
    }

    /// Goes once through the source. True if it found work.
    async fn round(&mut self, tasks: &mpsc::Sender<Vec<Task>>) -> Result<bool, RunError> {
        let (mut before, mut after, mut awaited, mut found) = (None, None, None, false);
        loop {
            let (rows, held_back) = self.page(after.as_ref()).await?;
            if let Some(key) = awaited.filter(|key| !self.shows(&rows, &held_back, key)) {
                self.refuse_if_hidden(&key, before.as_ref()).await?;
            }
            // In continuous mode a key leaves the pages whenever it is no longer due.
            awaited = held_back.filter(|_| self.options.continuous.is_none());
            let Some(last) = rows.last() else { return Ok(found) };
            before = after.replace(last.values[self.key].clone());
            let mut rows = rows.into_iter();
            while rows.len() > 0 {
                let chunk = self.still_to_do(rows.by_ref().take(CHUNK)).await?;
                found |= !chunk.is_empty();
                if !chunk.is_empty() && tasks.send(chunk).await.is_err() {
                    return Ok(found);
                }
                tokio::task::yield_now().await;
            }
        }
    }

    fn shows(&self, rows: &[Row], held_back: &Option<Value>, key: &Value) -> bool {
        rows.iter().map(|row| &row.values[self.key]).chain(held_back).any(|shown| shown == key)
    }

    /// A key that ended the page after `before` is missing from the next. Either its row has just
    /// been deleted, or the database takes it to equal the key before it, as `A` and `a`.
    async fn refuse_if_hidden(
        &mut self,
        key: &Value,
        before: Option<&Value>,
    ) -> Result<(), RunError> {
        let (rows, held_back) = self.page(before).await?;
        if !self.shows(&rows, &held_back, key) {
            return Ok(());
        }
        let why = format!("has {} and another value that the database counts as equal", key.text());
        Err(RunError::Key(self.options.key_column.clone(), why))
    }

    /// The rows to send, and the key that waits for the next page.
    async fn page(&mut self, after: Option<&Value>) -> Result<(Vec<Row>, Option<Value>), RunError> {
        for key in self.saved.map(RefCell::take).unwrap_or_default() {
            self.busy.remove(&key);
        }
        let freshness = self.options.continuous.map_or(Duration::ZERO, |mode| mode.freshness);
        let limit = self.options.page_size as usize + 1;
        let page = Page { after, limit, stale_before: Timestamp::now() - freshness };
        let retries = Some(self.options.source_retries);
        let rows = patiently("the source", retries, async || self.source.page(page).await).await;
        let mut rows = rows.map_err(RunError::Source)?;
        self.check(&rows, after)?;
        let key = self.key;
        // The page may end amid rows of one key, and `key > :after` would hide the rest of them.
        // So the last key waits for the next page, unless it is the only one.
        let last = rows.last().map(|row| &row.values[key]);
        let kept = rows.iter().rposition(|row| Some(&row.values[key]) != last);
        let held_back = kept.and(last).cloned();
        rows.truncate(kept.map_or(rows.len(), |index| index + 1));
        rows.dedup_by(|later, kept| {
            let same = later.values[key] == kept.values[key];
            if same && later.corr_ts > kept.corr_ts {
                std::mem::swap(later, kept);
            }
            same
        });
        Ok((rows, held_back))
    }

    fn check(&self, rows: &[Row], after: Option<&Value>) -> Result<(), RunError> {
        let bad_key = |why: String| Err(RunError::Key(self.options.key_column.clone(), why));
        let mut previous = after;
        for (index, row) in rows.iter().enumerate() {
            if row.values.len() != self.columns {
                return Err(RunError::Settings(
                    "a row has more or fewer values than there are columns".into(),
                ));
            }
            let key = &row.values[self.key];
            let falls =
                matches!((previous, key), (Some(Value::Integer(a)), Value::Integer(b)) if b < a);
            if *key == Value::Null {
                return bad_key("is NULL in a row".into());
            } else if falls || Some(key) == after {
                return bad_key(
                    "does not rise: select rows whose key is above :after, in its order".into(),
                );
            } else if index > 0 && Some(key) == previous && self.options.continuous.is_none() {
                return bad_key(format!("has the value {} more than once", key.text()));
            }
            previous = Some(key);
        }
        Ok(())
    }

    async fn still_to_do(
        &mut self,
        rows: impl Iterator<Item = Row>,
    ) -> Result<Vec<Task>, RunError> {
        let stale_before = self.options.continuous.map(|mode| Timestamp::now() - mode.freshness);
        let due = |row: &Row| {
            stale_before.is_none()
                || row.corr_ts < stale_before && !self.busy.contains(&row.values[self.key])
        };
        let task = |row: Row| {
            let id = task_id(self.run_id, &row.values[self.key], row.corr_ts);
            Task { id, row, attempts: 0, excused: 0 }
        };
        let mut tasks: Vec<_> = rows.filter(due).map(task).collect();
        if self.may_be_held && !tasks.is_empty() {
            let ids: Vec<_> = tasks.iter().map(|task| &*task.id).collect();
            let held = patiently("the sink", None, async || self.sink.held(&ids).await).await;
            let held = held.map_err(RunError::Sink)?;
            tasks.retain(|task| !held.contains(&task.id));
            self.tally.borrow_mut().already_done += held.len() as u64;
        }
        if self.saved.is_some() {
            self.busy.extend(tasks.iter().map(|task| task.row.values[self.key].clone()));
        }
        Ok(tasks)
    }
}
