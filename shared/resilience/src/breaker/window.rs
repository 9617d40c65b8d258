//! The recent calls that a closed breaker judges.

use super::Breaker;
use std::{collections::VecDeque, time::Duration};
use tokio::time::Instant;

/// A time window moves in steps of this fraction of its length.
const SLICES: u32 = 20;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Counts {
    pub(super) calls: u64,
    pub(super) failed: u64,
    pub(super) slow: u64,
    pub(super) slow_failed: u64,
}

impl Counts {
    pub(super) fn one(failed: bool, slow: bool) -> Self {
        Self {
            calls: 1,
            failed: failed.into(),
            slow: slow.into(),
            slow_failed: (failed && slow).into(),
        }
    }

    pub(super) fn add(&mut self, other: Self) {
        self.merge(other, |own, other| own + other);
    }

    fn remove(&mut self, other: Self) {
        self.merge(other, |own, other| own - other);
    }

    fn merge(&mut self, other: Self, by: impl Fn(u64, u64) -> u64) {
        self.calls = by(self.calls, other.calls);
        self.failed = by(self.failed, other.failed);
        self.slow = by(self.slow, other.slow);
        self.slow_failed = by(self.slow_failed, other.slow_failed);
    }

    pub(super) fn share(self, part: u64) -> f64 {
        part as f64 / self.calls as f64
    }
}

#[derive(Debug)]
pub(super) struct Window {
    sum: Counts,
    span: Span,
}

#[derive(Debug)]
enum Span {
    /// Only failed and slow calls are stored, each under its sequence number, so that any number
    /// of successes is one addition.
    Calls {
        size: u64,
        seen: u64,
        marked: VecDeque<(u64, Counts)>,
    },
    Time {
        length: Duration,
        slices: VecDeque<(Instant, Counts)>,
    },
}

impl Window {
    pub(super) fn new(settings: &Breaker) -> Self {
        let span = match settings.window_time {
            Some(length) => Span::Time { length, slices: VecDeque::new() },
            None => Span::Calls { size: settings.window.into(), seen: 0, marked: VecDeque::new() },
        };
        Self { sum: Counts::default(), span }
    }

    pub(super) fn counts(&self) -> Counts {
        self.sum
    }

    /// Adds one call of any kind, or any number of prompt successes.
    pub(super) fn add(&mut self, calls: Counts, now: impl Fn() -> Instant) {
        self.sum.add(calls);
        match &mut self.span {
            Span::Calls { size, seen, marked } => {
                *seen += calls.calls;
                if calls.failed + calls.slow > 0 {
                    marked.push_back((*seen, Counts { calls: 0, ..calls }));
                }
                while let Some((_, old)) =
                    marked.pop_front_if(|(number, _)| *number + *size <= *seen)
                {
                    self.sum.remove(old);
                }
                self.sum.calls = self.sum.calls.min(*size);
            }
            Span::Time { length, slices } => {
                let now = now();
                match slices.back_mut() {
                    Some((start, slice)) if now < *start + *length / SLICES => slice.add(calls),
                    _ => slices.push_back((now, calls)),
                }
                self.expire(now);
            }
        }
    }

    pub(super) fn expire(&mut self, now: Instant) {
        if let Span::Time { length, slices } = &mut self.span {
            while let Some((_, old)) = slices.pop_front_if(|(start, _)| *start + *length <= now) {
                self.sum.remove(old);
            }
        }
    }
}
