//! A concurrency limit that finds the callee's capacity from its latency.

use crate::{
    Rejected,
    error::{InvalidSetting, require},
    lockfree::BoundedCounter,
};
use parking_lot::Mutex;
use serde::Deserialize;
use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};
use tokio::time::Instant;

/// A round of samples holds at least this many.
const ROUND: u32 = 10;

/// The settings of an [`AdaptiveLimit`].
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Adaptive {
    /// The limit never falls below this (8).
    pub min: u32,
    /// The limit starts here and never exceeds it (1024).
    pub max: u32,
    /// Latency up to this many times the unloaded latency is healthy (2).
    pub tolerance: f64,
    /// And so is this much on top, which keeps noise on fast calls from shedding any (20 ms).
    #[serde(with = "humantime_serde")]
    pub slack: Duration,
}

impl Default for Adaptive {
    fn default() -> Self {
        Self { min: 8, max: 1024, tolerance: 2.0, slack: Duration::from_millis(20) }
    }
}

impl Adaptive {
    /// A limit that moves between `min` and `max`.
    pub fn between(min: u32, max: u32) -> Self {
        Self { min, max, ..Self::default() }
    }

    /// Makes the limit.
    pub fn build(self) -> Result<AdaptiveLimit, InvalidSetting> {
        require((1..=self.max).contains(&self.min), "adaptive.min", "from 1 to `max`")?;
        require(self.tolerance > 1.0, "adaptive.tolerance", "above 1")?;
        let round = Mutex::new(Round::new(Instant::now(), f64::INFINITY));
        Ok(AdaptiveLimit(Arc::new(Shared {
            settings: self,
            limit: self.max.into(),
            in_flight: Default::default(),
            round,
        })))
    }
}

/// Refuses calls as soon as more of them would only lengthen the callee's queue.
///
/// ```
/// let limit = resilience::Adaptive::between(4, 256).build()?;
/// let permit = limit.try_acquire()?;
/// // Make the call, then:
/// permit.completed();
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone)]
pub struct AdaptiveLimit(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    settings: Adaptive,
    limit: AtomicU32,
    in_flight: BoundedCounter,
    round: Mutex<Round>,
}

/// The calls that began since the limit was last set. Earlier ones say nothing about that limit.
#[derive(Debug)]
struct Round {
    began: Instant,
    calls: u32,
    seconds: f64,
    peak: u32,
    /// The mean latency of the best round, in seconds.
    unloaded: f64,
}

impl Round {
    fn new(began: Instant, unloaded: f64) -> Self {
        Self { began, calls: 0, seconds: 0.0, peak: 0, unloaded }
    }

    /// Adds a call, and gives the next limit if that ends the round.
    fn add(&mut self, call: &AdaptivePermit<'_>, limit: u32, now: Instant) -> Option<u32> {
        let Adaptive { min, max, tolerance, slack } = call.shared.settings;
        if call.started < self.began {
            return None;
        }
        self.calls += 1;
        self.seconds += (now - call.started).as_secs_f64();
        self.peak = self.peak.max(call.in_flight);
        if self.calls < ROUND.max(self.peak.min(limit) / 2) {
            return None;
        }
        let (latency, peak) = (self.seconds / f64::from(self.calls), self.peak);
        // At the least concurrency there is no queue to blame, so the callee has become slower.
        *self = Self::new(now, if peak <= min { latency } else { self.unloaded.min(latency) });
        let healthy = self.unloaded * tolerance + slack.as_secs_f64();
        let next = if latency > healthy {
            (f64::from(limit.min(peak)) * (healthy / latency).clamp(0.5, 0.9)) as u32
        } else {
            limit.saturating_add(limit.isqrt())
        };
        Some(next.clamp(min, max))
    }
}

/// A place under an [`AdaptiveLimit`]. Dropping it frees the place and teaches the limit nothing.
#[derive(Debug)]
#[must_use = "a dropped permit frees its place"]
pub struct AdaptivePermit<'a> {
    shared: &'a Shared,
    started: Instant,
    in_flight: u32,
}

impl AdaptiveLimit {
    /// Takes a place if the limit allows.
    pub fn try_acquire(&self) -> Result<AdaptivePermit<'_>, Rejected> {
        self.try_acquire_at(Instant::now())
    }

    pub(crate) fn try_acquire_at(&self, started: Instant) -> Result<AdaptivePermit<'_>, Rejected> {
        let in_flight = self.0.in_flight.add(1, self.limit().into()).ok_or(Rejected::Overloaded)?;
        Ok(AdaptivePermit { shared: &self.0, started, in_flight: in_flight as u32 })
    }

    /// The limit now.
    pub fn limit(&self) -> u32 {
        self.0.limit.load(Relaxed)
    }

    /// Calls that hold a place.
    pub fn in_flight(&self) -> usize {
        self.0.in_flight.get() as usize
    }
}

impl AdaptivePermit<'_> {
    /// Reports a call that succeeded or timed out. A quick failure says nothing about capacity.
    pub fn completed(self) {
        let now = Instant::now();
        let mut round = self.shared.round.lock();
        if let Some(limit) = round.add(&self, self.shared.limit.load(Relaxed), now) {
            self.shared.limit.store(limit, Relaxed);
        }
    }
}

impl Drop for AdaptivePermit<'_> {
    fn drop(&mut self) {
        self.shared.in_flight.take(1);
    }
}
