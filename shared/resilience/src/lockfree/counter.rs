//! A count that stays between zero and a cap.

use super::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Debug, Default)]
pub(crate) struct BoundedCounter(AtomicU64);

impl BoundedCounter {
    /// Adds as much of `amount` as fits under `cap`, and gives the new count.
    /// A counter at its cap gives `None` and is not written to.
    #[inline]
    pub(crate) fn add(&self, amount: u64, cap: u64) -> Option<u64> {
        let added = |count: u64| (count + amount).min(cap);
        self.0
            .fetch_update(Relaxed, Relaxed, |count| (count < cap).then(|| added(count)))
            .ok()
            .map(added)
    }

    /// Takes `amount` if it is all there.
    #[inline]
    pub(crate) fn take(&self, amount: u64) -> bool {
        self.0.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(amount)).is_ok()
    }

    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}
