//! Each thread's idle connections. The newest is used first, so that those of a burst go idle
//! again and are closed.

use std::cell::RefCell;
use std::sync::Arc;
use std::thread::LocalKey;

use crate::Replica;
use crate::wire::IDLE;

const MOST_IDLE_PER_REPLICA: usize = 1024;
/// A connection goes after this many sweeps, so that parking one need not read the clock.
const SWEEPS: u32 = 4;

/// A kind of connection, with a pool on each thread.
pub(crate) trait Pooled: Sized + 'static {
    const POOL: &'static LocalKey<RefCell<Pool<Self>>>;

    /// The most recently parked.
    fn unpark(replica: &Arc<Replica>) -> Option<Self> {
        Self::POOL.with_borrow_mut(|pool| {
            let idle = pool.by_replica.get_mut(&Arc::as_ptr(replica).addr())?;
            idle.connections.pop().map(|(connection, _)| connection)
        })
    }

    fn park(self, replica: &Arc<Replica>) {
        Self::POOL.with_borrow_mut(|pool| {
            if pool.by_replica.is_empty() {
                actix_rt::spawn(sweep_until_empty::<Self>());
            }
            let new = || Idle { _replica: replica.clone(), connections: Vec::new() };
            let idle = pool.by_replica.entry(Arc::as_ptr(replica).addr()).or_insert_with(new);
            if idle.connections.len() < MOST_IDLE_PER_REPLICA {
                idle.connections.push((self, pool.sweeps));
            }
        });
    }
}

pub(crate) struct Pool<T> {
    /// Keyed by the replica's place in memory, which the entry keeps from being reused.
    by_replica: foldhash::HashMap<usize, Idle<T>>,
    sweeps: u64,
}

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self { by_replica: Default::default(), sweeps: 0 }
    }
}

struct Idle<T> {
    _replica: Arc<Replica>,
    /// The newest is last, and each has the sweep in which it was parked.
    connections: Vec<(T, u64)>,
}

async fn sweep_until_empty<T: Pooled>() {
    loop {
        tokio::time::sleep(IDLE / SWEEPS).await;
        let empty = T::POOL.with_borrow_mut(|Pool { by_replica, sweeps }| {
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
