//! Reads a source page by page, and checks that no row can be skipped or read twice.

use std::time::Duration;

use jiff::Timestamp;

use super::{Options, Page, RunError, Source, store_retry::retry_store};
use crate::{Row, Value};

pub(super) struct Pager<'a, So> {
    source: So,
    options: &'a Options,
    columns: usize,
    /// The key's place in a row, or `None` if the rows are numbered.
    key: Option<usize>,
    place: Place,
}

#[derive(Default)]
struct Place {
    /// The `after` of the last page, and of the next.
    before: Option<Value>,
    after: Option<Value>,
    /// A key that the last page held back, and that the next must show.
    awaited: Option<Value>,
    rows: i64,
}

impl<'a, So: Source> Pager<'a, So> {
    pub(super) fn new(
        source: So,
        options: &'a Options,
        columns: usize,
        key: Option<usize>,
    ) -> Self {
        Self { source, options, columns, key, place: Place::default() }
    }

    /// The next rows with their keys. After the last it gives none, and then starts again.
    pub(super) async fn next(&mut self) -> Result<Vec<(Value, Row)>, RunError> {
        let Place { before, after, awaited, rows: mut count } = std::mem::take(&mut self.place);
        let (rows, held_back) = match self.key {
            Some(key) => self.page(key, after.as_ref()).await?,
            None => (self.read(after.as_ref()).await?, None),
        };
        if let Some((key, awaited)) = self.key.zip(awaited)
            && !shows(key, &rows, &held_back, &awaited)
        {
            self.refuse_if_hidden(key, &awaited, before.as_ref()).await?;
        }
        let with_key = |row: Row| {
            count += 1;
            (self.key.map_or(Value::Integer(count), |key| row.values[key].clone()), row)
        };
        let rows: Vec<_> = rows.into_iter().map(with_key).collect();
        if let Some((last, _)) = rows.last() {
            // In continuous mode a key leaves the pages whenever it is no longer due.
            let awaited = held_back.filter(|_| self.options.continuous.is_none());
            self.place = Place { before: after, after: Some(last.clone()), awaited, rows: count };
        }
        Ok(rows)
    }

    /// A key that ended the page after `before` is missing from the next. Either its row has just
    /// been deleted, or the database takes it to equal the key before it, as `A` and `a`.
    async fn refuse_if_hidden(
        &mut self,
        key: usize,
        missing: &Value,
        before: Option<&Value>,
    ) -> Result<(), RunError> {
        let (rows, held_back) = self.page(key, before).await?;
        if !shows(key, &rows, &held_back, missing) {
            return Ok(());
        }
        let why =
            format!("has {} and another value that the database counts as equal", missing.text());
        Err(RunError::Key(self.options.key_column.clone(), why))
    }

    async fn read(&mut self, after: Option<&Value>) -> Result<Vec<Row>, RunError> {
        let freshness = self.options.continuous.map_or(Duration::ZERO, |mode| mode.freshness);
        let limit = self.options.page_size as usize + 1;
        let page = Page { after, limit, stale_before: Timestamp::now() - freshness };
        let retries = Some(self.options.source_retries);
        let rows = retry_store("the source", retries, async || self.source.page(page).await).await;
        let rows = rows.map_err(RunError::Source)?;
        if rows.iter().any(|row| row.values.len() != self.columns) {
            let why = "a row has more or fewer values than there are columns";
            return Err(RunError::Settings(why.into()));
        }
        Ok(rows)
    }

    /// The rows to send, and the key that waits for the next page.
    async fn page(
        &mut self,
        key: usize,
        after: Option<&Value>,
    ) -> Result<(Vec<Row>, Option<Value>), RunError> {
        let mut rows = self.read(after).await?;
        self.check(key, &rows, after)?;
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

    fn check(&self, key: usize, rows: &[Row], after: Option<&Value>) -> Result<(), RunError> {
        let bad_key = |why: String| Err(RunError::Key(self.options.key_column.clone(), why));
        let mut previous = after;
        for (index, row) in rows.iter().enumerate() {
            let key = &row.values[key];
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
}

fn shows(key: usize, rows: &[Row], held_back: &Option<Value>, wanted: &Value) -> bool {
    rows.iter().map(|row| &row.values[key]).chain(held_back).any(|shown| shown == wanted)
}
