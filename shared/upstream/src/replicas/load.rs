//! How busy and how fast a replica is. Updates may race, because the figures only steer traffic.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::clock::Seconds;

/// After this many seconds without a new sample, what was measured of a replica no longer steers
/// traffic away from it. This is how a replica that was slow gets requests again.
pub(super) const FORGOTTEN_AFTER: f64 = 0.3;
/// The weight of a new sample.
const SMOOTHING: f64 = 0.25;

#[derive(Debug, Default)]
pub(super) struct Load {
    in_flight: AtomicU32,
    latency: Seconds,
    as_of: Seconds,
}

impl Load {
    pub(super) fn in_flight(&self) -> u32 {
        self.in_flight.load(Relaxed)
    }

    pub(super) fn begin(&self) {
        self.in_flight.fetch_add(1, Relaxed);
    }

    pub(super) fn end(&self) {
        self.in_flight.fetch_sub(1, Relaxed);
    }

    /// The recent latency in seconds, unless it is too old to say anything.
    pub(super) fn latency(&self, now: f64) -> Option<f64> {
        (now - self.as_of.get() < FORGOTTEN_AFTER).then(|| self.latency.get())
    }

    pub(super) fn record(&self, began: f64, now: f64) {
        let sample = now - began;
        self.latency
            .set(self.latency(began).map_or(sample, |old| old + (sample - old) * SMOOTHING));
        self.as_of.set(now);
    }

    /// An attempt that was given up shows only that its response would have taken longer.
    pub(super) fn record_at_least(&self, began: f64, now: f64) {
        if self.latency(began).is_none_or(|latency| now - began > latency) {
            self.record(began, now);
        }
    }
}
