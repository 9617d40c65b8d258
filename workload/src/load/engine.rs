//! Runs flows on several threads, by a schedule or as fast as they end.

use std::{
    io,
    pin::pin,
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
    runtime::LocalOptions,
    sync::{oneshot, watch},
    task::spawn_local,
    time::{self, Instant},
};

use super::{
    Plan, Report, Scenario, Test,
    schedule::Schedule,
    stats::Stats,
    timeline::{FIRST_SPAN, History},
    turn::{Flows, OneRequest, ThreadState, Turn},
};
use crate::http::Origin;

/// A timer fires up to this late, which is no fault of the server's.
const TIMER_SLACK: Duration = Duration::from_millis(2);
const LATE: Duration = Duration::from_millis(10);
/// A flow that was due just before the end may still start for this long after it. Otherwise one
/// slow moment at the end would count as load that was never sent.
const CATCH_UP: Duration = Duration::from_millis(250);

/// The warm-up, or the test itself.
struct Phase {
    start: Instant,
    duration: Option<Duration>,
    count: Option<u64>,
    schedule: Option<Schedule>,
    next: AtomicU64,
}

struct Shared<F> {
    test: Test,
    flows: Arc<F>,
    warmup: Phase,
    main: Phase,
    sequence: Arc<AtomicU64>,
    is_stopped: AtomicBool,
}

/// Offers the load, until the plan ends or `stop` does. `progress` hears the time, the requests
/// and the failures so far, ten times a second.
pub async fn offer(
    plan: Plan,
    scenario: impl Scenario + 'static,
    stop: impl Future<Output = ()>,
    progress: impl FnMut(Duration, u64, u64),
) -> io::Result<Report> {
    run(plan.into(), Arc::new(OneRequest(scenario)), Arc::default(), stop, progress).await
}

/// Flows take their numbers from `sequence`, so that several tests can share one series.
pub(crate) async fn run<F: Flows>(
    test: Test,
    flows: Arc<F>,
    sequence: Arc<AtomicU64>,
    stop: impl Future<Output = ()>,
    mut progress: impl FnMut(Duration, u64, u64),
) -> io::Result<Report> {
    let started_at = jiff::Timestamp::now() + test.warmup;
    let shared = Arc::new(Shared::new(test, flows, sequence));
    let (plan, started) = (&shared.test.plan, shared.main.start);
    let threads = plan.threads.clamp(1, plan.concurrency.max(1));
    let new_stats =
        || Vec::from_iter((0..shared.flows.steps().len().max(1)).map(|_| Stats::default()));
    let by_thread: Vec<_> = (0..threads).map(|_| Arc::new(Mutex::new(new_stats()))).collect();
    let (stopping, stopped) = watch::channel(false);
    let mut finished = Vec::new();
    for (index, stats) in by_thread.iter().enumerate() {
        let workers = (index..plan.concurrency).step_by(threads).count();
        finished.push(spawn_thread(shared.clone(), stats.clone(), workers, stopped.clone())?);
    }
    let (mut history, mut by_step) = (History::default(), new_stats());
    let mut gather = |elapsed, ending| {
        for thread in &by_thread {
            for (recent, step) in thread.lock().iter_mut().zip(&mut by_step) {
                history.recent.add(recent);
                step.add(recent);
                recent.clear();
            }
        }
        history.advance(elapsed, ending);
        let History { total, recent, .. } = &history;
        progress(elapsed, total.requests() + recent.requests(), total.failed() + recent.failed());
    };
    let (mut stop, mut finished) = (pin!(stop), join_all(finished));
    let (mut ticks, mut stopped_at) = (time::interval_at(started + FIRST_SPAN, FIRST_SPAN), None);
    let finished = loop {
        tokio::select! {
            finished = &mut finished => break finished,
            () = &mut stop, if stopped_at.is_none() => {
                stopped_at = Some(started.elapsed());
                shared.is_stopped.store(true, Relaxed);
                stopping.send_replace(true);
            }
            _ = ticks.tick() => gather(started.elapsed(), false),
        }
    };
    let finished: Result<Vec<_>, _> = finished.into_iter().collect();
    let finished = finished.map_err(|_| io::Error::other("a worker panicked"))?;
    let elapsed =
        (finished.into_iter().max().unwrap_or(started) - started).max(Duration::from_micros(1));
    gather(elapsed, true);
    let mut report = shared.report(history, by_step, elapsed, stopped_at);
    report.started_at = Some(started_at);
    Ok(report)
}

impl<F: Flows> Shared<F> {
    fn new(test: Test, flows: Arc<F>, sequence: Arc<AtomicU64>) -> Self {
        let phase = |start, duration, count, schedule| Phase {
            start,
            duration,
            count,
            schedule,
            next: 0.into(),
        };
        let now = Instant::now();
        let warmup = phase(now, Some(test.warmup), None, test.warmup_schedule());
        let main = phase(now + test.warmup, test.plan.duration, test.plan.count, test.schedule());
        Self { test, flows, warmup, main, sequence, is_stopped: false.into() }
    }

