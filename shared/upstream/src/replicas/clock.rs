//! Time as a number of seconds, which fits in an atomic.

use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use tokio::time::Instant;

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

/// Seconds since the first call.
pub(super) fn now() -> f64 {
    EPOCH.elapsed().as_secs_f64()
}

#[derive(Debug)]
pub(super) struct Seconds(AtomicU64);

impl Default for Seconds {
    /// A time long ago.
    fn default() -> Self {
        Self(f64::NEG_INFINITY.to_bits().into())
    }
}

impl Seconds {
    pub(super) fn get(&self) -> f64 {
        f64::from_bits(self.0.load(Relaxed))
    }

    pub(super) fn set(&self, seconds: f64) {
        self.0.store(seconds.to_bits(), Relaxed);
    }
}
