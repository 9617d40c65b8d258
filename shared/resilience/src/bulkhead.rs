//! A fixed cap on concurrent calls.

use crate::{
    Rejected,
    error::{InvalidSetting, require, require_period},
    lockfree::BoundedCounter,
};
use serde::Deserialize;
use std::{sync::Arc, time::Duration};
use tokio::sync::{Semaphore, SemaphorePermit};

/// The settings of a [`Bulkhead`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Concurrency {
    /// Calls that run at once (64).
    pub max_in_flight: u32,
    /// Calls that may wait for a place, first come first served (0).
    pub max_queued: u32,
    /// How long one may wait (1 s).
    #[serde(with = "humantime_serde")]
    pub max_wait: Duration,
}

impl Default for Concurrency {
    fn default() -> Self {
        Self { max_in_flight: 64, max_queued: 0, max_wait: Duration::from_secs(1) }
    }
}

impl Concurrency {
    /// This many calls at once, and no queue.
    pub fn max_in_flight(max_in_flight: u32) -> Self {
        Self { max_in_flight, ..Self::default() }
    }

    /// Lets `max_queued` more calls wait for up to `max_wait`.
    pub fn queue(self, max_queued: u32, max_wait: Duration) -> Self {
        Self { max_queued, max_wait, ..self }
    }

    /// Makes an empty bulkhead.
    pub fn build(self) -> Result<Bulkhead, InvalidSetting> {
        require(
            (1..=100_000_000).contains(&self.max_in_flight),
            "bulkhead.max_in_flight",
            "from 1 to 100000000",
        )?;
        require_period(self.max_wait, "bulkhead.max_wait")?;
        let places = Semaphore::new(self.max_in_flight as usize);
        Ok(Bulkhead(Arc::new(Shared { settings: self, places, queued: BoundedCounter::default() })))
    }
}

/// Caps concurrent calls, so that one slow callee cannot take every resource.
///
/// ```
/// let bulkhead = resilience::Concurrency::max_in_flight(1).build()?;
/// let running = bulkhead.try_acquire()?;
/// assert!(bulkhead.try_acquire().is_err());
/// drop(running);
/// assert!(bulkhead.try_acquire().is_ok());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone)]
pub struct Bulkhead(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    settings: Concurrency,
    places: Semaphore,
    queued: BoundedCounter,
}

/// A place in a [`Bulkhead`], given back when dropped.
#[derive(Debug)]
#[must_use = "a dropped permit frees its place"]
pub struct BulkheadPermit<'a> {
    _place: SemaphorePermit<'a>,
}

struct Queued<'a>(&'a BoundedCounter);

impl Drop for Queued<'_> {
    fn drop(&mut self) {
        self.0.take(1);
    }
}

impl Bulkhead {
    /// Takes a place if one is free.
    #[inline]
    pub fn try_acquire(&self) -> Result<BulkheadPermit<'_>, Rejected> {
        self.0
            .places
            .try_acquire()
            .map(|_place| BulkheadPermit { _place })
            .map_err(|_| Rejected::Overloaded)
    }

    /// Takes a place, waiting in the queue if that has room.
    pub async fn acquire(&self) -> Result<BulkheadPermit<'_>, Rejected> {
        if let Ok(permit) = self.try_acquire() {
            return Ok(permit);
        }
        let Shared { settings, places, queued } = &*self.0;
        queued.add(1, settings.max_queued.into()).ok_or(Rejected::Overloaded)?;
        let _queued = Queued(queued);
        match tokio::time::timeout(settings.max_wait, places.acquire()).await {
            Ok(Ok(_place)) => Ok(BulkheadPermit { _place }),
            _ => Err(Rejected::Overloaded),
        }
    }

    /// Calls that hold a place.
    pub fn in_flight(&self) -> usize {
        self.0.settings.max_in_flight as usize - self.0.places.available_permits()
    }

    /// Calls that wait for one.
    pub fn queued(&self) -> usize {
        self.0.queued.get() as usize
    }
}
