//! A concurrency limit that sheds calls only when the callee has a real queue.
//!
//! A queue delays even the fastest call, grows while the callee is overloaded, and shrinks when
//! the limit does. Calls that are slow by design, such as long polls, show none of these signs.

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
/// Latency that moves by this factor from one round to the next has risen or fallen.
const CHANGE: f64 = 1.15;
/// One rise may be a shift to slower work, so shedding starts after this many in a row.
const RISES: u32 = 3;
/// Shedding ends if the limit has been cut by this factor and latency has not fallen.
const FRUITLESS_CUT: f64 = 3.0;

/// The settings of an [`AdaptiveLimit`].
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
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
    #[cfg_attr(feature = "schema", schemars(with = "Option<String>"))]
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
        let round = Mutex::new(Round::new(Instant::now(), Trend::default()));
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
    /// The latency of the fastest call, in seconds.
    fastest: f64,
    peak: u32,
    trend: Trend,
}

/// What earlier rounds have shown. Each latency is that of a round's fastest call.
#[derive(Debug, Clone, Copy, Default)]
struct Trend {
    unloaded: Option<f64>,
    latest: f64,
    rises: u32,
    /// The concurrency and the latency at the worst round since latency was last healthy.
    worst: Option<(u32, f64)>,
    /// Whether a queue has been found and the limit has not yet returned to its maximum.
    shedding: bool,
}

impl Trend {
    fn next_limit(&mut self, settings: Adaptive, limit: u32, peak: u32, latency: f64) -> u32 {
        let Adaptive { min, max, tolerance, slack } = settings;
        let earlier = std::mem::replace(&mut self.latest, latency);
        self.rises = if latency > earlier * CHANGE && earlier > 0.0 { self.rises + 1 } else { 0 };
        // At the least concurrency there is no queue to blame, so the callee has become slower.
        let is_unloaded = peak <= min && !self.shedding && self.rises == 0;
        let unloaded =
            self.unloaded.filter(|_| !is_unloaded).map_or(latency, |old| old.min(latency));
        self.unloaded = Some(unloaded);
        let healthy = unloaded * tolerance + slack.as_secs_f64();
        if latency <= healthy {
            let next = limit.saturating_add(limit.isqrt()).min(max);
            (self.worst, self.shedding) = (None, self.shedding && next < max);
            return next;
        }
        // A queue that has filled every place cannot grow, so the limit itself must test for it.
        self.shedding |= self.rises >= RISES || (self.rises > 0 && peak >= max - max / 4);
        if !self.shedding {
            return limit;
        }
        let (most, worst) =
            self.worst.filter(|(_, worst)| worst * CHANGE > latency).unwrap_or((peak, latency));
        self.worst = Some((most, worst));
        let is_cut =
            f64::from(most) >= f64::from(peak) * FRUITLESS_CUT || (limit == min && most >= 2 * min);
        if is_cut && latency * CHANGE > worst {
            *self = Self { unloaded: Some(latency), latest: latency, ..Self::default() };
            return max;
        }
        ((f64::from(limit.min(peak)) * (healthy / latency).clamp(0.5, 0.9)) as u32).clamp(min, max)
    }
}

impl Round {
    fn new(began: Instant, trend: Trend) -> Self {
        Self { began, calls: 0, fastest: f64::INFINITY, peak: 0, trend }
    }

    /// Adds a call, and gives the next limit if that ends the round.
    fn add(&mut self, call: &AdaptivePermit<'_>, limit: u32, now: Instant) -> Option<u32> {
        if call.started < self.began {
            return None;
        }
        self.calls += 1;
        self.fastest = self.fastest.min((now - call.started).as_secs_f64());
        self.peak = self.peak.max(call.in_flight);
        if self.calls < ROUND.max(self.peak.min(limit) / 2) {
            return None;
        }
        let next = self.trend.next_limit(call.shared.settings, limit, self.peak, self.fastest);
        *self = Self::new(now, self.trend);
        Some(next)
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
