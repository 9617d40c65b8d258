//! Keeps retries and hedges from multiplying the load on something that is already failing.

use crate::{
    error::{InvalidSetting, require},
    lockfree::{AtomicBucket, BoundedCounter, Shape},
};
use serde::Deserialize;
use std::sync::Arc;
use tokio::time::Instant;

/// The balance is kept in hundredths of a retry.
const PRICE: u64 = 100;

/// The settings of a [`RetryBudget`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    /// Each call earns this percentage of a retry (20).
    pub percent: u32,
    /// Retries a second that are free, so that light traffic can retry at all (10).
    pub min_per_second: u32,
    /// At most this many earned retries are saved up (100).
    pub max_saved: u32,
}

impl Default for Budget {
    fn default() -> Self {
        Self { percent: 20, min_per_second: 10, max_saved: 100 }
    }
}

impl Budget {
    /// Retries may add this percentage to the calls.
    pub fn percent(percent: u32) -> Self {
        Self { percent, ..Self::default() }
    }

    /// This many retries a second are free. Zero leaves no floor.
    pub fn min_per_second(self, min_per_second: u32) -> Self {
        Self { min_per_second, ..self }
    }

    /// Makes a budget with nothing saved.
    pub fn build(self) -> Result<RetryBudget, InvalidSetting> {
        self.validate()?;
        let (saved, floor) = Default::default();
        Ok(RetryBudget(Arc::new(Shared { settings: self, saved, floor, created: Instant::now() })))
    }

    pub(crate) fn validate(&self) -> Result<(), InvalidSetting> {
        require(self.max_saved > 0, "retry.budget.max_saved", "at least 1")?;
        require(self.min_per_second <= 1_000_000, "retry.budget.min_per_second", "at most 1000000")
    }
}

/// A balance that calls pay into and retries draw on. Several policies can share one.
///
/// ```
/// let budget = resilience::Budget::percent(50).min_per_second(0).build()?;
/// budget.deposit();
/// assert!(!budget.try_withdraw());
/// budget.deposit();
/// assert!(budget.try_withdraw());
/// # Ok::<(), resilience::InvalidSetting>(())
/// ```
#[derive(Debug, Clone)]
pub struct RetryBudget(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    settings: Budget,
    saved: BoundedCounter,
    floor: AtomicBucket,
    created: Instant,
}

impl RetryBudget {
    /// Notes one call.
    #[inline]
    pub fn deposit(&self) {
        let Budget { percent, max_saved, .. } = self.0.settings;
        self.0.saved.add(percent.into(), u64::from(max_saved) * PRICE);
    }

    /// Pays for one retry or hedge, if it can.
    pub fn try_withdraw(&self) -> bool {
        let free = u64::from(self.0.settings.min_per_second);
        self.0.saved.take(PRICE)
            || 1_000_000_000u64.checked_div(free).is_some_and(|interval| {
                let now = self.0.created.elapsed().as_nanos() as u64;
                self.0.floor.take(Shape { interval, depth: interval * free }, now).is_ok()
            })
    }
}
