//! The breaker's rules. They read no clock and take no lock.

use super::{
    Breaker, Outcome, Snapshot, State, Totals, Transition,
    window::{Counts, Window},
};
use crate::Rejected;
use std::{collections::VecDeque, time::Duration};
use tokio::time::Instant;

/// Says which state admitted a call.
#[derive(Debug, Clone, Copy)]
pub(super) struct Ticket {
    pub(super) generation: u64,
    /// The probe's number, or 0 for an ordinary call.
    pub(super) probe: u64,
}

#[derive(Debug)]
enum Phase {
    Closed { window: Window, streak: u32, interval: Option<(Instant, u32)> },
    Open { until: Instant, period: Duration, cause: Counts, by_probes: bool },
    HalfOpen { period: Duration, running: VecDeque<(u64, Instant)>, finished: Counts },
    ForcedOpen,
    ForcedClosed,
}

impl Phase {
    fn closed(settings: &Breaker) -> Self {
        Self::Closed { window: Window::new(settings), streak: 0, interval: None }
    }
}

#[derive(Debug)]
pub(super) struct Machine {
    settings: Breaker,
    phase: Phase,
    generation: u64,
    probes_started: u64,
    refused: u64,
    pub(super) totals: Totals,
    /// Changes that listeners have yet to hear of.
    pub(super) transitions: Vec<(Transition, Instant)>,
}

impl Machine {
    pub(super) fn new(settings: Breaker) -> Self {
        let (phase, totals) = (Phase::closed(&settings), Totals::default());
        Self {
            settings,
            phase,
            generation: 0,
            probes_started: 0,
            refused: 0,
            totals,
            transitions: Vec::new(),
        }
    }

    pub(super) fn generation(&self) -> u64 {
        self.generation
    }

    pub(super) fn state(&self) -> State {
        match self.phase {
            Phase::Closed { .. } => State::Closed,
            Phase::Open { .. } => State::Open,
            Phase::HalfOpen { .. } => State::HalfOpen,
            Phase::ForcedOpen => State::ForcedOpen,
            Phase::ForcedClosed => State::ForcedClosed,
        }
    }

    /// Whether prompt successes can be reported late and in bulk. Once a count window holds enough
    /// calls to be judged, they only lower its rates, so none can open the breaker.
    pub(super) fn successes_can_wait(&self) -> bool {
        matches!(&self.phase, Phase::Closed { window, .. }
            if self.settings.window_time.is_none() && window.counts().calls >= self.settings.calls_to_judge())
    }

    pub(super) fn add_successes(&mut self, calls: u64, now: impl Fn() -> Instant) {
        if let (Phase::Closed { window, streak, .. }, 1..) = (&mut self.phase, calls) {
            window.add(Counts { calls, ..Counts::default() }, now);
            *streak = 0;
        }
    }

    /// Applies what time alone changes: the end of an open period, and probes that ran too long.
    pub(super) fn advance(&mut self, now: Instant) {
        loop {
            match &mut self.phase {
                &mut Phase::Open { until, period, .. } if until <= now => self.enter(
                    Phase::HalfOpen {
                        period,
                        running: VecDeque::new(),
                        finished: Counts::default(),
                    },
                    until,
                ),
                Phase::HalfOpen { running, .. } => {
                    let Some((_, limit)) = running.pop_front_if(|(_, limit)| *limit <= now) else {
                        return;
                    };
                    self.finish_probe(Counts::one(true, self.settings.slow_call.is_some()), limit);
                }
                Phase::Closed { window, .. } => return window.expire(now),
                _ => return,
            }
        }
    }

    /// Why a call would be refused, for a machine that has advanced to `now`.
    pub(super) fn refusal(&self, now: Instant) -> Option<Rejected> {
        let retry_after = match &self.phase {
            Phase::Closed { .. } | Phase::ForcedClosed => return None,
            Phase::HalfOpen { running, finished, .. } => {
                if running.len() as u64 + finished.calls < self.settings.probes.into() {
                    return None;
                }
                None
            }
            Phase::Open { until, .. } => Some(*until - now),
            Phase::ForcedOpen => None,
        };
        Some(Rejected::BreakerOpen { retry_after })
    }

    pub(super) fn admit(&mut self, now: Instant) -> Result<Ticket, Rejected> {
        self.advance(now);
        if let Some(refusal) = self.refusal(now) {
            self.refused += 1;
            self.totals.rejected += 1;
            return Err(refusal);
        }
        let mut probe = 0;
        if let Phase::HalfOpen { running, .. } = &mut self.phase {
            self.probes_started += 1;
            probe = self.probes_started;
            running.push_back((probe, now + self.settings.probe_timeout));
        }
        Ok(Ticket { generation: self.generation, probe })
    }

