//! A request for each row of a source, and a stored result for each request.

mod attempt;
mod columns;
mod error;
mod fetcher;
mod oauth;
mod options;
mod pace;
mod pager;
mod parts;
mod provider;
mod queue;
mod request;
mod result;
mod runner;
mod shared;
mod store_retry;
mod summary;
mod task;
mod unauthorized;
mod writer;

pub use error::RunError;
pub use oauth::{OAuth2, TokenError};
pub use options::{Continuous, Options, Warmup};
pub use parts::{Page, RequestBuilder, ResponseMapper, Sink, Source, StoreError};
pub use request::{RequestShape, SentColumns, Templated};
pub use runner::Runner;
pub(crate) use shared::{Call, Coordinator};
pub use summary::{MaxFailed, Summary};
pub use task::{NO_ANSWER, RESULT_COLUMNS, TaskResult};
pub(crate) use task::{is_failure, is_result_column};

type Tally = std::cell::RefCell<Summary>;
