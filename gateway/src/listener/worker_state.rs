//! What the connections on one thread share.

use std::cell::Cell;
use std::sync::Arc;

use tokio::sync::Notify;

use crate::message::Memory;
use crate::routing::{Gateway, Handler};

pub(super) struct WorkerState {
    pub(super) handler: Handler,
    pub(super) memory: Memory,
    is_draining: Cell<bool>,
    /// How often idle connections have been asked to make room for new ones.
    pub(super) evictions: Cell<u64>,
    /// Wakes every connection when either of the two above changes.
    pub(super) changed: Notify,
}

impl WorkerState {
    pub(super) fn new(gateway: &Arc<Gateway>) -> Self {
        let (is_draining, evictions, changed) = Default::default();
        Self {
            handler: Handler::new(gateway),
            memory: gateway.resources.memory.clone(),
            is_draining,
            evictions,
            changed,
        }
    }

    pub(super) fn is_draining(&self) -> bool {
        self.is_draining.get()
    }

    pub(super) fn begin_draining(&self) {
        self.is_draining.set(true);
        self.changed.notify_waiters();
    }

    pub(super) fn evict_idle_connections(&self) {
        self.evictions.update(|count| count + 1);
        self.changed.notify_waiters();
    }

    pub(super) async fn draining(&self) {
        while !self.is_draining() {
            self.changed.notified().await;
        }
    }
}
