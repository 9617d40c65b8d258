use std::time::Duration;

use super::{oauth::TokenError, parts::StoreError};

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
    /// The API, or a proxy, does not accept the credentials.
    #[error(
        "the last {rows} requests got status {status}, so the credentials are wrong or have \
         expired. None of those results was stored: correct the credentials and run the same \
         command again"
    )]
    Unauthorized {
        /// 401, or a proxy's 407.
        status: u16,
        /// How many rows were refused.
        rows: usize,
    },
    /// The API has refused everything for this long.
    #[error(
        "the API has given nothing but status 429 for {}. None of those results was stored: run \
         the same command again when its quota allows",
        humantime::format_duration(*.0)
    )]
    Throttled(Duration),
    /// No access token could be had.
    #[error(transparent)]
    Token(#[from] TokenError),
}
