//! Sends each task's attempts, as fast as the workers, the rate, the breaker and the sink allow.
//!
//! A task that has to wait stays in a queue here. It holds no worker, and nothing is dropped.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};
use resilience::{CircuitBreaker, Limiter, Permit};
use tokio::{
    sync::mpsc,
    time::{self, Instant},
};

use super::{
    Options, Tally,
    attempt::{Attempted, Caller, Next},
    task::Task,
    writer::Outbox,
};
use crate::http::Link;

/// New rows wait while this many tasks, or bytes of them, are waiting to be tried again.
const MOST_WAITING: (usize, usize) = (20_000, 16 << 20);
/// The longest sleep, which is how finely the warm-up and idle connections are followed.
const TICK: Duration = Duration::from_millis(100);

pub(super) struct Fetcher<'a> {
    pub caller: &'a Caller,
    pub options: &'a Options,
    pub breaker: Option<&'a CircuitBreaker>,
    pub limiter: Option<Limiter>,
    pub outbox: &'a Outbox,
    pub tally: &'a Tally,
    pub queue: Queue,
}

#[derive(Default)]
pub(super) struct Queue {
    fresh: VecDeque<Task>,
    /// By when they are due, then by arrival.
    waiting: BTreeMap<(Instant, u64), Task>,
    waiting_bytes: usize,
    arrivals: u64,
}

impl Queue {
    fn retry_is_due(&self, now: Instant) -> bool {
        self.waiting.first_key_value().is_some_and(|((due, _), _)| *due <= now)
    }

    fn has_ready(&self, now: Instant) -> bool {
        let has_room = self.waiting.len() < MOST_WAITING.0 && self.waiting_bytes < MOST_WAITING.1;
        self.retry_is_due(now) || has_room && !self.fresh.is_empty()
    }

    fn pop(&mut self, now: Instant) -> Option<Task> {
        if !self.retry_is_due(now) {
            return self.fresh.pop_front();
        }
        let (_, task) = self.waiting.pop_first()?;
        self.waiting_bytes -= task.row.size();
        Some(task)
    }

    fn wait(&mut self, task: Task, due: Instant) {
        self.arrivals += 1;
        self.waiting_bytes += task.row.size();
        self.waiting.insert((due, self.arrivals), task);
    }
}

impl<'a> Fetcher<'a> {
    /// Returns when every task has a result or, after `stop`, when the grace period is over.
    pub(super) async fn run(
        mut self,
        mut tasks: mpsc::Receiver<Vec<Task>>,
        stop: impl Future<Output = ()>,
    ) {
        let (mut in_flight, started) = (FuturesUnordered::new(), Instant::now());
        // The most recently used last, so that spare connections grow idle and are let go.
        let mut links = VecDeque::<(Instant, Link)>::new();
        let (mut stop, mut alarm) = (std::pin::pin!(stop), std::pin::pin!(time::sleep(TICK)));
        let mut more_rows = true;
        while more_rows
            || !(in_flight.is_empty()
                && self.queue.fresh.is_empty()
                && self.queue.waiting.is_empty())
        {
            let now = Instant::now();
            while links.pop_front_if(|(used, _)| now - *used >= self.options.idle_time).is_some() {}
            let (workers, mut wake) = (self.options.workers_after(now - started), now + TICK);
            while in_flight.len() < workers && !self.outbox.is_full() && self.queue.has_ready(now) {
                match self.admit().map(|permit| (permit, self.queue.pop(now))) {
                    Ok((permit, Some(task))) => {
                        let link = links.pop_back().map(|(_, link)| link).unwrap_or_default();
                        in_flight.push(self.caller.attempt(task, link, permit));
                    }
                    Ok((_, None)) => break,
                    Err(wait) => {
                        wake = wake.min(now + wait);
                        break;
                    }
                }
            }
            let next_retry = self.queue.waiting.first_key_value().map(|((due, _), _)| *due);
            let wake = next_retry.filter(|due| *due > now).map_or(wake, |due| due.min(wake));
            if alarm.is_elapsed() || wake < alarm.deadline() {
                alarm.as_mut().reset(wake);
            }
            tokio::select! {
                biased;
                () = &mut stop => break,
                chunk = tasks.recv(), if more_rows && self.queue.fresh.len() < workers => match chunk {
                    Some(chunk) => self.queue.fresh.extend(chunk),
                    None => more_rows = false,
                },
                Some(first) = in_flight.next() => {
                    let (mut finished, now) = (Some(first), Instant::now());
                    while let Some(attempted) = finished {
                        links.push_back((now, self.settle(attempted, now)));
                        finished = in_flight.next().now_or_never().flatten();
                    }
                }
                () = self.outbox.room.notified() => {}
                () = &mut alarm => {}
            }
        }
        let grace_period = self.options.grace_period;
        let finish = async {
            while let Some(attempted) = in_flight.next().await {
                self.settle(attempted, Instant::now());
            }
        };
        if time::timeout(grace_period, finish).await.is_err() {
            log::warn!(
                "{} requests outlasted the grace period; the next run sends them again",
                in_flight.len()
            );
        }
    }

    /// Leave to send one request, or the time until it is worth asking again.
    fn admit(&self) -> Result<Option<Permit<&'a CircuitBreaker>>, Duration> {
        let wait = |why: resilience::Rejected| why.retry_after().unwrap_or(TICK);
        let permit = self.breaker.map(CircuitBreaker::try_acquire).transpose().map_err(wait)?;
        self.limiter
            .as_ref()
            .map_or(Ok(()), |limiter| limiter.check().into_result())
            .map_err(wait)?;
        Ok(permit)
    }

    fn settle(&mut self, Attempted { link, sent, next }: Attempted, now: Instant) -> Link {
        self.tally.borrow_mut().requests += u64::from(sent);
        match next {
            Next::Save(result) => self.outbox.push(result),
            Next::Retry(task, wait) => self.queue.wait(task, now + wait),
            Next::Requeue(task) => self.queue.fresh.push_back(task),
        }
        link
    }
}
