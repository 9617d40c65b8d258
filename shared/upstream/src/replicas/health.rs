//! Active health checks.

use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use resilience::{Deadline, State};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, sleep_until};

use super::replica::Replica;
use super::set::{Replicas, Shared};

/// A replica that is down is checked this often, so that it gets traffic soon after it is back.
const INTERVAL_WHILE_DOWN: Duration = Duration::from_millis(250);
/// Its checks overlap, up to this many, so that one that hangs does not delay the next.
const MOST_CHECKS_AT_ONCE: usize = 8;
const LIST_INTERVAL: Duration = Duration::from_secs(1);

/// When to check a replica, and when to give up on it.
#[derive(Clone, Copy, Debug)]
pub struct HealthCheck {
    /// The pause between checks.
    pub interval: Duration,
    /// How long a check may take.
    pub timeout: Duration,
    /// This many failed checks in a row take a replica out. One good one brings it back.
    pub failures: u32,
}

/// What one check found.
pub enum HealthReport {
    /// The replica is ready, and said this.
    Passed(Bytes),
    /// It is not ready or could not be reached, and said this.
    Failed(Bytes),
    /// The check failed for a reason of our own, such as having no descriptor left.
    Inconclusive,
}

impl Replicas {
    /// Runs `probe` on each replica from a task on this thread, until the replicas are dropped.
    pub fn check_health<F: Future<Output = HealthReport> + 'static>(
        &self,
        check: HealthCheck,
        probe: impl Fn(Arc<Replica>) -> F + 'static,
    ) {
        let checks = keep_checking(Arc::downgrade(&self.0), check, Rc::new(probe));
        *self.0.checks.lock() = Some(tokio::task::spawn_local(checks).abort_handle());
    }

    /// Ends the checks, even one that is under way, so that another set can take the replicas over.
    pub fn stop_checking(&self) {
        if let Some(checks) = self.0.checks.lock().take() {
            checks.abort();
        }
    }

    /// Forgets what earlier checks found.
    pub fn forget_health(&self) {
        for replica in self.list().iter() {
            replica.healthy.store(true, Relaxed);
            *replica.readiness.lock() = None;
        }
    }
}

/// Keeps one task for each replica, so that a slow one delays no other's checks.
async fn keep_checking<F: Future<Output = HealthReport> + 'static>(
    replicas: Weak<Shared>,
    check: HealthCheck,
    probe: Rc<impl Fn(Arc<Replica>) -> F + 'static>,
) {
    let (mut tasks, mut watched) = (JoinSet::new(), Vec::<(Arc<Replica>, AbortHandle)>::new());
    while let Some(replicas) = replicas.upgrade().map(Replicas) {
        let current = replicas.current(Deadline::NEVER).await;
        drop(replicas);
        let is_gone = |(replica, _): &mut (Arc<Replica>, _)| {
            !current.iter().any(|listed| Arc::ptr_eq(listed, replica))
        };
        watched.extract_if(.., is_gone).for_each(|(_, task)| task.abort());
        while tasks.try_join_next().is_some() {}
        for replica in current.iter() {
            if !watched.iter().any(|(known, _)| Arc::ptr_eq(known, replica)) {
                let task = tasks.spawn_local(watch(replica.clone(), check, probe.clone()));
                watched.push((replica.clone(), task));
            }
        }
        tokio::time::sleep(check.interval.min(LIST_INTERVAL)).await;
    }
}

async fn watch<F: Future<Output = HealthReport>>(
    replica: Arc<Replica>,
    check: HealthCheck,
    probe: Rc<impl Fn(Arc<Replica>) -> F>,
) {
    let (mut running, mut failed, mut due) = (FuturesUnordered::new(), 0_u32, Instant::now());
    loop {
        let is_up = replica.is_healthy();
        let most_running = if is_up { 1 } else { MOST_CHECKS_AT_ONCE };
        let interval_while_down = check.interval.min(INTERVAL_WHILE_DOWN);
        tokio::select! {
            () = sleep_until(due), if running.len() < most_running => {
                running.push(Deadline::after(check.timeout).run(probe(replica.clone())));
                due = Instant::now() + interval_while_down;
            }
            Some(report) = running.next() => {
                let is_silent = report.is_err();
                match report.unwrap_or(HealthReport::Failed(Bytes::new())) {
                    HealthReport::Passed(body) => {
                        failed = 0;
                        // Checks from before it came back would only time out.
                        running.clear();
                        replica.passed_check(&body);
                    }
                    HealthReport::Failed(body) => {
                        failed = failed.saturating_add(1);
                        replica.failed_check(&body, failed >= check.failures, is_silent);
                    }
                    HealthReport::Inconclusive => {}
                }
                if replica.is_healthy() {
                    due = Instant::now() + check.interval;
                }
            }
        }
    }
}

impl Replica {
    fn passed_check(&self, body: &[u8]) {
        *self.readiness.lock() = serde_json::from_slice(body).ok();
        if self.healthy.swap(true, Relaxed) {
            return self.record_reached();
        }
        self.clear_suspicion();
        let breaker = self.breaker();
        let tripped = breaker.filter(|it| matches!(it.state(), State::Open | State::HalfOpen));
        tripped.inspect(|breaker| breaker.reset());
        self.report_change("DOWN", "UP");
    }

    fn failed_check(&self, body: &[u8], is_enough: bool, is_silent: bool) {
        *self.readiness.lock() = serde_json::from_slice(body).ok();
        if is_enough && self.healthy.swap(false, Relaxed) {
            self.report_change("UP", "DOWN");
        }
        if is_silent && !self.is_healthy() {
            self.silent.notify_waiters();
        }
    }
}
