//! A token bucket stored as one number: the time at which it is full again.

use super::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// About a microsecond.
const BACK_OFF_SPINS: u32 = 32;

/// A bucket's rule, in nanoseconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Shape {
    /// The time to earn one token.
    pub(crate) interval: u64,
    /// The time to fill an empty bucket.
    pub(crate) depth: u64,
}

impl Shape {
    /// Takes a token. Either way, gives the time from `now` until the bucket is full.
    #[inline]
    pub(crate) fn take(self, full_at: u64, now: u64) -> Result<u64, u64> {
        let owed = full_at.saturating_sub(now);
        if owed + self.interval <= self.depth {
            Ok(owed + self.interval)
        } else {
            Err(owed.min(self.depth))
        }
    }
}

#[derive(Debug, Default)]
#[repr(align(64))]
pub(crate) struct AtomicBucket {
    full_at: AtomicU64,
    /// A time at which a token was taken. It stands in for a clock that has stepped back.
    seen: AtomicU64,
}

impl AtomicBucket {
    #[inline]
    pub(crate) fn take(&self, shape: Shape, now: u64) -> Result<u64, u64> {
        loop {
            let full_at = self.full_at.load(Relaxed);
            let now = now.max(self.seen.load(Relaxed));
            let owed = shape.take(full_at, now)?;
            match self.full_at.compare_exchange_weak(full_at, now + owed, Relaxed, Relaxed) {
                Ok(_) => {
                    self.seen.store(now, Relaxed);
                    return Ok(owed);
                }
                // Trying again at once would pull the cache line from the thread that is using it.
                Err(_) => (0..BACK_OFF_SPINS).for_each(|_| std::hint::spin_loop()),
            }
        }
    }

    /// The time until the bucket is full.
    pub(crate) fn owed(&self, now: u64) -> u64 {
        self.full_at.load(Relaxed).saturating_sub(now.max(self.seen.load(Relaxed)))
    }
}
