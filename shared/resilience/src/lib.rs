//! Circuit breaker, retry, hedging, bulkhead, rate limiter, deadline and cache for async Rust.
//!
//! Each part works alone, and a [`Policy`] runs a call under several at once:
//!
//! ```
//! use resilience::{Breaker, Budget, Error, Policy, Retry};
//! use std::{io, time::Duration};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), resilience::InvalidSetting> {
//! let weather = Policy::builder("weather")
//!     .deadline(Duration::from_secs(2))
//!     .retry(Retry::attempts(3).budget(Budget::percent(20)))
//!     .breaker(Breaker::failure_rate(0.5).min_calls(5).open_for(Duration::from_secs(60)))
//!     .max_in_flight(64)
//!     .attempt_timeout(Duration::from_millis(500))
//!     .build()?;
//!
//! let forecast = weather.run(|attempt| async move {
//!     match attempt.number() {
//!         1 => Err(io::Error::from(io::ErrorKind::ConnectionReset)),
//!         _ => Ok("sunny"),
//!     }
//! });
//! match forecast.await {
//!     Ok(forecast) => assert_eq!(forecast, "sunny"),
//!     Err(Error::Rejected(why)) => panic!("never sent; come back in {:?}", why.retry_after()),
//!     Err(other) => panic!("{other}"),
//! }
//! # Ok(()) }
//! ```
//!
//! Handles are cheap to clone, and clones share state. Time comes from Tokio, so
//! `tokio::time::pause` controls it in tests; rate limiters take a [`Clock`].

#![warn(missing_docs)]

mod adaptive;
mod breaker;
mod budget;
mod bulkhead;
mod cache;
mod deadline;
mod error;
mod flight;
mod hedge;
mod limited_log;
mod limiter;
mod lockfree;
mod policy;
#[cfg(feature = "redis")]
mod redis;
mod retry;

pub use adaptive::{Adaptive, AdaptiveLimit, AdaptivePermit};
pub use breaker::{
    Breaker, CircuitBreaker, Event, EventKind, Outcome, Permit, Snapshot, State, Totals, Transition,
};
pub use budget::{Budget, RetryBudget};
pub use bulkhead::{Bulkhead, BulkheadPermit, Concurrency};
pub use cache::{Cache, CacheError, Cached, Caching, Source};
pub use deadline::{Deadline, DeadlineExceeded};
pub use error::{Classify, Error, Failure, InvalidSetting, Rejected};
pub use flight::{FlightError, SingleFlight};
pub use hedge::Hedge;
pub use limited_log::LimitedLog;
#[cfg(feature = "redis")]
pub use limiter::SharedLimiter;
pub use limiter::{Clock, Decision, KeyedLimiter, Limiter, ManualClock, Rate, address_key};
pub use policy::{Attempt, Call, Ending, Policy, PolicyBuilder, PolicySettings, Targets};
#[cfg(feature = "redis")]
pub use redis::{Redis, RedisFailure};
pub use retry::Retry;
