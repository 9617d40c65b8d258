//! Token buckets: one, one per key, and one per key across processes.

mod clock;
mod keyed;
mod rate;
#[cfg(feature = "redis")]
mod shared;

pub use clock::{Clock, ManualClock};
pub use keyed::{KeyedLimiter, address_key};
pub use rate::{Decision, Rate};
#[cfg(feature = "redis")]
pub use shared::SharedLimiter;

use crate::{
    InvalidSetting,
    lockfree::{AtomicBucket, Shape},
};
use std::sync::Arc;

/// A token bucket that starts full.
///
/// ```
/// use resilience::{Limiter, Rate};
///
/// let limiter = Limiter::new(Rate::per_minute(30).burst(2))?;
/// assert_eq!(limiter.check().remaining(), 1);
/// assert!(limiter.check().is_allowed());
/// assert!(limiter.check().wait().is_some());
/// # Ok::<(), resilience::InvalidSetting>(())
/// ```
#[derive(Debug, Clone)]
pub struct Limiter {
    shape: Shape,
    clock: Clock,
    bucket: Arc<AtomicBucket>,
}

impl Limiter {
    /// A bucket on the system's clock.
    pub fn new(rate: Rate) -> Result<Self, InvalidSetting> {
        Self::with_clock(rate, Clock::system())
    }

    /// A bucket on a clock of your choice.
    pub fn with_clock(rate: Rate, clock: Clock) -> Result<Self, InvalidSetting> {
        Ok(Self { shape: rate.shape()?, clock, bucket: Arc::default() })
    }

    /// Takes a token if there is one.
    #[inline]
    pub fn check(&self) -> Decision {
        Decision::new(self.shape, self.bucket.take(self.shape, self.clock.now()))
    }

    /// What the bucket holds now. Takes nothing; `is_allowed` says whether a token is there.
    pub fn peek(&self) -> Decision {
        Decision::of_level(self.shape, self.bucket.owed(self.clock.now()))
    }

    /// Waits for a token and takes it. Waiters are not served in order.
    pub async fn acquire(&self) {
        while let Some(wait) = self.check().wait() {
            tokio::time::sleep(wait).await;
        }
    }
}
