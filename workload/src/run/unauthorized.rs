//! Tells a 401 that is about one row from the 401s of credentials that have stopped working.

use std::time::Instant;

/// With this many 401s unexplained, requests go one at a time.
const SUSPICIOUS: usize = 10;
/// If this many of those get 401 too, the credentials are at fault.
const CONFIRMATIONS: u32 = 5;

/// Holds each 401 back until a later request shows that the credentials still work.
pub(super) struct Unauthorized<T> {
    /// Each with the time at which its response came.
    held: Vec<(Instant, T)>,
    confirmations: u32,
    suspicious_since: Option<Instant>,
    /// The highest numbers of the requests that were refused, and that were not.
    last_refused: u64,
    last_accepted: u64,
}

impl<T> Unauthorized<T> {
    pub(super) fn new() -> Self {
        let (confirmations, suspicious_since, last_refused, last_accepted) = Default::default();
        Self { held: Vec::new(), confirmations, suspicious_since, last_refused, last_accepted }
    }

    pub(super) fn count(&self) -> usize {
        self.held.len()
    }

    pub(super) fn is_suspicious(&self) -> bool {
        self.suspicious_since.is_some()
    }

    pub(super) fn is_confirmed(&self) -> bool {
        self.confirmations >= CONFIRMATIONS
    }

    /// Requests are numbered in the order in which they were sent.
    pub(super) fn refused(&mut self, item: T, number: u64, sent: Instant, now: Instant) {
        self.held.push((now, item));
        self.last_refused = self.last_refused.max(number);
        self.confirmations += u32::from(self.suspicious_since.is_some_and(|since| sent >= since));
        if self.held.len() >= SUSPICIOUS {
            self.suspicious_since.get_or_insert(now);
        }
    }

    /// Gives the 401s that came before this accepted request was sent, which were their rows' own.
    pub(super) fn accepted(&mut self, number: u64, sent: Instant) -> Vec<T> {
        self.last_accepted = self.last_accepted.max(number);
        let explained = self.held.extract_if(.., |(came, _)| *came <= sent);
        let explained: Vec<_> = explained.map(|(_, item)| item).collect();
        if !explained.is_empty() && self.held.len() < SUSPICIOUS {
            (self.suspicious_since, self.confirmations) = (None, 0);
        }
        explained
    }

    /// With nothing left to send, the order of sending is all that there is to go by.
    pub(super) fn explain_the_rest(&mut self) -> Option<Vec<T>> {
        let is_explained = self.held.is_empty() || self.last_accepted > self.last_refused;
        is_explained.then(|| {
            (self.suspicious_since, self.confirmations) = (None, 0);
            self.held.drain(..).map(|(_, item)| item).collect()
        })
    }
}
