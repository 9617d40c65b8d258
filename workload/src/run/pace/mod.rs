//! Finds the rate that an API accepts, from its 429s. Time is an argument, and nothing here waits.

use std::time::{Duration, Instant};

/// Most quotas count by the second, so a shorter sample would see only part of a window.
const PERIOD: Duration = Duration::from_secs(1);
/// How soon the rate follows the responses while the quota is being measured.
const TICK: Duration = Duration::from_millis(100);
/// Timers are too coarse to space requests one by one, so this much may be sent at once.
const BURST: Duration = Duration::from_millis(20);
const LOWEST_RATE: f64 = 0.1;
const LOWEST_MEASURING_RATE: f64 = 20.0;
/// The first rise after a cut. Each period without a cut doubles it, up to doubling the rate.
const FIRST_RISE: f64 = 0.02;
/// This many refusals in a row speak for the whole API, and not for one row.
const REFUSALS_IN_A_ROW: u32 = 5;

pub(super) struct Pace {
    phase: Phase,
    /// Requests a second. It means nothing until the first refusal.
    rate: f64,
    next_send: Instant,
    period: Period,
    rise: f64,
    /// How many rows are left, once the last has been read.
    rows_left: Option<usize>,
    cuts: Option<Cuts>,
    refusals_in_a_row: u32,
    /// When the refusals in a row began.
    refused_since: Option<Instant>,
}

enum Phase {
    Unlimited {
        sent_in_last_period: u32,
    },
    Measuring(Measurement),
    /// The first period at a rate may share a window with the burst before it, so it cuts nothing.
    Paced {
        is_first: bool,
    },
}

/// The second after the first refusal, in which twice what is accepted is offered.
struct Measurement {
    /// What was accepted before it.
    burst: u32,
    tick: Instant,
    accepted_in_tick: u32,
    refused_in_tick: u32,
    /// Ticks with both kinds of response, as a bucket that refills steadily gives.
    mixed_ticks: u32,
}

impl Measurement {
    /// The new rate to offer, if a tick has ended.
    fn tick(&mut self, now: Instant) -> Option<f64> {
        let elapsed = Some(now - self.tick).filter(|elapsed| *elapsed >= TICK)?;
        let accepted = f64::from(self.accepted_in_tick) / elapsed.as_secs_f64();
        self.mixed_ticks += u32::from(self.accepted_in_tick > 0 && self.refused_in_tick > 0);
        (self.tick, self.accepted_in_tick, self.refused_in_tick) = (now, 0, 0);
        Some((2.0 * accepted).max(LOWEST_MEASURING_RATE))
    }

    fn is_bucket(&self) -> bool {
        self.mixed_ticks >= 5
    }

    /// The burst shows a window's quota, but only a bucket's depth.
    fn quota(&self, accepted_since: u32) -> u32 {
        if self.is_bucket() { accepted_since } else { accepted_since.max(self.burst) }
    }
}

struct Period {
    start: Instant,
    sent: u32,
    refused: u32,
}

/// Cuts of the rate in consecutive periods.
struct Cuts {
    count: u32,
    rate_before: f64,
    first_accepted: f64,
}

impl Period {
    fn at(start: Instant) -> Self {
        Self { start, sent: 0, refused: 0 }
    }

    /// Refusals come back quickly, so this does not wait for slow responses.
    fn accepted(&self) -> u32 {
        self.sent.saturating_sub(self.refused)
    }
}

