//! What sending a request to a replica is likely to cost. Updates may race; the figure only steers.

use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use tokio::time::Instant;

/// A failure counts as an answer this slow, in seconds, so failing fast wins no traffic.
pub(super) const FAILURE_LATENCY: f64 = 1.0;
/// The weight of a new sample.
const SMOOTHING: f64 = 0.25;
/// The estimate of an unused replica halves in this many seconds, so that it is tried again.
const HALF_LIFE: f64 = 1.0;
/// Added to every estimate, so that differences of microseconds decide nothing.
const NOISE: f64 = 0.001;

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

/// Seconds since the first call.
pub(super) fn now() -> f64 {
    EPOCH.elapsed().as_secs_f64()
}

#[derive(Debug, Default)]
pub(super) struct Seconds(AtomicU64);

impl Seconds {
    pub(super) fn get(&self) -> f64 {
        f64::from_bits(self.0.load(Relaxed))
    }

    pub(super) fn set(&self, seconds: f64) {
        self.0.store(seconds.to_bits(), Relaxed);
    }
}

#[derive(Debug, Default)]
pub(super) struct Load {
    in_flight: AtomicU32,
    latency: Seconds,
    as_of: Seconds,
}

impl Load {
    pub(super) fn cost(&self, now: f64) -> f64 {
        // A replica on trial keeps its bad estimate until the trial ends, so it gets one request.
        let in_flight = self.in_flight();
        let latency = if in_flight == 0 { self.faded(now) } else { self.latency.get() };
        (latency + NOISE) * f64::from(in_flight + 1)
    }

    pub(super) fn in_flight(&self) -> u32 {
        self.in_flight.load(Relaxed)
    }

    pub(super) fn begin(&self) {
        self.in_flight.fetch_add(1, Relaxed);
    }

    pub(super) fn end(&self) {
        self.in_flight.fetch_sub(1, Relaxed);
    }

    pub(super) fn answered(&self, began: f64, now: f64) {
        let before = self.faded(began);
        self.set(before + (now - began - before) * SMOOTHING, now);
    }

    /// An attempt that was given up shows only that its answer would have taken longer than this.
    pub(super) fn waited(&self, began: f64, now: f64) {
        if now - began > self.faded(began) {
            self.answered(began, now);
        }
    }

    /// Makes it look at least this slow, at once.
    pub(super) fn penalize(&self, latency: f64, now: f64) {
        self.set(self.faded(now).max(latency), now);
    }

    fn set(&self, latency: f64, now: f64) {
        self.latency.set(latency.max(0.0));
        self.as_of.set(now);
    }

    fn faded(&self, now: f64) -> f64 {
        self.latency.get() * ((self.as_of.get() - now).min(0.0) / HALF_LIFE).exp2()
    }
}