    /// `now` is a function because most calls end without a rule that needs the time.
    pub(super) fn record(
        &mut self,
        ticket: Ticket,
        outcome: Outcome,
        slow: bool,
        now: impl Fn() -> Instant,
    ) {
        let failed = outcome == Outcome::Failure;
        self.totals.failures += u64::from(failed);
        self.totals.successes += u64::from(outcome == Outcome::Success);
        if ticket.probe != 0 {
            self.advance(now());
        }
        if ticket.generation != self.generation {
            return;
        }
        match &mut self.phase {
            Phase::HalfOpen { running, .. } => {
                let Some(index) = running.iter().position(|(probe, _)| *probe == ticket.probe)
                else {
                    return;
                };
                running.remove(index);
                if outcome != Outcome::Neutral {
                    self.finish_probe(Counts::one(failed, slow), now());
                }
            }
            Phase::Closed { window, streak, interval } if outcome != Outcome::Neutral => {
                let settings = &self.settings;
                window.add(Counts::one(failed, slow), &now);
                *streak = if failed { streak.saturating_add(1) } else { 0 };
                let counts = window.counts();
                let opens = settings.consecutive_failures.is_some_and(|limit| *streak >= limit)
                    || settings.failures_per_interval.is_some_and(|limit| {
                        failed && count_in_interval(interval, settings.interval, now()) >= limit
                    })
                    || (counts.calls >= settings.calls_to_judge()
                        && self.too_bad(counts, settings.failure_rate));
                if opens {
                    self.open(self.settings.open_for, counts, now());
                }
            }
            _ => {}
        }
    }

    fn finish_probe(&mut self, probe: Counts, now: Instant) {
        let Phase::HalfOpen { period, finished, .. } = &mut self.phase else { return };
        finished.add(probe);
        let (period, finished) = (*period, *finished);
        if finished.calls < self.settings.probes.into() {
            return;
        }
        if self.too_bad(finished, self.settings.failure_rate.or(Some(0.5))) {
            self.open(
                self.settings.max_open_for.map_or(period, |longest| longest.min(period * 2)),
                finished,
                now,
            );
        } else {
            self.reset(now);
        }
    }

    fn too_bad(&self, counts: Counts, failure_rate: Option<f64>) -> bool {
        failure_rate.is_some_and(|limit| counts.share(counts.failed) >= limit)
            || (counts.slow > 0 && counts.share(counts.slow) >= self.settings.slow_call_rate)
    }

    fn open(&mut self, period: Duration, cause: Counts, now: Instant) {
        let by_probes = self.state() == State::HalfOpen;
        self.enter(Phase::Open { until: now + period, period, cause, by_probes }, now);
    }

    pub(super) fn reset(&mut self, now: Instant) {
        self.enter(Phase::closed(&self.settings), now);
    }

    pub(super) fn force(&mut self, open: bool, now: Instant) {
        self.enter(if open { Phase::ForcedOpen } else { Phase::ForcedClosed }, now);
    }

    fn enter(&mut self, phase: Phase, at: Instant) {
        let from = self.state();
        self.phase = phase;
        self.generation += 1;
        self.refused = 0;
        if from != self.state() {
            self.transitions.push((Transition { from, to: self.state() }, at));
        }
    }

    pub(super) fn snapshot(&mut self, now: Instant) -> Snapshot {
        self.advance(now);
        let (to_judge, probes) = (self.settings.calls_to_judge(), u64::from(self.settings.probes));
        let (counts, needed) = match &self.phase {
            Phase::Closed { window, .. } => (window.counts(), to_judge),
            Phase::Open { cause, by_probes, .. } => {
                (*cause, if *by_probes { probes } else { to_judge })
            }
            Phase::HalfOpen { finished, .. } => (*finished, probes),
            Phase::ForcedOpen | Phase::ForcedClosed => (Counts::default(), 1),
        };
        let rate = |part| (counts.calls >= needed).then(|| counts.share(part));
        Snapshot {
            state: self.state(),
            failure_rate: rate(counts.failed),
            failure_rate_threshold: self.settings.failure_rate,
            slow_call_rate: rate(counts.slow),
            slow_call_rate_threshold: self.settings.slow_call_rate,
            buffered_calls: counts.calls,
            failed_calls: counts.failed,
            slow_calls: counts.slow,
            slow_failed_calls: counts.slow_failed,
            not_permitted_calls: self.refused,
            retry_after: self.refusal(now).and_then(|refusal| refusal.retry_after()),
            totals: self.totals,
        }
    }
}

fn count_in_interval(interval: &mut Option<(Instant, u32)>, length: Duration, now: Instant) -> u32 {
    let (start, failures) = interval.filter(|(start, _)| now < *start + length).unwrap_or((now, 0));
    interval.insert((start, failures + 1)).1
}
