//! A counter that threads raise without writing to a shared cache line.

use super::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Threads beyond this many share one more lane, with an atomic add.
pub(crate) const LANES: usize = 16;

#[derive(Debug, Default)]
#[repr(align(64))]
struct Lane(AtomicU64);

#[derive(Debug, Default)]
pub(crate) struct Tally {
    owned: [Lane; LANES],
    shared: Lane,
}

impl Tally {
    /// Adds one. A `lane` below [`LANES`] must belong to the calling thread alone.
    #[inline]
    pub(crate) fn raise(&self, lane: usize) {
        match self.owned.get(lane) {
            Some(Lane(count)) => count.store(count.load(Relaxed) + 1, Relaxed),
            None => drop(self.shared.0.fetch_add(1, Relaxed)),
        }
    }

    pub(crate) fn sum(&self) -> u64 {
        self.owned.iter().chain([&self.shared]).map(|lane| lane.0.load(Relaxed)).sum()
    }
}
