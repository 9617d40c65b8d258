//! Bounds the memory that response bodies take while they are read.

use std::time::Duration;

use tokio::sync::{Mutex, MutexGuard, Semaphore, SemaphorePermit};

/// Every response may hold this much without drawing on the budget.
const FREE_BYTES: usize = 8 << 10;

/// What becomes of a response's body.
#[derive(Clone, Copy)]
pub(crate) struct Keep<'a> {
    /// A longer body is not kept. With zero, bodies are only counted.
    pub limit: usize,
    /// The time allowed for the body, within the request's.
    pub timeout: Option<Duration>,
    pub budget: Option<&'a BodyBudget>,
}

impl Keep<'_> {
    pub(crate) const NOTHING: Self = Self::up_to(0);

    pub(crate) const fn up_to(limit: usize) -> Self {
        Self { limit, timeout: None, budget: None }
    }
}

/// Bytes that bodies share. When they are spent, reading waits and TCP holds the server back.
pub(crate) struct BodyBudget {
    kibibytes: Semaphore,
    /// One body at a time may go past the budget. Otherwise half-read bodies could hold all of it
    /// and wait for each other.
    overdraft: Mutex<()>,
}

/// What one body holds of a [`BodyBudget`], until it is dropped.
#[derive(Default)]
pub(crate) struct BodyShare<'a> {
    permits: Option<SemaphorePermit<'a>>,
    overdraft: Option<MutexGuard<'a, ()>>,
}

impl BodyBudget {
    pub(crate) fn new(bytes: usize) -> Self {
        Self { kibibytes: Semaphore::new(bytes >> 10), overdraft: Mutex::new(()) }
    }

    /// Waits until `share` covers a buffer of `bytes`.
    pub(super) async fn grow<'a>(&'a self, share: &mut BodyShare<'a>, bytes: usize) {
        let held = share.permits.as_ref().map_or(0, SemaphorePermit::num_permits);
        let lacking = bytes.saturating_sub(FREE_BYTES).div_ceil(1024).saturating_sub(held);
        if lacking == 0 || share.overdraft.is_some() {
            return;
        }
        tokio::select! {
            biased;
            Ok(more) = self.kibibytes.acquire_many(lacking.try_into().unwrap_or(u32::MAX)) => {
                match &mut share.permits {
                    Some(permits) => permits.merge(more),
                    none => *none = Some(more),
                }
            }
            turn = self.overdraft.lock() => share.overdraft = Some(turn),
        }
    }
}
