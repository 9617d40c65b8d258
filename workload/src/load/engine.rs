use std::{
    io,
    rc::Rc,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::{
    sync::{oneshot, watch},
    task::{LocalSet, spawn_local},
    time::{self, Instant},
};

use super::{
    Plan, Report, Scenario,
    stats::{FIRST_SPAN, History, Stats},
};
use crate::{
    FailureKind, Request,
    http::{Keep, Origin},
};

/// A timer fires up to this late, which is no fault of the server's.
const TIMER_SLACK: Duration = Duration::from_millis(2);
const LATE: Duration = Duration::from_millis(10);

struct Shared {
    plan: Plan,
    scenario: Box<dyn Scenario>,
    started: Instant,
    next: AtomicU64,
    stopped: AtomicBool,
}

/// Offers the load, until the plan ends or `stop` does. `progress` hears the time, the requests
/// and the failures so far, ten times a second.
pub async fn offer(
    plan: Plan,
    scenario: impl Scenario + 'static,
    stop: impl Future<Output = ()>,
    mut progress: impl FnMut(Duration, u64, u64),
) -> io::Result<Report> {
    let threads = plan.threads.clamp(1, plan.concurrency.max(1));
    let gathered: Vec<Arc<Mutex<Stats>>> = (0..threads).map(|_| Arc::default()).collect();
    let (mut history, (ending, ended)) = (History::default(), watch::channel(false));
    let (scenario, started) = (Box::new(scenario), Instant::now());
    let shared =
        Arc::new(Shared { plan, scenario, started, next: 0.into(), stopped: false.into() });
    let plan = &shared.plan;
    let mut finished = Vec::new();
    for (index, stats) in gathered.iter().enumerate() {
        let workers = (index..plan.concurrency).step_by(threads).count();
        finished.push(spawn_thread(shared.clone(), stats.clone(), workers, ended.clone())?);
    }
    let mut gather = |elapsed, ending| {
        gathered.iter().for_each(|stats| history.recent.absorb(&mut stats.lock()));
        history.advance(elapsed, ending);
        let requests = history.total.requests() + history.recent.requests();
        progress(
            elapsed,
            requests,
            requests - history.total.successes() - history.recent.successes(),
        );
    };
    let end = async {
        tokio::select! {
            () = stop => shared.stopped.store(true, Relaxed),
            () = time::sleep_until(started + plan.duration.unwrap_or_default()), if plan.duration.is_some() => {}
        }
        ending.send_replace(true);
    };
    let (mut end, mut finished) = (std::pin::pin!(end), join_all(finished));
    let (mut ticks, mut ended_at) = (time::interval_at(started + FIRST_SPAN, FIRST_SPAN), None);
    let finished = loop {
        tokio::select! {
            finished = &mut finished => break finished,
            () = &mut end, if ended_at.is_none() => ended_at = Some(started.elapsed()),
            _ = ticks.tick() => gather(started.elapsed(), false),
        }
    };
    let finished = finished
        .into_iter()
        .collect::<Result<Vec<_>, _>>()
        .map_err(|_| io::Error::other("a worker panicked"))?;
    let elapsed = finished.into_iter().max().unwrap_or(started) - started;
    gather(elapsed, true);
    // Five requests at five a second end after 0.8 s, but take up a second of the schedule.
    let taken_up = plan.due(history.total.requests()).unwrap_or_default();
    let span = [plan.duration, ended_at].into_iter().flatten().fold(taken_up, Duration::min);
    let scheduled = plan.scheduled_before(ended_at.unwrap_or(elapsed));
    Ok(Report::new(history, elapsed, span.max(elapsed), scheduled))
}

/// The receiver gets the time at which the thread's last worker finished.
fn spawn_thread(
    shared: Arc<Shared>,
    stats: Arc<Mutex<Stats>>,
    workers: usize,
    mut ended: watch::Receiver<bool>,
) -> io::Result<oneshot::Receiver<Instant>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (done, finished) = oneshot::channel();
    let work = move || {
        let tasks = LocalSet::new();
        let origin = Origin::new(shared.plan.url.clone(), &Default::default(), shared.plan.timeout);
        let thread = Rc::new(Thread { origin, stats, ended: ended.clone(), shared });
        let panicked = tasks.block_on(&runtime, async {
            let all = join_all((0..workers).map(|_| spawn_local(thread.clone().work())));
            let grace_over = async {
                _ = ended.wait_for(|ended| *ended).await;
                time::sleep(thread.shared.plan.grace).await;
            };
            tokio::select! {
                outcomes = all => outcomes.iter().any(Result::is_err),
                () = grace_over => false,
            }
        });
        let finished = Instant::now();
        // This is what counts the requests still in flight as cut off.
        drop(tasks);
        runtime.shutdown_background();
        if !panicked {
            _ = done.send(finished);
        }
    };
    std::thread::Builder::new().name("load".into()).spawn(work)?;
    Ok(finished)
}

struct Thread {
    shared: Arc<Shared>,
    origin: Origin,
    stats: Arc<Mutex<Stats>>,
    ended: watch::Receiver<bool>,
}

impl Thread {
    async fn work(self: Rc<Self>) {
        let mut request = Request::default();
        while let Some((sequence, since, late)) = self.turn().await {
            self.shared.scenario.fill(sequence, &mut request);
            let mut flight = Flight {
                thread: &self,
                request: &request,
                since,
                late,
                outcome: Err(FailureKind::CutOff),
                bytes: 0,
            };
            match self.origin.exchange(&request, Keep::NOTHING).await {
                Ok(got) => flight.end(Ok(got.response.status), got.response.length),
                Err(failure) => flight.end(Err(failure.kind), 0),
            }
        }
    }

    /// Waits for the next request's turn. Gives its number, the time that its latency counts
    /// from, and whether it is late.
    async fn turn(&self) -> Option<(u64, Instant, bool)> {
        let Shared { plan, started, next, stopped, .. } = &*self.shared;
        let (now, end) = (Instant::now(), plan.duration.unwrap_or(Duration::MAX));
        let sequence = next.fetch_add(1, Relaxed);
        if stopped.load(Relaxed) || plan.count.is_some_and(|count| sequence >= count) {
            return None;
        }
        let Some(due) = plan.due(sequence) else {
            return (now - *started < end).then_some((sequence, now, false));
        };
        let due = started.checked_add(due).filter(|_| due < end)?;
        if now >= due {
            let late = now - due > LATE;
            return (!late || now - *started < end).then_some((sequence, due, late));
        }
        let mut ended = self.ended.clone();
        tokio::select! {
            () = time::sleep_until(due) => {}
            _ = ended.wait_for(|_| stopped.load(Relaxed)) => return None,
        }
        Some((sequence, Instant::now().min(due + TIMER_SLACK), false))
    }
}

/// Records when dropped, so that every request that was begun is counted exactly once.
struct Flight<'a> {
    thread: &'a Thread,
    request: &'a Request,
    since: Instant,
    late: bool,
    outcome: Result<u16, FailureKind>,
    bytes: u64,
}

impl Flight<'_> {
    fn end(&mut self, outcome: Result<u16, FailureKind>, bytes: u64) {
        (self.outcome, self.bytes) = (outcome, bytes);
    }
}

impl Drop for Flight<'_> {
    fn drop(&mut self) {
        let latency = self.since.elapsed();
        self.thread.shared.scenario.observe(self.request, self.outcome, latency);
        let mut stats = self.thread.stats.lock();
        stats.record(self.outcome, latency);
        stats.bytes += self.bytes;
        stats.late += u64::from(self.late);
    }
}
