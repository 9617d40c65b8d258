//! The latest failed requests, for `GET /failures` and the status page.

use std::collections::VecDeque;
use std::time::SystemTime;

use parking_lot::Mutex;
use serde::Serialize;

const KEPT: usize = 200;

/// It holds no query, no header and no body, since those may be secret.
#[derive(Clone, Serialize)]
pub(crate) struct Failure {
    #[serde(with = "humantime_serde")]
    pub(super) at: SystemTime,
    pub(crate) request_id: String,
    pub(super) method: &'static str,
    pub(super) host: String,
    pub(super) path: String,
    pub(super) route: String,
    pub(super) status: u16,
    pub(super) duration_ms: f64,
    pub(super) cause: String,
    pub(super) attempts: Vec<Attempt>,
}

#[derive(Clone, Serialize)]
pub(super) struct Attempt {
    pub(super) replica: String,
    pub(super) outcome: String,
    pub(super) duration_ms: f64,
}

#[derive(Default)]
pub(crate) struct Failures(Mutex<VecDeque<Failure>>);

impl Failures {
    pub(super) fn add(&self, failure: Failure) {
        let mut failures = self.0.lock();
        failures.truncate(KEPT - 1);
        failures.push_front(failure);
    }

    pub(crate) fn newest_first(&self) -> impl Iterator<Item = Failure> + use<> {
        self.0.lock().clone().into_iter()
    }
}
