//! Where names and jokes come from.

mod joke_api;
mod name_api;
mod recent;

use std::time::Duration;

use client::{BaseUrl, Upstream};
pub(crate) use joke_api::JokeApi;
pub(crate) use name_api::NameApi;
pub(crate) use recent::Recent;
use resilience::{Breaker, Classify, Failure, InvalidSetting, Policy};

/// Gives a new item each time.
pub(crate) trait Source {
    type Item;

    async fn fetch(&self) -> Result<Self::Item, SourceError>;
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum SourceError {
    #[error("the quota of the name API is spent")]
    QuotaSpent,
    #[error(transparent)]
    Upstream(#[from] client::Error),
}

impl SourceError {
    pub(crate) fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::QuotaSpent => Some(Duration::from_secs(1)),
            Self::Upstream(error) => error.retry_after(),
        }
    }
}

impl Classify for SourceError {
    fn classify(&self) -> Failure {
        match self {
            Self::QuotaSpent => Failure::Transient,
            Self::Upstream(error) => error.classify(),
        }
    }
}

/// One attempt for each fetch: the teller retries, and only when it has nothing cached.
fn upstream(name: &str, url: BaseUrl) -> Result<Upstream, InvalidSetting> {
    let policy = Policy::builder(name)
        .breaker(
            Breaker::failure_rate(0.6).window(20).min_calls(10).open_for(Duration::from_secs(2)),
        )
        .max_in_flight(1024)
        .attempt_timeout(Duration::from_secs(3));
    Upstream::third_party(url, policy.build()?)
}
