//! The latest changes of state, for the status page and the log.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use serde::Serialize;

const KEPT: usize = 100;

#[derive(Clone, Serialize)]
pub(crate) struct Change {
    #[serde(with = "humantime_serde")]
    at: SystemTime,
    name: String,
    from: String,
    to: String,
}

#[derive(Clone, Default)]
pub(crate) struct Changes(Arc<Mutex<VecDeque<Change>>>);

impl Changes {
    pub(crate) fn note(&self, name: &str, from: &str, to: &str) {
        log::warn!("{name} went from {from} to {to}");
        let mut changes = self.0.lock();
        changes.truncate(KEPT - 1);
        changes.push_front(Change {
            at: SystemTime::now(),
            name: name.into(),
            from: from.into(),
            to: to.into(),
        });
    }

    pub(crate) fn newest_first(&self) -> Vec<Change> {
        self.0.lock().iter().cloned().collect()
    }
}
