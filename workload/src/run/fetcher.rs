//! Sends each task's attempts, as fast as the workers, the rates, the breaker and the sink allow.
//!
//! A task that has to wait stays in a queue here. It holds no worker, and nothing is dropped.

use std::{
    collections::VecDeque,
    pin::pin,
    time::{Duration, Instant},
};

use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};
use resilience::{CircuitBreaker, LimitedLog, Limiter, Outcome, Permit};
use tokio::{sync::mpsc, time};

use super::{
    Options, RunError, Tally, TaskResult,
    attempt::{Attempt, Sender},
    pace::Pace,
    queue::Queue,
    result::ResultBuilder,
    shared::Membership,
    task::Task,
    unauthorized::Unauthorized,
    writer::Outbox,
};

/// The longest sleep, which is how finely the warm-up and idle connections are followed.
const TICK: Duration = Duration::from_millis(100);
/// A row in flight is held as itself, as a request and in a write buffer.
const MOST_ROW_BYTES_IN_FLIGHT: usize = 16 << 20;
/// After this many failed probes, a row's failures count as its own.
const MOST_FAILED_PROBES: u32 = 10;
/// A row that gets 429 this often, while other rows get through, ends with it.
const MOST_OWN_REFUSALS: u32 = 10;
const MOST_TOKEN_RENEWALS: u32 = 2;
const LONGEST_RETRY_AFTER: Duration = Duration::from_mins(10);
/// A run with no end decides about its 401s once it has had nothing to send for this long.
const IDLE_VERDICT: Duration = Duration::from_secs(3);

/// What the fetcher works with.
pub(super) struct Parts<'a> {
    pub sender: &'a Sender<'a>,
    pub results: ResultBuilder<'a>,
    pub options: &'a Options,
    pub breaker: Option<&'a CircuitBreaker>,
    pub limiter: Option<Limiter>,
    pub membership: Option<&'a Membership<'a>>,
    pub outbox: &'a Outbox,
    pub tally: &'a Tally,
}

pub(super) struct Fetcher<'a> {
    parts: Parts<'a>,
    queue: Queue,
    pace: Pace,
    unauthorized: Unauthorized<TaskResult>,
    unauthorized_status: u16,
    /// Attempts that have ended and wait for room in the outbox. They keep their workers.
    ended: VecDeque<Attempt<'a>>,
    busy_workers: usize,
    row_bytes_in_flight: usize,
    sent: u64,
    last_busy: Instant,
    error: Option<RunError>,
    failures: LimitedLog,
}

impl<'a> Fetcher<'a> {
    pub(super) fn new(parts: Parts<'a>) -> Self {
        Self {
            parts,
            queue: Queue::default(),
            pace: Pace::new(Instant::now()),
            unauthorized: Unauthorized::new(),
            unauthorized_status: 401,
            ended: VecDeque::new(),
            busy_workers: 0,
            row_bytes_in_flight: 0,
            sent: 0,
            last_busy: Instant::now(),
            error: None,
            failures: LimitedLog::new(),
        }
    }

