//! An upstream's calls, second by second, for the status page's plots.

use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;

const SECONDS_KEPT: usize = 120;
/// Four buckets to each doubling of the microseconds, up to about two minutes.
const BUCKETS: usize = 4 * 27;

pub(crate) struct Traffic {
    by_latency: [AtomicU64; BUCKETS],
    errors: AtomicU64,
    skipped_copies: AtomicU64,
    history: Mutex<History>,
}

struct History {
    by_latency: [u64; BUCKETS],
    errors: u64,
    seconds: VecDeque<Second>,
}

#[derive(Clone, Copy, Serialize)]
pub(crate) struct Second {
    calls: u64,
    errors: u64,
    p50_ms: Option<f32>,
    p99_ms: Option<f32>,
}

impl Default for Traffic {
    fn default() -> Self {
        let history = History { by_latency: [0; _], errors: 0, seconds: VecDeque::new() };
        Self {
            by_latency: [const { AtomicU64::new(0) }; _],
            errors: 0.into(),
            skipped_copies: 0.into(),
            history: Mutex::new(history),
        }
    }
}

impl Traffic {
    pub(crate) fn record(&self, took: Duration, failed: bool) {
        let micros = (took.as_micros() as u64).max(4);
        let doublings = micros.ilog2();
        let bucket = 4 * doublings as usize + (micros >> (doublings - 2)) as usize % 4;
        self.by_latency[bucket.min(BUCKETS - 1)].fetch_add(1, Relaxed);
        if failed {
            self.errors.fetch_add(1, Relaxed);
        }
    }

    /// Counts a call that was recorded as a success, and whose body then failed.
    pub(crate) fn record_late_failure(&self) {
        self.errors.fetch_add(1, Relaxed);
    }

    /// Counts a request that a mirror should have sent here, and did not.
    pub(crate) fn record_skipped_copy(&self) {
        self.skipped_copies.fetch_add(1, Relaxed);
    }

    pub(crate) fn skipped_copies(&self) -> u64 {
        self.skipped_copies.load(Relaxed)
    }

    /// All calls so far, and those that ended in a 5xx.
    pub(crate) fn totals(&self) -> (u64, u64) {
        let errors = self.errors.load(Relaxed);
        (self.by_latency.iter().map(|count| count.load(Relaxed)).sum::<u64>().max(errors), errors)
    }

    pub(crate) fn end_second(&self) {
        let history = &mut *self.history.lock();
        let since = |count: &AtomicU64, last: &mut u64| {
            let now = count.load(Relaxed);
            now - std::mem::replace(last, now)
        };
        let errors = since(&self.errors, &mut history.errors);
        let counts: Vec<_> = self
            .by_latency
            .iter()
            .zip(&mut history.by_latency)
            .map(|(count, last)| since(count, last))
            .collect();
        let calls: u64 = counts.iter().sum();
        let quantile = |percent: u64| {
            let mut seen = 0;
            let bucket = counts.iter().position(|count| {
                seen += count;
                seen > 0 && seen * 100 >= calls * percent
            })?;
            Some((1.125 + (bucket % 4) as f32 / 4.0) * ((bucket / 4) as f32).exp2() / 1000.0)
        };
        if history.seconds.len() == SECONDS_KEPT {
            history.seconds.pop_front();
        }
        history.seconds.push_back(Second {
            calls,
            errors,
            p50_ms: quantile(50),
            p99_ms: quantile(99),
        });
    }

    /// The oldest is first.
    pub(crate) fn seconds(&self) -> Vec<Second> {
        self.history.lock().seconds.iter().copied().collect()
    }
}
