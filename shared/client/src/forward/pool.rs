//! Each thread's idle connections.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;

use crate::Replica;
use crate::wire::{Connection, IDLE};

const MOST_IDLE_PER_REPLICA: usize = 1024;
/// A connection goes after this many sweeps, so that parking one need not read the clock.
const SWEEPS: u32 = 4;

#[derive(Default)]
struct Pool {
    /// Keyed by the replica's place in memory, which the entry keeps from being reused.
    by_replica: foldhash::HashMap<usize, Idle>,
    sweeps: u64,
}

struct Idle {
    _replica: Arc<Replica>,
    /// The newest is last, and each has the sweep in which it was parked.
    connections: VecDeque<(Box<Connection>, u64)>,
}

thread_local! {
    static POOL: RefCell<Pool> = RefCell::default();
}

pub(super) fn take(replica: &Arc<Replica>) -> Option<Box<Connection>> {
    POOL.with_borrow_mut(|pool| {
        let idle = pool.by_replica.get_mut(&Arc::as_ptr(replica).addr())?;
        std::iter::from_fn(|| idle.connections.pop_back())
            .find_map(|(mut connection, _)| connection.is_reusable().then_some(connection))
    })
}

pub(super) fn park(replica: &Arc<Replica>, connection: Box<Connection>) {
    if !connection.is_idle() {
        return;
    }
    POOL.with_borrow_mut(|pool| {
        if pool.by_replica.is_empty() {
            actix_rt::spawn(sweep_until_empty());
        }
        let new = || Idle { _replica: replica.clone(), connections: VecDeque::new() };
        let idle = pool.by_replica.entry(Arc::as_ptr(replica).addr()).or_insert_with(new);
        if idle.connections.len() < MOST_IDLE_PER_REPLICA {
            idle.connections.push_back((connection, pool.sweeps));
        }
    });
}

async fn sweep_until_empty() {
    loop {
        tokio::time::sleep(IDLE / SWEEPS).await;
        let empty = POOL.with_borrow_mut(|Pool { by_replica, sweeps }| {
            *sweeps += 1;
            by_replica.retain(|_, idle| {
                idle.connections.retain(|(_, parked)| *sweeps - parked < SWEEPS.into());
                !idle.connections.is_empty()
            });
            by_replica.is_empty()
        });
        if empty {
            return;
        }
    }
}