    /// Returns when every task has a result, which it says with true. After `stop` or an error, it
    /// returns when the requests in flight have ended or the grace period is over.
    pub(super) async fn run(
        mut self,
        mut tasks: mpsc::Receiver<Vec<Task>>,
        stop: impl Future<Output = ()>,
    ) -> Result<bool, RunError> {
        let Parts { sender, options, outbox, .. } = self.parts;
        let (mut in_flight, started) = (FuturesUnordered::new(), Instant::now());
        let (mut stop, mut alarm) = (pin!(stop), pin!(time::sleep(TICK)));
        let (mut more_rows, mut give_up_at) = (true, None);
        loop {
            let now = Instant::now();
            self.settle_ended(now, more_rows);
            if self.error.is_some() {
                give_up_at.get_or_insert(now + options.grace_period);
            }
            if self.is_finished(now, more_rows, give_up_at) {
                break;
            }
            sender.origin.close_idle(options.idle_time);
            let (workers, mut wake) = (options.workers_after(now - started), now + TICK);
            while give_up_at.is_none() && self.has_room(workers) {
                match self.admit(now) {
                    Ok((task, permit)) => in_flight.push(sender.attempt(task, permit)),
                    Err(wait) => {
                        wake = wake.min(now + wait);
                        break;
                    }
                }
            }
            if alarm.is_elapsed() || wake < alarm.deadline().into_std() {
                alarm.as_mut().reset(wake.into());
            }
            // A shared run takes no rows early, which would keep them from the other workers.
            let wanted = if self.parts.membership.is_some() { 1 } else { workers };
            tokio::select! {
                biased;
                () = &mut stop, if give_up_at.is_none() => {
                    give_up_at = Some(Instant::now() + options.grace_period);
                }
                chunk = tasks.recv(), if more_rows && self.queue.wants_rows(wanted) => match chunk {
                    Some(chunk) => chunk.into_iter().for_each(|task| self.queue.push(task)),
                    None => more_rows = false,
                },
                Some(first) = in_flight.next() => {
                    let rest = std::iter::from_fn(|| in_flight.next().now_or_never().flatten());
                    for attempt in std::iter::once(first).chain(rest) {
                        match attempt {
                            Ok(attempt) => self.ended.push_back(attempt),
                            Err(error) => {
                                self.busy_workers -= 1;
                                self.error.get_or_insert(error.into());
                            }
                        }
                    }
                }
                () = outbox.room.notified() => {}
                () = &mut alarm => {}
            }
        }
        let is_complete = !more_rows && self.queue.is_empty() && self.busy_workers == 0;
        match self.error {
            Some(RunError::Unauthorized { status, .. }) => {
                Err(RunError::Unauthorized { status, rows: self.unauthorized.count() })
            }
            Some(error) => Err(error),
            None => Ok(is_complete),
        }
    }

    fn is_finished(&self, now: Instant, more_rows: bool, give_up_at: Option<Instant>) -> bool {
        let Some(give_up_at) = give_up_at else {
            return !more_rows && self.busy_workers == 0 && self.queue.is_empty();
        };
        let left = self.busy_workers;
        if left > 0 && now >= give_up_at {
            log::warn!("{left} requests outlasted the grace period; the next run sends them again");
        }
        left == 0 || now >= give_up_at
    }

    fn has_room(&self, workers: usize) -> bool {
        let workers = if self.unauthorized.is_suspicious() { 1 } else { workers };
        self.busy_workers < workers
            && self.row_bytes_in_flight < MOST_ROW_BYTES_IN_FLIGHT
            && !self.parts.outbox.is_full()
    }

    /// A task to send now, or the time until it is worth asking again.
    fn admit(
        &mut self,
        now: Instant,
    ) -> Result<(Task, Option<Permit<&'a CircuitBreaker>>), Duration> {
        let Parts { breaker, limiter, membership, .. } = &self.parts;
        // Other workers have taken over what was claimed under a lease that has run out.
        let is_lost = |task: &Task| membership.is_some_and(|it| it.lease() != task.lease);
        while self.queue.peek(now).is_some_and(is_lost) {
            self.queue.pop(now);
        }
        if self.queue.peek(now).is_none() {
            return Err(self
                .queue
                .next_retry()
                .map_or(TICK, |due| due.saturating_duration_since(now)));
        }
        let wait = self.pace.wait(now).max(membership.map_or(Duration::ZERO, |it| it.wait(now)));
        if !wait.is_zero() {
            return Err(wait);
        }
        let wait = |why: resilience::Rejected| why.retry_after().unwrap_or(TICK);
        let permit = breaker.map(CircuitBreaker::try_acquire).transpose().map_err(wait)?;
        limiter.as_ref().map_or(Ok(()), |limiter| limiter.check().into_result()).map_err(wait)?;
        let mut task = self.queue.pop(now).ok_or(TICK)?;
        membership.inspect(|membership| membership.sent());
        self.pace.sent(now);
        self.sent += 1;
        self.busy_workers += 1;
        self.row_bytes_in_flight += task.size;
        task.number = self.sent;
        Ok((task, permit))
    }

    fn settle_ended(&mut self, now: Instant, more_rows: bool) {
        while !self.parts.outbox.is_full()
            && let Some(attempt) = self.ended.pop_front()
        {
            self.busy_workers -= 1;
            self.row_bytes_in_flight -= attempt.task.size;
            self.parts.tally.borrow_mut().requests += u64::from(attempt.was_sent());
            self.settle(attempt, now);
        }
        if !more_rows {
            self.pace.set_rows_left(self.queue.len());
        }
        if self.busy_workers > 0 || !self.queue.is_empty() {
            self.last_busy = now;
        } else if !more_rows || now - self.last_busy > IDLE_VERDICT {
            match self.unauthorized.explain_the_rest() {
                Some(results) => results.into_iter().for_each(|it| self.parts.outbox.push(it)),
                None => self.stop_unauthorized(),
            }
        }
    }

