//! Tasks that wait for their first attempt or their next.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Instant,
};

use super::task::Task;

/// New rows wait while this many tasks, or bytes of them, are waiting to be tried again.
const MOST_WAITING: (usize, usize) = (20_000, 16 << 20);
const MOST_FRESH_BYTES: usize = 4 << 20;

#[derive(Default)]
pub(super) struct Queue {
    fresh: VecDeque<Task>,
    fresh_bytes: usize,
    /// By when they are due, then by arrival.
    waiting: BTreeMap<(Instant, u64), Task>,
    waiting_bytes: usize,
    arrivals: u64,
}

impl Queue {
    pub(super) fn len(&self) -> usize {
        self.fresh.len() + self.waiting.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.fresh.is_empty() && self.waiting.is_empty()
    }

    /// Whether it holds fewer than `wanted` new rows, and has room for more.
    pub(super) fn wants_rows(&self, wanted: usize) -> bool {
        self.fresh.len() < wanted && self.fresh_bytes < MOST_FRESH_BYTES
    }

    pub(super) fn next_retry(&self) -> Option<Instant> {
        self.waiting.first_key_value().map(|((due, _), _)| *due)
    }

    fn retry_is_due(&self, now: Instant) -> bool {
        self.next_retry().is_some_and(|due| due <= now)
    }

    /// The task that [`pop`](Self::pop) would give, if one may be sent now.
    pub(super) fn peek(&self, now: Instant) -> Option<&Task> {
        if self.retry_is_due(now) {
            return self.waiting.values().next();
        }
        let has_room = self.waiting.len() < MOST_WAITING.0 && self.waiting_bytes < MOST_WAITING.1;
        self.fresh.front().filter(|_| has_room)
    }

    pub(super) fn pop(&mut self, now: Instant) -> Option<Task> {
        if !self.retry_is_due(now) {
            return self.fresh.pop_front().inspect(|task| self.fresh_bytes -= task.size);
        }
        self.waiting.pop_first().map(|(_, task)| task).inspect(|it| self.waiting_bytes -= it.size)
    }

    pub(super) fn push(&mut self, task: Task) {
        self.fresh_bytes += task.size;
        self.fresh.push_back(task);
    }

    pub(super) fn push_for(&mut self, due: Instant, task: Task) {
        self.arrivals += 1;
        self.waiting_bytes += task.size;
        self.waiting.insert((due, self.arrivals), task);
    }
}
