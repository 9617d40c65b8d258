//! One fetch for many callers.

use crate::Deadline;
use parking_lot::Mutex;
use std::{collections::HashMap, hash::Hash, sync::Arc, time::Duration};
use tokio::sync::watch;

/// Keys that may be in flight at once.
const MOST_FLIGHTS: usize = 10_000;

/// Why a shared fetch gave nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum FlightError {
    /// The fetch ran into its own timeout.
    #[error("the fetch timed out")]
    TimedOut,
    /// The fetch panicked, or its runtime shut down.
    #[error("the fetch was aborted")]
    Aborted,
    /// Ten thousand other keys are being fetched.
    #[error("too many fetches are in flight")]
    Overloaded,
}

type Subscription<T> = watch::Receiver<Option<Result<T, FlightError>>>;
type Flights<K, T> = Arc<Mutex<HashMap<K, Subscription<T>>>>;

/// Lets concurrent callers with the same key share one fetch. The fetch is a task of its own, under
/// its own timeout, so a caller that leaves fails nobody else. Nothing is kept once it ends.
///
/// ```
/// use resilience::SingleFlight;
/// use std::time::Duration;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() {
/// let flights = SingleFlight::new(Duration::from_secs(1));
/// let first = flights.run("rate", || async { 1 });
/// let second = flights.run("rate", || async { 2 });
/// assert_eq!((first.await, second.await), (Ok(1), Ok(1)));
/// # }
/// ```
#[derive(Debug)]
pub struct SingleFlight<K, T> {
    flights: Flights<K, T>,
    timeout: Duration,
}

impl<K, T> Clone for SingleFlight<K, T> {
    fn clone(&self) -> Self {
        Self { flights: self.flights.clone(), timeout: self.timeout }
    }
}

impl<K: Hash + Eq + Clone + 'static, T: Clone + 'static> SingleFlight<K, T> {
    /// Each fetch may take `timeout`.
    pub fn new(timeout: Duration) -> Self {
        Self { flights: Arc::default(), timeout }
    }

    /// Joins the fetch for `key`, or starts `fetch` with `tokio::spawn`. That happens at once: the
    /// returned future only waits, and may be dropped.
    pub fn run<F, C>(
        &self,
        key: K,
        fetch: C,
    ) -> impl Future<Output = Result<T, FlightError>> + use<K, T, F, C>
    where
        C: FnOnce() -> F,
        F: Future<Output = T> + Send + 'static,
        K: Send,
        T: Send + Sync,
    {
        wait(self.join(key, |task| drop(tokio::spawn(task.run(fetch())))))
    }

    /// Like [`run`](Self::run) for a fetch that is not `Send`. It starts with `spawn_local`, as on
    /// an actix worker, and callers on any thread can join it.
    pub fn run_local<F, C>(
        &self,
        key: K,
        fetch: C,
    ) -> impl Future<Output = Result<T, FlightError>> + use<K, T, F, C>
    where
        C: FnOnce() -> F,
        F: Future<Output = T> + 'static,
    {
        wait(self.join(key, |task| drop(tokio::task::spawn_local(task.run(fetch())))))
    }

    /// The next caller with `key` starts a new fetch. One in flight still serves its callers.
    pub fn forget(&self, key: &K) {
        self.flights.lock().remove(key);
    }

    fn join(&self, key: K, start: impl FnOnce(FetchTask<K, T>)) -> Option<Subscription<T>> {
        let mut flights = self.flights.lock();
        if let Some(subscription) = flights.get(&key) {
            return Some(subscription.clone());
        }
        if flights.len() >= MOST_FLIGHTS {
            return None;
        }
        let (result, subscription) = watch::channel(None);
        flights.insert(key.clone(), subscription.clone());
        drop(flights);
        start(FetchTask {
            listing: Listing { flights: self.flights.clone(), key, own: subscription.clone() },
            result,
            timeout: self.timeout,
        });
        Some(subscription)
    }
}

async fn wait<T: Clone>(subscription: Option<Subscription<T>>) -> Result<T, FlightError> {
    let mut subscription = subscription.ok_or(FlightError::Overloaded)?;
    let result =
        subscription.wait_for(Option::is_some).await.ok().and_then(|result| result.clone());
    result.unwrap_or(Err(FlightError::Aborted))
}

struct FetchTask<K: Hash + Eq, T> {
    listing: Listing<K, T>,
    result: watch::Sender<Option<Result<T, FlightError>>>,
    timeout: Duration,
}

impl<K: Hash + Eq, T> FetchTask<K, T> {
    async fn run(self, fetch: impl Future<Output = T>) {
        let result =
            Deadline::after(self.timeout).run(fetch).await.map_err(|_| FlightError::TimedOut);
        // Unlisted first, so that a caller who has the answer and asks again starts a new fetch.
        drop(self.listing);
        self.result.send_replace(Some(result));
    }
}

/// Takes the key off the list however the fetch ends.
struct Listing<K: Hash + Eq, T> {
    flights: Flights<K, T>,
    key: K,
    own: Subscription<T>,
}

impl<K: Hash + Eq, T> Drop for Listing<K, T> {
    fn drop(&mut self) {
        let mut flights = self.flights.lock();
        // After `forget`, the key may belong to a newer fetch.
        if flights.get(&self.key).is_some_and(|listed| listed.same_channel(&self.own)) {
            flights.remove(&self.key);
        }
    }
}