    fn settle(&mut self, attempt: Attempt<'a>, now: Instant) {
        match (attempt.status(), attempt.for_breaker()) {
            (Some(429), _) => self.throttled(attempt, now),
            (Some(status @ (401 | 407)), _) => self.refused(attempt, status, now),
            (_, Outcome::Success) => {
                self.pace.accepted();
                let explained = self.unauthorized.accepted(attempt.task.number, attempt.started);
                explained.into_iter().for_each(|result| self.parts.outbox.push(result));
                self.save(attempt);
            }
            _ => self.failed(attempt, now),
        }
    }

    fn save(&self, attempt: Attempt<'_>) {
        self.parts.outbox.push(self.parts.results.build(attempt));
    }

    fn failed(&mut self, mut attempt: Attempt<'a>, now: Instant) {
        match &attempt.outcome {
            Ok(received) => {
                self.pace.accepted();
                let (id, status) = (&attempt.task.id, received.response.status);
                self.failures.warn(format_args!("an attempt of {id} failed: status {status}"));
            }
            Err(why) => {
                self.failures.warn(format_args!("an attempt of {} failed: {why}", attempt.task.id))
            }
        }
        let (retry, asked) = (&self.parts.options.retry, attempt.retry_after().unwrap_or_default());
        if !attempt.was_sent() {
            return self.save(attempt);
        }
        if attempt.was_probe && attempt.task.failed_probes < MOST_FAILED_PROBES {
            attempt.task.failed_probes += 1;
            return self.queue.push(attempt.task);
        }
        attempt.task.failures += 1;
        if attempt.task.failures >= retry.attempts {
            return self.save(attempt);
        }
        let wait = retry.delay(attempt.task.failures).max(asked.min(LONGEST_RETRY_AFTER));
        self.queue.push_for(now + wait, attempt.task);
    }

    fn throttled(&mut self, mut attempt: Attempt<'a>, now: Instant) {
        let asked = attempt.retry_after().unwrap_or_default().min(LONGEST_RETRY_AFTER);
        let (task, limit) = (&mut attempt.task, self.parts.options.throttle_limit);
        if task.own_refusals < 2 {
            self.pace.refused(now, attempt.started, asked);
        } else {
            self.pace.refused_alone(now);
        }
        // Only what was accepted since this row's last refusal can show that it is singled out.
        let others_pass = !self.pace.is_refusing_all() && self.pace.refused_for(now).is_zero();
        task.own_refusals += u32::from(others_pass);
        match self.pace.rate() {
            Some(rate) => self.failures.warn(format_args!(
                "the API responds with 429; the run has slowed to {rate:.1} requests a second"
            )),
            None => self.failures.warn("the API responds with 429; the run is slowing down"),
        }
        if self.pace.refused_for(now) >= limit {
            self.error.get_or_insert(RunError::Throttled(limit));
        } else if task.own_refusals >= MOST_OWN_REFUSALS {
            return self.save(attempt);
        }
        // Jitter keeps a row from meeting the same point of the API's window each time.
        let backoff = self.parts.options.retry.delay(task.attempts).min(Duration::from_secs(1));
        let wait = if asked.is_zero() { backoff } else { asked } + TICK.mul_f64(fastrand::f64());
        self.queue.push_for(now + wait, attempt.task);
    }

    fn refused(&mut self, mut attempt: Attempt<'a>, status: u16, now: Instant) {
        self.pace.accepted();
        if let Some((tokens, used)) = self.parts.sender.tokens.as_ref().zip(attempt.token.as_ref())
            && attempt.task.token_renewals < MOST_TOKEN_RENEWALS
        {
            tokens.reject(used);
            attempt.task.token_renewals += 1;
            return self.queue.push_for(now, attempt.task);
        }
        let (number, started) = (attempt.task.number, attempt.started);
        self.unauthorized.refused(self.parts.results.build(attempt), number, started, now);
        self.unauthorized_status = status;
        if self.unauthorized.is_confirmed() {
            self.stop_unauthorized();
        }
    }

    fn stop_unauthorized(&mut self) {
        let (status, rows) = (self.unauthorized_status, self.unauthorized.count());
        self.error.get_or_insert(RunError::Unauthorized { status, rows });
    }
}
