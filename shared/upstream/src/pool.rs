//! Each thread's idle connections. The newest is used first, so that the connections of a burst
//! go idle again and are closed.

use std::cell::RefCell;
use std::thread::LocalKey;
use std::time::Duration;

use tokio::time::Instant;

use crate::Endpoint;

/// How long an idle connection is kept, which is under the five seconds that many servers allow.
pub const IDLE: Duration = Duration::from_secs(4);
/// A server may close an idle connection just as a request is sent on it. A request that cannot
/// be repeated therefore takes only a connection that is too fresh for any usual server to close.
const IDLE_BEFORE_A_WRITE: Duration = Duration::from_millis(900);
const MOST_IDLE_PER_ENDPOINT: usize = 1024;
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// A kind of connection, with a pool on each thread. The thread must be able to run local tasks.
pub trait Pooled: Sized + 'static {
    /// This thread's pool.
    const POOL: &'static LocalKey<RefCell<Pool<Self>>>;

    /// Whether it is known to be of no further use.
    fn is_closed(&self) -> bool {
        false
    }

    /// Takes the newest connection that is `usable`, and safe for a request that is or is not
    /// `repeatable`.
    fn unpark(
        endpoint: &Endpoint,
        repeatable: bool,
        usable: impl Fn(&Self) -> bool,
    ) -> Option<Self> {
        Self::POOL.with_borrow_mut(|pool| {
            let (idle, now) = (pool.0.get_mut(&endpoint.id())?, Instant::now());
            while idle.pop_if(|newest| newest.connection.is_closed()).is_some() {}
            let position = idle.iter().rposition(|idle| {
                let is_safe = repeatable || now - idle.since < IDLE_BEFORE_A_WRITE;
                is_safe && now < idle.until && usable(&idle.connection)
            })?;
            Some(idle.remove(position).connection)
        })
    }

    /// Keeps the connection for the endpoint with this id, for up to `keep_for`.
    fn park(self, endpoint: u64, keep_for: Duration) {
        Self::POOL.with_borrow_mut(|pool| {
            if pool.0.is_empty() {
                tokio::task::spawn_local(sweep_until_empty::<Self>());
            }
            let (idle, since) = (pool.0.entry(endpoint).or_default(), Instant::now());
            if idle.len() < MOST_IDLE_PER_ENDPOINT {
                idle.push(Idle { connection: self, since, until: since + keep_for });
            }
        });
    }
}

/// The idle connections of one kind, by the id of their endpoint and with the newest last.
pub struct Pool<T>(foldhash::HashMap<u64, Vec<Idle<T>>>);

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self(Default::default())
    }
}

struct Idle<T> {
    connection: T,
    since: Instant,
    until: Instant,
}

async fn sweep_until_empty<T: Pooled>() {
    loop {
        tokio::time::sleep(SWEEP_INTERVAL).await;
        let now = Instant::now();
        let is_empty = T::POOL.with_borrow_mut(|Pool(by_endpoint)| {
            by_endpoint.retain(|_, idle| {
                idle.retain(|idle| now < idle.until && !idle.connection.is_closed());
                !idle.is_empty()
            });
            by_endpoint.is_empty()
        });
        if is_empty {
            return;
        }
    }
}