    fn report(
        &self,
        history: History,
        by_step: Vec<Stats>,
        elapsed: Duration,
        stopped_at: Option<Duration>,
    ) -> Report {
        let (History { total, mut points, .. }, Phase { duration, count, .. }) =
            (history, &self.main);
        let (mut span, mut missed) = (elapsed, 0);
        if let Some(schedule) = &self.main.schedule {
            // Five requests at five a second end after 0.8 s, but take up a second of the schedule.
            let taken_up = [schedule.due(total.flows), *duration, stopped_at];
            span = taken_up.into_iter().flatten().min().unwrap_or(elapsed).max(elapsed);
            let ends = [*duration, stopped_at.map(|at| at.saturating_sub(CATCH_UP))];
            let due = schedule.due_before(ends.into_iter().flatten().min().unwrap_or(elapsed));
            missed = due.min(count.unwrap_or(due)).saturating_sub(total.flows);
            for point in &mut points {
                let due = schedule.count_within(point.to_s) - schedule.count_within(point.from_s);
                point.target_rate =
                    Some(due / (point.to_s - point.from_s)).filter(|it| it.is_finite());
            }
        }
        let steps = self.flows.steps().iter().zip(by_step).filter(|(name, _)| !name.is_empty());
        let steps = steps.map(|(name, stats)| (name.clone(), Report::new(stats, elapsed, span)));
        Report {
            missed_requests: missed,
            stopped_early: stopped_at.is_some_and(|at| duration.is_none_or(|end| at < end)),
            timeline: points,
            steps: steps.collect(),
            ..Report::new(total, elapsed, span)
        }
    }

    async fn work(self: Arc<Self>, thread: Rc<ThreadState>) {
        let mut state = F::State::default();
        let warmup = (!self.test.warmup.is_zero()).then_some((&self.warmup, true));
        for (phase, is_warmup) in warmup.into_iter().chain([(&self.main, false)]) {
            while let Some((due, is_late)) = self.next_turn(phase, &thread.stopped).await {
                let mut turn = Turn { thread: &thread, due: Some(due), is_late, is_warmup };
                self.flows.run(self.sequence.fetch_add(1, Relaxed), &mut state, &mut turn).await;
                // A request that cannot even be built never waits, and would starve the timers.
                tokio::task::coop::consume_budget().await;
            }
        }
    }

    /// Waits for the next flow's turn. Gives the time that its latency counts from, and whether it
    /// is late.
    async fn next_turn(
        &self,
        phase: &Phase,
        stopped: &watch::Receiver<bool>,
    ) -> Option<(Instant, bool)> {
        let (now, end) = (Instant::now(), phase.duration.unwrap_or(Duration::MAX));
        let number = phase.next.fetch_add(1, Relaxed);
        if self.is_stopped.load(Relaxed) || phase.count.is_some_and(|count| number >= count) {
            return None;
        }
        let Some(schedule) = &phase.schedule else {
            return (now - phase.start < end).then_some((now, false));
        };
        let due = phase.start.checked_add(schedule.due(number).filter(|due| *due < end)?)?;
        if now >= due {
            return (now - phase.start < end.saturating_add(CATCH_UP))
                .then_some((due, now - due > LATE));
        }
        let mut stopped = stopped.clone();
        tokio::select! {
            () = time::sleep_until(due) => Some((Instant::now().min(due + TIMER_SLACK), false)),
            _ = stopped.wait_for(|stopped| *stopped) => None,
        }
    }

    /// Resolves when the requests that are still in flight have had their time.
    async fn grace_over(&self, mut stopped: watch::Receiver<bool>) {
        let Test { plan, stop_grace, .. } = &self.test;
        let after_stop = async {
            _ = stopped.wait_for(|stopped| *stopped).await;
            time::sleep(*stop_grace).await;
        };
        match plan.duration {
            Some(duration) => {
                _ = time::timeout_at(self.main.start + duration + plan.grace, after_stop).await
            }
            None => after_stop.await,
        }
    }
}

/// The receiver gets the time at which the thread's last worker finished.
fn spawn_thread<F: Flows>(
    shared: Arc<Shared<F>>,
    stats: Arc<Mutex<Vec<Stats>>>,
    workers: usize,
    stopped: watch::Receiver<bool>,
) -> io::Result<oneshot::Receiver<Instant>> {
    let (done, finished) = oneshot::channel();
    let work = move || -> io::Result<()> {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime = builder.enable_all().build_local(LocalOptions::default())?;
        let Test { plan, client, .. } = &shared.test;
        let origin = Origin::new(plan.url.clone(), client, plan.timeout);
        let thread = Rc::new(ThreadState { origin, stats, stopped: stopped.clone() });
        let panicked = runtime.block_on(async {
            let all =
                join_all((0..workers).map(|_| spawn_local(shared.clone().work(thread.clone()))));
            tokio::select! {
                outcomes = all => outcomes.iter().any(Result::is_err),
                () = shared.grace_over(stopped) => false,
            }
        });
        let finished = Instant::now();
        // This drops the workers, which counts the requests still in flight as cut off.
        runtime.shutdown_background();
        if !panicked {
            _ = done.send(finished);
        }
        Ok(())
    };
    std::thread::Builder::new().name("load".into()).spawn(work)?;
    Ok(finished)
}
