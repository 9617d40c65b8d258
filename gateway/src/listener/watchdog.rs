//! Limits how long a client may keep a connection waiting.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::sync::futures::Notified;
use tokio::time::{Instant, Sleep};

use super::worker_state::WorkerState;
use crate::message::ClientConnection;
use crate::upstream::DEFAULT_IDLE;

/// It is longer than clients keep idle connections, so that they close first and lose no request.
const KEEP_ALIVE: Duration = Duration::from_secs(75);
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
/// The time for a request that is already on its way to an idle connection that is to be closed.
const LAST_CALL: Duration = Duration::from_millis(500);
/// An HTTP/2 stream can stall without waking its connection, so a busy one is looked at this often.
const CHECK_INTERVAL: Duration = Duration::from_secs(5);
/// The time for an HTTP/2 client to acknowledge GOAWAY, once no request is left.
const GOAWAY_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) enum Alarm {
    Idle,
    SlowHead,
    /// The client has stopped reading.
    Stalled,
    /// The gateway is stopping. HTTP/1.1 says so in its next response instead.
    Draining,
}

/// What the connection waits for. A change, which includes progress, restarts the clock.
#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Working,
    /// With the number of requests so far.
    Idle(u64),
    Head(u64),
    /// With the number of writes so far.
    Blocked(u64),
}

pub(super) struct Watchdog<'a> {
    worker: &'a WorkerState,
    client: &'a ClientConnection,
    is_http2: bool,
    is_going_away: bool,
    phase: Option<(Phase, Instant)>,
    /// The count of evictions when the phase began.
    evictions: u64,
    /// It is moved only to an earlier time, and is set again if it fires before it is due. That
    /// costs far less than setting it for each request.
    timer: Pin<Box<Sleep>>,
    changed: Pin<Box<Notified<'a>>>,
    /// The worker's state when `changed` was last polled, if it has been.
    seen: Option<(bool, u64)>,
    is_timer_polled: bool,
}

impl<'a> Watchdog<'a> {
    pub(super) fn new(
        worker: &'a WorkerState,
        client: &'a ClientConnection,
        is_http2: bool,
    ) -> Self {
        Self {
            worker,
            client,
            is_http2,
            is_going_away: false,
            phase: None,
            evictions: 0,
            timer: Box::pin(tokio::time::sleep(HEAD_TIMEOUT)),
            changed: Box::pin(worker.changed.notified()),
            seen: None,
            is_timer_polled: false,
        }
    }

    /// Polls `connection`, and then checks whether it has waited too long. It must always be
    /// polled from the same task.
    pub(super) fn poll_beside<T>(
        &mut self,
        task: &mut Context<'_>,
        connection: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<Result<T, Alarm>> {
        if let Poll::Ready(outcome) = connection(task) {
            return Poll::Ready(Ok(outcome));
        }
        let alarm = ready!(self.poll_alarm(task));
        if matches!(alarm, Alarm::Idle | Alarm::Draining) {
            (self.is_going_away, self.phase) = (true, None);
        }
        Poll::Ready(Err(alarm))
    }

    fn observe(&self) -> Phase {
        let (meter, requests) = (&self.client.meter, self.client.requests.get());
        if meter.is_write_blocked() || (self.is_http2 && self.client.waiting_for_client.get() > 0) {
            Phase::Blocked(meter.writes())
        } else if self.client.is_busy() {
            Phase::Working
        } else if !self.is_http2 && meter.has_partial_head() {
            Phase::Head(requests)
        } else {
            Phase::Idle(requests)
        }
    }

    fn poll_alarm(&mut self, task: &mut Context<'_>) -> Poll<Alarm> {
        let state @ (is_draining, evictions) =
            (self.worker.is_draining(), self.worker.evictions.get());
        let seen = self.seen.replace(state);
        if seen != Some(state) {
            // A request may be on its way to a long-idle connection, so a drain restarts its clock.
            self.phase.take_if(|(phase, _)| {
                matches!(phase, Phase::Idle(_)) && is_draining && seen.is_some_and(|(was, _)| !was)
            });
            self.changed.set(self.worker.changed.notified());
            let _ = self.changed.as_mut().poll(task);
        }
        if is_draining && self.is_http2 && !self.is_going_away {
            return Poll::Ready(Alarm::Draining);
        }
        let phase = self.observe();
        if phase == Phase::Working && !self.is_http2 {
            self.phase = None;
            return Poll::Pending;
        }
        let since = match self.phase {
            Some((earlier, since)) if earlier == phase => since,
            _ => {
                self.evictions = evictions;
                self.phase.insert((phase, Instant::now())).1
            }
        };
        let (limit, alarm) = match phase {
            Phase::Working => (CHECK_INTERVAL, None),
            Phase::Blocked(_) => (
                Some(self.client.stall_limit.get())
                    .filter(|it| !it.is_zero())
                    .unwrap_or(DEFAULT_IDLE),
                Some(Alarm::Stalled),
            ),
            Phase::Head(_) => (HEAD_TIMEOUT, Some(Alarm::SlowHead)),
            Phase::Idle(_) if self.is_going_away => (GOAWAY_TIMEOUT, Some(Alarm::Stalled)),
            Phase::Idle(_) if is_draining || evictions != self.evictions => {
                (LAST_CALL, Some(Alarm::Idle))
            }
            Phase::Idle(0) if !self.is_http2 => (HEAD_TIMEOUT, Some(Alarm::Idle)),
            Phase::Idle(_) => (KEEP_ALIVE, Some(Alarm::Idle)),
        };
        let due = since + limit;
        if due < self.timer.deadline() || self.timer.is_elapsed() {
            self.timer.as_mut().reset(due);
            self.is_timer_polled = false;
        }
        if std::mem::replace(&mut self.is_timer_polled, true) {
            return Poll::Pending;
        }
        ready!(self.timer.as_mut().poll(task));
        match alarm.filter(|_| self.timer.deadline() >= due) {
            Some(alarm) => Poll::Ready(alarm),
            None => {
                self.phase.take_if(|_| phase == Phase::Working);
                self.poll_alarm(task)
            }
        }
    }
}
