use std::cell::Cell;
use std::rc::Rc;

use actix_server::GracefulShutdownSignal;
use tokio::sync::Notify;

use crate::handler::Worker;

/// A worker's time on duty, which its connections share.
pub(super) struct Shift {
    pub(super) worker: Worker,
    /// The server's own signal takes a lock that every worker shares, so it is copied here.
    ending: Cell<bool>,
    pub(super) ends: Notify,
}

impl Shift {
    pub(super) fn begin(worker: Worker, draining: GracefulShutdownSignal) -> Rc<Self> {
        let shift = Rc::new(Self { worker, ending: Cell::new(false), ends: Notify::new() });
        let watched = shift.clone();
        actix_web::rt::spawn(async move {
            draining.notified().await;
            watched.ending.set(true);
            watched.ends.notify_waiters();
        });
        shift
    }

    pub(super) fn is_ending(&self) -> bool {
        self.ending.get()
    }
}
