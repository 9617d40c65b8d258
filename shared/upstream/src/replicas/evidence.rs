//! What a replica's failures say about it. These rules are pure, and take the time in seconds.
//!
//! A suspected replica is avoided while another can serve. It is never a reason to refuse.

use super::load::FORGOTTEN_AFTER;

/// The pause between requests that test whether a suspected replica is back.
const TRIAL_INTERVAL: f64 = 0.25;
/// A trial that may cost the client its response waits until siblings have had this many requests,
const REQUESTS_PER_COSTLY_TRIAL: u32 = 20;
/// and for this long if the replica still owes a response, since it may be hung.
const TRIAL_INTERVAL_WHILE_SILENT: f64 = 2.0;
/// With little traffic, such a trial is made after this long in any case.
const LONGEST_TRIAL_INTERVAL: f64 = 10.0;
/// The weight of one outcome in the failure rate.
const SMOOTHING: f64 = 0.2;
/// A failure rate this much above a sibling's is evidence. It takes five failures in a row.
const FAR_ABOVE: f64 = 0.6;
const NEGLIGIBLE_RATE: f64 = 0.02;

/// Why a replica is avoided.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Suspicion {
    /// It refuses connections. Trying it again costs a request nothing.
    Refusing,
    /// Connecting to it times out or fails in another way.
    Unreachable,
    /// It fails requests that its siblings serve.
    Failing,
}

impl Suspicion {
    /// The word for it in logs and on the status page.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Refusing | Self::Unreachable => "UNREACHABLE",
            Self::Failing => "FAILING",
        }
    }
}

/// The request that could be a trial.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    /// Whether a sibling can race it, so that the client loses nothing if the trial fails.
    pub(super) can_be_raced: bool,
    pub(super) replica_is_idle: bool,
}

/// The evidence about one replica, for all its work or for one route and method.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Record {
    pub(super) suspicion: Option<Suspicion>,
    pub(super) failure_rate: f64,
    last_failure: f64,
    last_trial: f64,
    passed_over: u32,
}

impl Record {
    pub(super) fn is_clean(&self) -> bool {
        self.suspicion.is_none() && self.failure_rate < NEGLIGIBLE_RATE
    }

    pub(super) fn succeeded(&mut self) {
        self.suspicion = None;
        self.failure_rate *= 1.0 - SMOOTHING;
    }

    /// Counts a failure that no sibling was asked about. `sibling_rate` is the best among them.
    pub(super) fn failed(&mut self, sibling_rate: Option<f64>, now: f64) {
        self.failure_rate += (1.0 - self.failure_rate) * SMOOTHING;
        self.last_failure = now;
        if sibling_rate.is_some_and(|sibling| self.failure_rate > sibling + FAR_ABOVE) {
            self.suspect(Suspicion::Failing, now);
        }
    }

    pub(super) fn suspect(&mut self, why: Suspicion, now: f64) {
        if self.suspicion.replace(why).is_none() {
            self.begin_trial(now);
        }
    }

    /// The failure rate, while it is recent enough to steer traffic.
    pub(super) fn recent_failure_rate(&self, now: f64) -> f64 {
        if now - self.last_failure < FORGOTTEN_AFTER { self.failure_rate } else { 0.0 }
    }

    /// Counts a request that could be a trial, and says whether it may be one.
    pub(super) fn offer_trial(&mut self, candidate: Candidate, now: f64) -> bool {
        let Some(suspicion) = self.suspicion else { return true };
        self.passed_over = self.passed_over.saturating_add(1);
        let interval = match candidate {
            _ if suspicion == Suspicion::Refusing || candidate.can_be_raced => TRIAL_INTERVAL,
            _ if self.passed_over <= REQUESTS_PER_COSTLY_TRIAL => LONGEST_TRIAL_INTERVAL,
            Candidate { replica_is_idle: true, .. } => TRIAL_INTERVAL,
            _ => TRIAL_INTERVAL_WHILE_SILENT,
        };
        now - self.last_trial >= interval
    }

    pub(super) fn begin_trial(&mut self, now: f64) {
        (self.last_trial, self.passed_over) = (now, 0);
    }
}
