//! Active health checks.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use actix_http::Method;
use futures_util::future::join_all;
use resilience::{Deadline, State};
use serde::Deserialize;

use super::{Replica, Replicas, Shared};
use crate::wire::{Connection, WireError};

const LARGEST_REPORT: usize = 64 << 10;

/// Asks each replica for a path, and avoids those that do not answer with a 2xx or a 3xx.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HealthCheck {
    /// From the root of the server (`/health/ready`).
    pub path: String,
    /// The pause between checks (1 s).
    #[serde(with = "humantime_serde")]
    pub interval: Duration,
    /// How long a check may take (1 s).
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    /// This many failed checks in a row take a replica out (2). One good one brings it back.
    pub failures: u32,
}

impl Default for HealthCheck {
    fn default() -> Self {
        let second = Duration::from_secs(1);
        Self { path: "/health/ready".into(), interval: second, timeout: second, failures: 2 }
    }
}

/// One replica's checks, which share a connection.
struct Watch {
    replica: Arc<Replica>,
    connection: Option<Connection>,
    failed: u32,
}

impl Replicas {
    /// Checks the replicas from a task on this thread, until they are dropped. With no `check`,
    /// it forgets what earlier checks found.
    pub fn check_health(&self, check: Option<HealthCheck>) {
        match check {
            Some(check) => {
                let checks = actix_rt::spawn(keep_checking(Arc::downgrade(&self.0), check));
                *self.0.checks.lock() = Some(checks.abort_handle());
            }
            None => self.list().iter().for_each(|replica| {
                replica.healthy.store(true, Relaxed);
                *replica.readiness.lock() = None;
            }),
        }
    }

    /// Ends the checks, even one that is under way, so that another set can take the replicas over.
    pub fn stop_checking(&self) {
        if let Some(checks) = self.0.checks.lock().take() {
            checks.abort();
        }
    }
}

async fn keep_checking(replicas: Weak<Shared>, check: HealthCheck) {
    let mut watches: Vec<Watch> = Vec::new();
    while let Some(replicas) = replicas.upgrade().map(Replicas) {
        let current = replicas.current(Deadline::NEVER).await;
        let listener = replicas.settings().on_change.clone();
        drop(replicas);
        let watch = |replica: &Arc<Replica>| match watches
            .iter()
            .position(|watch| Arc::ptr_eq(&watch.replica, replica))
        {
            Some(known) => watches.swap_remove(known),
            None => Watch { replica: replica.clone(), connection: None, failed: 0 },
        };
        watches = current.iter().map(watch).collect();
        let changes = join_all(watches.iter_mut().map(|watch| watch.check(&check))).await;
        for (watch, change) in watches.iter().zip(changes) {
            if let (Some((from, to)), Some(listener)) = (change, &listener) {
                listener(watch.replica.name(), from, to);
            }
        }
        tokio::time::sleep(check.interval).await;
    }
}

impl Watch {
    /// Gives the change of health, if there is one.
    async fn check(&mut self, check: &HealthCheck) -> Option<(&'static str, &'static str)> {
        let answer = Deadline::after(check.timeout).run(self.ask(&check.path)).await;
        let silent = answer.is_err();
        let (passed, body) = answer.ok().and_then(Result::ok).unwrap_or_default();
        *self.replica.readiness.lock() = serde_json::from_slice(&body).ok();
        self.failed = if passed { 0 } else { self.failed.saturating_add(1) };
        let healthy = passed || (self.failed < check.failures && self.replica.is_healthy());
        if !healthy && silent {
            self.replica.silent.notify_waiters();
        }
        match (self.replica.healthy.swap(healthy, Relaxed), healthy) {
            (true, false) => Some(("UP", "DOWN")),
            (false, true) => {
                // It has just shown that it can be reached.
                let tripped = self
                    .replica
                    .breaker()
                    .filter(|breaker| matches!(breaker.state(), State::Open | State::HalfOpen));
                tripped.inspect(|breaker| breaker.reset());
                Some(("DOWN", "UP"))
            }
            _ => None,
        }
    }

    async fn ask(&mut self, path: &str) -> Result<(bool, Vec<u8>), WireError> {
        let endpoint = self.replica.endpoint();
        let mut connection = match self.connection.take_if(Connection::is_reusable) {
            Some(connection) => connection,
            None => Connection::open(endpoint).await?,
        };
        connection.begin(&Method::GET, &[path])?.host(endpoint.host()).end(None);
        let (status, mut body) = (connection.head().await?.status, Vec::new());
        while let Some(piece) = connection.chunk().await?.filter(|_| body.len() < LARGEST_REPORT) {
            body.extend_from_slice(&piece);
        }
        self.connection = Some(connection);
        Ok((status.is_success() || status.is_redirection(), body))
    }
}
