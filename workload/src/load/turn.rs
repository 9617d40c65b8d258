//! One flow's way to send requests and have them counted.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::{sync::watch, time::Instant};

use super::{Sample, Scenario, stats::Stats};
use crate::{
    FailureKind, Request, Response,
    http::{Keep, Origin},
};

/// What the engine runs: a sequence of requests for each turn.
pub(crate) trait Flows: Send + Sync + 'static {
    /// What a worker keeps from one flow to the next, so that its memory is reused.
    type State: Default;

    /// The names of the steps, which have statistics of their own.
    fn steps(&self) -> &[String];

    async fn run(&self, sequence: u64, state: &mut Self::State, turn: &mut Turn<'_>);

    /// Hears how a request ended: its status, or why it has none.
    fn observe(&self, request: &Request, outcome: Result<u16, FailureKind>, latency: Duration);
}

/// Why a response is a failure.
pub(crate) enum Rejection {
    /// It is 400 or more, and no check expects that.
    Status,
    Check(String),
}

impl Rejection {
    pub(crate) fn by_status(response: &Response) -> Result<(), Self> {
        if response.status < 400 { Ok(()) } else { Err(Self::Status) }
    }
}

/// What the flows on one thread share.
pub(super) struct ThreadState {
    pub origin: Origin,
    /// One for each step.
    pub stats: std::sync::Arc<Mutex<Vec<Stats>>>,
    pub stopped: watch::Receiver<bool>,
}

pub(crate) struct Turn<'a> {
    pub(super) thread: &'a ThreadState,
    /// The time from which the first request's latency counts. It is taken by that request.
    pub(super) due: Option<Instant>,
    pub(super) is_late: bool,
    pub(super) is_warmup: bool,
}

impl Turn<'_> {
    /// Sends one request and counts it. True if it has succeeded, as `judge` decides.
    pub(crate) async fn send<F: Flows>(
        &mut self,
        flows: &F,
        step: usize,
        request: &Request,
        keep: Keep<'_>,
        judge: impl FnOnce(Response) -> Result<(), Rejection>,
    ) -> bool {
        let (is_first, since) = (self.due.is_some(), self.due.take().unwrap_or_else(Instant::now));
        let mut record =
            Record { turn: self, flows, step, request, since, is_first, is_counted: false };
        let received = match record.turn.thread.origin.exchange(request, keep).await {
            Ok(received) => received,
            Err(failure) => {
                record.error(failure.kind, || failure.to_string());
                return false;
            }
        };
        let (status, bytes) = (received.response.status, received.response.length);
        let (latency, verdict) = (received.timings.ended - since, judge(received.response));
        let succeeded = verdict.is_ok();
        record.count(Ok(status), latency, |stats, step| {
            stats.count_response(status, succeeded, latency);
            stats.time(&received.timings);
            stats.bytes += bytes;
            stats.failed_checks += u64::from(matches!(verdict, Err(Rejection::Check(_))));
            let Err(rejection) = verdict else { return };
            stats.sample(|| match rejection {
                Rejection::Status => sample(step, format!("status {status}")),
                Rejection::Check(reason) => sample(step, reason),
            });
        });
        succeeded
    }

    /// Waits between two steps. False if the test has been stopped, and the flow should end.
    pub(crate) async fn pause(&self, time: Duration) -> bool {
        if !time.is_zero() {
            let mut stopped = self.thread.stopped.clone();
            _ = tokio::time::timeout(time, stopped.wait_for(|stopped| *stopped)).await;
        }
        !*self.thread.stopped.borrow()
    }
}

fn sample(step: &str, reason: String) -> Sample {
    Sample { step: step.into(), reason: chassis::shortened(reason) }
}

/// Counts a request that is dropped in flight, so that each one that began is counted once.
struct Record<'a, 'b, F: Flows> {
    turn: &'a Turn<'b>,
    flows: &'a F,
    step: usize,
    request: &'a Request,
    since: Instant,
    is_first: bool,
    is_counted: bool,
}

impl<F: Flows> Record<'_, '_, F> {
    fn count(
        &mut self,
        outcome: Result<u16, FailureKind>,
        latency: Duration,
        count: impl FnOnce(&mut Stats, &str),
    ) {
        self.is_counted = true;
        if self.turn.is_warmup {
            return;
        }
        self.flows.observe(self.request, outcome, latency);
        let stats = &mut self.turn.thread.stats.lock()[self.step];
        stats.flows += u64::from(self.is_first);
        stats.late += u64::from(self.is_first && self.turn.is_late);
        count(stats, self.flows.steps().get(self.step).map_or("", String::as_str));
    }

    fn error(&mut self, kind: FailureKind, reason: impl FnOnce() -> String) {
        let latency = self.since.elapsed();
        self.count(Err(kind), latency, |stats, step| {
            stats.count_error(kind, latency);
            stats.sample(|| sample(step, reason()));
        });
    }
}

impl<F: Flows> Drop for Record<'_, '_, F> {
    fn drop(&mut self) {
        if !self.is_counted {
            self.error(FailureKind::CutOff, || "cutOff: no response before the test ended".into());
        }
    }
}

/// A library user's scenario, as flows of one request.
pub(super) struct OneRequest<S>(pub S);

impl<S: Scenario + 'static> Flows for OneRequest<S> {
    type State = Request;

    fn steps(&self) -> &[String] {
        &[]
    }

    async fn run(&self, sequence: u64, request: &mut Request, turn: &mut Turn<'_>) {
        self.0.fill(sequence, request);
        turn.send(self, 0, request, Keep::NOTHING, |response| Rejection::by_status(&response))
            .await;
    }

    fn observe(&self, request: &Request, outcome: Result<u16, FailureKind>, latency: Duration) {
        self.0.observe(request, outcome, latency);
    }
}
