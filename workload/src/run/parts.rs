//! The four parts that a user can replace. They run on one thread, so none needs to be `Send`.
#![allow(async_fn_in_trait, reason = "the futures need not be Send")]

use std::collections::HashSet;

use jiff::Timestamp;

use super::{Options, TaskResult};
use crate::{Column, Request, Response, Row, Value};

/// A failure of a source or a sink, sorted by what the runner should do next.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// Try again later.
    #[error("{0}")]
    Unavailable(String),
    /// Some of these results cannot be stored, and none was. Others could be.
    #[error("{0}")]
    Refused(String),
    /// End the run.
    #[error("{0}")]
    Fatal(String),
}

/// Which rows a [`Source`] is asked for.
#[derive(Clone, Copy, Debug)]
pub struct Page<'a> {
    /// Only rows with a greater key; with `None`, from the first.
    pub after: Option<&'a Value>,
    /// At most this many. Fewer will do, but two or more if there are.
    pub limit: usize,
    /// In continuous mode, only keys whose `corr_ts` is absent or earlier. Otherwise it is now.
    pub stale_before: Timestamp,
}

/// Rows in the order of their keys.
pub trait Source {
    /// The input columns. This is called before any page.
    async fn columns(&mut self) -> Result<Vec<Column>, StoreError>;

    /// The next rows; none at the end.
    async fn page(&mut self, page: Page<'_>) -> Result<Vec<Row>, StoreError>;

    /// True if the rows have no key column, and are known by their number, from 1. A page's `after`
    /// is then the number of the last row that has been read.
    fn is_numbered(&self) -> bool {
        false
    }

    /// How many rows there are, if that can be known. It is asked only to show progress.
    async fn total(&mut self) -> Option<u64> {
        None
    }
}

/// Turns a row into a request. A closure from `&Row` will do.
pub trait RequestBuilder {
    /// Learns the source's columns. An error ends the run before any request.
    fn prepare(&mut self, _columns: &[Column]) -> Result<(), String> {
        Ok(())
    }

    /// The names of the columns that requests carry, for the log, if it knows.
    fn columns_sent(&self) -> Option<&[String]> {
        None
    }

    /// Called for each attempt; the runner adds `Idempotency-Key`. An error is the row's result.
    fn build(&self, row: &Row) -> Result<Request, String>;
}

impl<F: Fn(&Row) -> Result<Request, String>> RequestBuilder for F {
    fn build(&self, row: &Row) -> Result<Request, String> {
        self(row)
    }
}

/// Decides what is stored as the body of a task's last response. A closure will do.
pub trait ResponseMapper {
    /// The body to store, or the `error` to store in its place.
    fn map(&self, row: &Row, response: Response) -> Result<String, String>;
}

impl<F: Fn(&Row, Response) -> Result<String, String>> ResponseMapper for F {
    fn map(&self, row: &Row, response: Response) -> Result<String, String> {
        self(row, response)
    }
}

/// Keeps results. One that only implements [`save`](Sink::save) cannot be resumed.
pub trait Sink {
    /// Called first of all, for a sink whose source reads the same table or file.
    async fn connect(&mut self, _options: &Options) -> Result<(), StoreError> {
        Ok(())
    }

    /// Makes room for results, and gives the id of the run: the stored one or, if there is none
    /// or `restart` is set, `new_id`, which it must then store.
    async fn open(
        &mut self,
        _inputs: &[Column],
        new_id: &str,
        _restart: bool,
    ) -> Result<String, StoreError> {
        Ok(new_id.into())
    }

    /// Those of `task_ids` that have a result.
    async fn held(&self, _task_ids: &[&str]) -> Result<HashSet<String>, StoreError> {
        Ok(HashSet::new())
    }

    /// Those of `task_ids` whose result [failed](TaskResult::is_failed).
    async fn failed(&self, _task_ids: &[&str]) -> Result<HashSet<String>, StoreError> {
        Ok(HashSet::new())
    }

    /// Removes these failed results, just before the ones that replace them are saved.
    async fn discard(&self, _task_ids: &[&str]) -> Result<(), StoreError> {
        Ok(())
    }

    /// Runs beside the whole run, to keep a lock. If it returns, the run stops with that error.
    async fn watch(&self) -> StoreError {
        std::future::pending().await
    }

    /// Stores all of `results` or none. After an error, only those not held are offered again.
    async fn save(&self, results: &[TaskResult]) -> Result<(), StoreError>;

    /// Called once everything has been saved.
    async fn finish(&self) {}
}

impl StoreError {
    /// Says where it happened.
    pub(crate) fn at(mut self, place: &impl std::fmt::Display) -> Self {
        let (Self::Unavailable(why) | Self::Refused(why) | Self::Fatal(why)) = &mut self;
        *why = format!("{place}: {why}");
        self
    }
}
