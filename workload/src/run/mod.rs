//! A request for each row of a source, and a stored result for each request.

mod attempt;
mod fetcher;
mod options;
mod parts;
mod patience;
mod provider;
mod request;
mod runner;
mod task;
mod writer;

use std::{cell::RefCell, fmt, time::Duration};

pub use options::{Continuous, Options, Warmup};
pub use parts::{Page, RequestBuilder, ResponseMapper, Sink, Source, StoreError};
pub use request::{RequestShape, Templated};
pub use runner::Runner;
pub(crate) use task::is_result_column;
pub use task::{NO_ANSWER, RESULT_COLUMNS, TaskResult};

/// What a run did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// Attempts that ended, retries and probes included.
    pub requests: u64,
    /// Results stored.
    pub saved: u64,
    /// Those of them with a status of 400 or more, or an error.
    pub failed: u64,
    /// Rows that were skipped, since the sink held their result.
    pub already_done: u64,
    /// Results that the sink refused even without their body.
    pub unstorable: u64,
}

type Tally = RefCell<Summary>;

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { requests, saved, failed, already_done, .. } = self;
        write!(out, "{saved} results saved ({failed} of them errors) from {requests} requests; ")?;
        write!(out, "{already_done} rows were already done")
    }
}

/// Why a run failed. What was saved stays saved, and running again carries on from there.
#[derive(Debug, thiserror::Error)]
pub enum RunError {
    /// The settings do not fit the source, or each other.
    #[error("{0}")]
    Settings(String),
    /// The source failed for good.
    #[error("the source: {0}")]
    Source(StoreError),
    /// The sink failed for good.
    #[error("the sink: {0}")]
    Sink(StoreError),
    /// A key is NULL, repeated or out of order.
    #[error("the key column `{0}` {1}")]
    Key(String, String),
    /// The sink refused some results even without their body.
    #[error("{0} results could not be stored, the last because {1}")]
    Unstorable(u64, String),
    /// After a stop, the sink did not take the last results in time.
    #[error("the last results were not saved within {0:?}; the next run sends them again")]
    SaveTimeout(Duration),
}
