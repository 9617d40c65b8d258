use super::{CircuitBreaker, Outcome, machine::Ticket};
use std::borrow::Borrow;
use tokio::time::Instant;

/// Leave to make one call. Dropping it is neutral, so a cancelled or panicking probe frees its
/// slot. `B` is `&CircuitBreaker`, or `CircuitBreaker` for a permit that must outlive a borrow.
#[derive(Debug)]
#[must_use = "a dropped permit records nothing"]
pub struct Permit<B: Borrow<CircuitBreaker> = CircuitBreaker> {
    breaker: B,
    ticket: Ticket,
    /// Read only if a rule or a listener needs the call's duration.
    started: Option<Instant>,
    recorded: bool,
}

impl<B: Borrow<CircuitBreaker>> Permit<B> {
    #[inline]
    pub(super) fn new(breaker: B, ticket: Ticket, started: Option<Instant>) -> Self {
        Self { breaker, ticket, started, recorded: false }
    }

    /// Whether this call is one of a half-open breaker's probes.
    pub fn is_probe(&self) -> bool {
        self.ticket.probe != 0
    }

    /// Records how the call ended. If the state has changed since it began, it decides nothing.
    #[inline]
    pub fn record(mut self, outcome: Outcome) {
        self.recorded = true;
        self.breaker.borrow().record(self.ticket, self.started, outcome);
    }

    /// Records a success.
    #[inline]
    pub fn success(self) {
        self.record(Outcome::Success);
    }

    /// Records a failure.
    #[inline]
    pub fn failure(self) {
        self.record(Outcome::Failure);
    }
}

impl<B: Borrow<CircuitBreaker>> Drop for Permit<B> {
    #[inline]
    fn drop(&mut self) {
        if !self.recorded && self.is_probe() {
            self.breaker.borrow().record(self.ticket, self.started, Outcome::Neutral);
        }
    }
}