impl Pace {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            phase: Phase::Unlimited { sent_in_last_period: 0 },
            rate: 0.0,
            next_send: now,
            period: Period::at(now),
            rise: FIRST_RISE,
            rows_left: None,
            cuts: None,
            refusals_in_a_row: 0,
            refused_since: None,
        }
    }

    /// The limit, once there is one.
    pub(super) fn rate(&self) -> Option<f64> {
        matches!(self.phase, Phase::Paced { .. }).then_some(self.rate)
    }

    /// How long the API has given nothing but refusals.
    pub(super) fn refused_for(&self, now: Instant) -> Duration {
        self.refused_since.map_or(Duration::ZERO, |since| now - since)
    }

    /// Whether the API is refusing everything, so that a refusal says nothing about its row.
    pub(super) fn is_refusing_all(&self) -> bool {
        self.refusals_in_a_row >= REFUSALS_IN_A_ROW
    }

    pub(super) fn set_rows_left(&mut self, rows: usize) {
        self.rows_left = Some(rows);
    }

    /// How long until the next request may be sent.
    pub(super) fn wait(&mut self, now: Instant) -> Duration {
        self.advance(now);
        self.next_send.saturating_duration_since(now)
    }

    pub(super) fn sent(&mut self, now: Instant) {
        self.period.sent += 1;
        if !matches!(self.phase, Phase::Unlimited { .. }) {
            let earliest = now.checked_sub(BURST).unwrap_or(now);
            self.next_send = self.next_send.max(earliest) + PERIOD.div_f64(self.rate);
        }
    }

    pub(super) fn accepted(&mut self) {
        (self.refusals_in_a_row, self.refused_since) = (0, None);
        if let Phase::Measuring(measurement) = &mut self.phase {
            measurement.accepted_in_tick += 1;
        }
    }

    /// A refusal that is the row's own, and says nothing about the rate.
    pub(super) fn refused_alone(&mut self, now: Instant) {
        self.refused_since.get_or_insert(now);
    }

    pub(super) fn refused(&mut self, now: Instant, sent_at: Instant, retry_after: Duration) {
        self.refused_since.get_or_insert(now);
        self.refusals_in_a_row = self.refusals_in_a_row.saturating_add(1);
        if let Phase::Unlimited { sent_in_last_period } = self.phase {
            let burst = self.period.sent.max(sent_in_last_period).saturating_sub(1);
            self.phase = Phase::Measuring(Measurement {
                burst,
                tick: now,
                accepted_in_tick: 0,
                refused_in_tick: 0,
                mixed_ticks: 0,
            });
            (self.period, self.rate) =
                (Period::at(now), f64::from(burst).max(LOWEST_MEASURING_RATE));
            return;
        }
        let is_current = sent_at >= self.period.start;
        self.period.refused += u32::from(is_current);
        match &mut self.phase {
            Phase::Measuring(measurement) if is_current => measurement.refused_in_tick += 1,
            Phase::Measuring(Measurement { burst, .. }) => *burst = burst.saturating_sub(1),
            _ => {}
        }
        self.pause_if_asked(now, retry_after);
    }

    /// A wait of more than a period means a longer quota, which nothing sent meanwhile can pass.
    fn pause_if_asked(&mut self, now: Instant, retry_after: Duration) {
        if retry_after <= PERIOD || !self.is_refusing_all() || self.period.start > now {
            return;
        }
        self.rate = (self.rate / 2.0).max(1.0);
        (self.next_send, self.period) = (now + retry_after, Period::at(now + retry_after));
        (self.phase, self.rise) = (Phase::Paced { is_first: false }, 1.0);
    }

    fn advance(&mut self, now: Instant) {
        let elapsed = now.saturating_duration_since(self.period.start);
        match &mut self.phase {
            Phase::Measuring(measurement) if elapsed < PERIOD => {
                self.rate = measurement.tick(now).unwrap_or(self.rate);
                return;
            }
            _ if elapsed < PERIOD => return,
            Phase::Unlimited { sent_in_last_period } => *sent_in_last_period = self.period.sent,
            Phase::Measuring(measurement) => {
                self.rate = f64::from(measurement.quota(self.period.accepted()).max(1));
                // If nothing more was refused, the limit has not been found yet.
                self.rise = if self.period.refused == 0 { 0.25 } else { FIRST_RISE };
                self.phase = Phase::Paced { is_first: !measurement.is_bucket() };
            }
            // At a low rate, a period lasts until its request has had time for a response.
            Phase::Paced { .. }
                if self.period.sent == 0 || self.rate < 1.0 && now < self.next_send =>
            {
                return;
            }
            Phase::Paced { is_first } => {
                if !std::mem::take(is_first) || self.period.refused == 0 {
                    self.adjust(elapsed.as_secs_f64());
                }
            }
        }
        self.period = Period::at(now);
    }

    fn adjust(&mut self, seconds: f64) {
        let Period { sent, refused, .. } = self.period;
        let (offered, accepted) = (f64::from(sent), f64::from(self.period.accepted()) / seconds);
        // Near the end, the wait after one refusal would cost more than a higher rate could gain.
        if self.rows_left.is_some_and(|rows| rows as f64 <= 3.0 * accepted) {
            self.rate = if refused > 0 { accepted * (1.0 - FIRST_RISE) } else { self.rate };
        } else if f64::from(refused) <= offered * FIRST_RISE {
            // A limit that held nothing back has not been tested.
            if offered >= 0.8 * self.rate * seconds {
                self.rise = if refused == 0 { self.rise } else { FIRST_RISE };
                self.rate *= 1.0 + self.rise;
                self.rise = (self.rise * 2.0).min(1.0);
            }
            self.cuts = None;
        } else if refused >= sent {
            (self.rate, self.rise) = ((self.rate / 2.0).max(LOWEST_RATE), 0.5);
        } else {
            let first = Cuts { count: 0, rate_before: offered / seconds, first_accepted: accepted };
            let cuts = self.cuts.get_or_insert(first);
            cuts.count += 1;
            (self.rate, self.rise) = (accepted.max(LOWEST_RATE), FIRST_RISE);
            // If sending less only got less accepted, the refusals are not about the rate.
            if cuts.count >= 3 && accepted < 0.93 * cuts.first_accepted {
                self.rate = cuts.rate_before * 1.1;
                self.cuts = None;
            }
        }
    }
}

#[cfg(test)]
mod tests;
