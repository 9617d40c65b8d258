//! What the crate promises, on a paused clock wherever time matters.

mod breaker;
mod breaker_model;
mod cache;
mod concurrency;
mod hedge;
mod limited_log;
mod limiter;
mod retry;
mod settings;
mod shared_limiter;
mod simulation;

use proptest::test_runner::{Config, RngSeed};
use std::time::Duration;

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn paused_runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .expect("a runtime")
}

/// The same cases on every run.
fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

/// Answers with `result` after `delay`.
async fn after<T>(delay: Duration, result: T) -> T {
    tokio::time::sleep(delay).await;
    result
}
