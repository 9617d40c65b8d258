//! A bounded cache that shares fetches and falls back on what it had.

use crate::{
    Deadline, FlightError, SingleFlight,
    error::{InvalidSetting, require, require_period},
};
use parking_lot::Mutex;
use serde::Deserialize;
use std::{collections::HashMap, hash::Hash, sync::Arc, time::Duration};
use tokio::time::Instant;

/// The settings of a [`Cache`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Caching {
    /// The most entries (1024).
    pub capacity: usize,
    /// How long a value is fresh (60 s).
    #[serde(with = "humantime_serde")]
    pub ttl: Duration,
    /// For this long after that, it serves at once while a fetch replaces it (0).
    #[serde(with = "humantime_serde")]
    pub stale_while_revalidate: Duration,
    /// For this long after the `ttl`, it serves when the fetch fails or is late (0).
    #[serde(with = "humantime_serde")]
    pub stale_on_error: Duration,
    /// How long a fetch may take (30 s).
    #[serde(with = "humantime_serde")]
    pub fetch_timeout: Duration,
}

impl Default for Caching {
    fn default() -> Self {
        Self::ttl(Duration::from_secs(60))
    }
}

impl Caching {
    /// Values are fresh for `ttl`.
    pub fn ttl(ttl: Duration) -> Self {
        let (none, fetch_timeout) = (Duration::ZERO, Duration::from_secs(30));
        Self {
            capacity: 1024,
            ttl,
            stale_while_revalidate: none,
            stale_on_error: none,
            fetch_timeout,
        }
    }

    /// Holds at most this many entries.
    pub fn capacity(self, capacity: usize) -> Self {
        Self { capacity, ..self }
    }

    /// Serves a value for this long past its `ttl` while fetching a new one.
    pub fn stale_while_revalidate(self, stale_while_revalidate: Duration) -> Self {
        Self { stale_while_revalidate, ..self }
    }

    /// Serves a value for this long past its `ttl` if no new one comes. `Duration::MAX` is for ever.
    pub fn stale_on_error(self, stale_on_error: Duration) -> Self {
        Self { stale_on_error, ..self }
    }

    /// Gives each fetch this long.
    pub fn fetch_timeout(self, fetch_timeout: Duration) -> Self {
        Self { fetch_timeout, ..self }
    }

    /// Makes an empty cache.
    pub fn build<K: Hash + Eq + Clone + 'static, V: Clone + 'static, E: 'static>(
        self,
    ) -> Result<Cache<K, V, E>, InvalidSetting> {
        self.build_with_ttl(move |_| self.ttl)
    }

    /// Makes an empty cache in which each value has its own `ttl`, such as a short one for "not found".
    pub fn build_with_ttl<K: Hash + Eq + Clone + 'static, V: Clone + 'static, E: 'static>(
        self,
        ttl: impl Fn(&V) -> Duration + Send + Sync + 'static,
    ) -> Result<Cache<K, V, E>, InvalidSetting> {
        require(self.capacity > 0, "cache.capacity", "at least 1")?;
        require_period(self.fetch_timeout, "cache.fetch_timeout")?;
        let (entries, flights) =
            (quick_cache::sync::Cache::new(self.capacity), SingleFlight::new(self.fetch_timeout));
        Ok(Cache(Arc::new(Shared {
            settings: self,
            ttl: Box::new(ttl),
            entries,
            flights,
            claims: Mutex::default(),
        })))
    }
}

/// A value and where it came from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Cached<V> {
    /// The value.
    pub value: V,
    /// Where it came from.
    pub source: Source,
}

/// Where a [`Cached`] value came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// A fetch that this caller started or joined.
    Fetched,
    /// The cache, within its `ttl`.
    Fresh,
    /// The cache, while a fetch replaces it.
    Revalidating,
    /// The cache, because the fetch failed or was late.
    StaleOnError,
}

/// Why a [`Cache`] had nothing to give.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum CacheError<E> {
    /// The fetch's own error, shared by everyone who waited for it.
    #[error(transparent)]
    Failed(Arc<E>),
    /// The fetch timed out, panicked or could not start.
    #[error(transparent)]
    Flight(#[from] FlightError),
    /// This caller's deadline passed. The fetch goes on.
    #[error("the caller's deadline passed")]
    DeadlineExceeded,
}

/// Values of type `V`, from fetches that fail with `E`. Errors are never stored.
///
/// ```
/// use resilience::{Caching, Deadline, Source};
/// use std::{io, time::Duration};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let prices = Caching::ttl(Duration::ZERO).stale_on_error(Duration::MAX).build()?;
/// prices.get("tea", Deadline::NEVER, || async { Ok(3) }).await?;
/// let price = prices.get("tea", Deadline::NEVER, || async { Err(io::Error::other("down")) }).await?;
/// assert_eq!((price.value, price.source), (3, Source::StaleOnError));
/// # Ok(()) }
/// ```
pub struct Cache<K, V, E>(Arc<Shared<K, V, E>>);

struct Shared<K, V, E> {
    settings: Caching,
    ttl: Box<dyn Fn(&V) -> Duration + Send + Sync>,
    entries: quick_cache::sync::Cache<K, (V, Instant)>,
    flights: SingleFlight<K, Result<V, Arc<E>>>,
    /// For each key, the one fetch in flight that may store its value. Writes hold this lock.
    claims: Mutex<HashMap<K, Arc<()>>>,
}

/// A fetch's right to store its value, which an `insert` or a `remove` of its key takes away.
struct Claim<K: Hash + Eq, V, E> {
    cache: Cache<K, V, E>,
    key: K,
    token: Arc<()>,
}

impl<K: Hash + Eq, V, E> Claim<K, V, E> {
    /// Gives the claim up, and runs `store` if it still held.
    fn release(&self, store: impl FnOnce()) {
        let mut claims = self.cache.0.claims.lock();
        if claims.get(&self.key).is_some_and(|token| Arc::ptr_eq(token, &self.token)) {
            claims.remove(&self.key);
            store();
        }
    }
}

impl<K: Hash + Eq + Clone + 'static, V: Clone + 'static, E: 'static> Claim<K, V, E> {
    fn new(cache: &Cache<K, V, E>, key: K) -> Self {
        let token = Arc::new(());
        cache.0.claims.lock().insert(key.clone(), token.clone());
        Self { cache: cache.clone(), key, token }
    }

    async fn fill(self, fetch: impl Future<Output = Result<V, E>>) -> Result<V, Arc<E>> {
        // Another thread's fetch may have ended between this caller's miss and its own fetch.
        if let Some(value) = self.cache.fresh(&self.key) {
            return Ok(value);
        }
        let value = fetch.await?;
        let entries = &self.cache.0.entries;
        self.release(|| entries.insert(self.key.clone(), (value.clone(), Instant::now())));
        Ok(value)
    }
}

impl<K: Hash + Eq, V, E> Drop for Claim<K, V, E> {
    fn drop(&mut self) {
        self.release(|| {});
    }
}

impl<K, V, E> Clone for Cache<K, V, E> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K: Hash + Eq + Clone + 'static, V: Clone + 'static, E: 'static> Cache<K, V, E> {
    /// The value for `key`, from the cache or from one shared `fetch`. At `deadline` this caller
    /// stops waiting and takes a stale value if it may; the fetch goes on for the others.
    pub async fn get<F>(
        &self,
        key: K,
        deadline: Deadline,
        fetch: impl FnOnce() -> F,
    ) -> Result<Cached<V>, CacheError<E>>
    where
        F: Future<Output = Result<V, E>> + Send + 'static,
        K: Send + Sync,
        V: Send + Sync,
        E: Send + Sync,
    {
        let start =
            |key: K| self.0.flights.run(key.clone(), || Claim::new(self, key).fill(fetch()));
        self.serve(key, deadline, start).await
    }

    /// Like [`get`](Self::get) for a fetch that is not `Send`; see [`SingleFlight::run_local`].
    pub async fn get_local<F>(
        &self,
        key: K,
        deadline: Deadline,
        fetch: impl FnOnce() -> F,
    ) -> Result<Cached<V>, CacheError<E>>
    where
        F: Future<Output = Result<V, E>> + 'static,
    {
        let start =
            |key: K| self.0.flights.run_local(key.clone(), || Claim::new(self, key).fill(fetch()));
        self.serve(key, deadline, start).await
    }

    /// The value for `key` if it is fresh.
    pub fn fresh(&self, key: &K) -> Option<V> {
        self.stored(key).and_then(|(value, overdue)| overdue.is_none().then_some(value))
    }

    /// Stores a fresh value. A fetch of `key` that is in flight will not replace it.
    pub fn insert(&self, key: K, value: V) {
        self.supersede(&key, || self.0.entries.insert(key.clone(), (value, Instant::now())));
    }

    /// Forgets `key`. A fetch of it that is in flight serves its callers but stores nothing.
    pub fn remove(&self, key: &K) {
        self.supersede(key, || drop(self.0.entries.remove(key)));
    }

    fn supersede(&self, key: &K, write: impl FnOnce()) {
        let mut claims = self.0.claims.lock();
        claims.remove(key);
        self.0.flights.forget(key);
        write();
    }

    /// The number of entries, stale ones included.
    pub fn entries(&self) -> usize {
        self.0.entries.len()
    }

    /// The value, and how long ago it stopped being fresh.
    fn stored(&self, key: &K) -> Option<(V, Option<Duration>)> {
        let (value, stored) = self.0.entries.get(key)?;
        let overdue = stored.elapsed().checked_sub((self.0.ttl)(&value));
        Some((value, overdue))
    }

    async fn serve<W>(
        &self,
        key: K,
        deadline: Deadline,
        start: impl FnOnce(K) -> W,
    ) -> Result<Cached<V>, CacheError<E>>
    where
        W: Future<Output = Result<Result<V, Arc<E>>, FlightError>>,
    {
        let Caching { stale_while_revalidate, stale_on_error, .. } = self.0.settings;
        let stale = match self.stored(&key) {
            Some((value, None)) => return Ok(Cached { value, source: Source::Fresh }),
            Some((value, Some(overdue))) => (overdue < stale_while_revalidate).then_some(value),
            None => None,
        };
        let fetched = start(key.clone());
        if let Some(value) = stale {
            return Ok(Cached { value, source: Source::Revalidating });
        }
        let error = match deadline.run(fetched).await {
            Ok(Ok(Ok(value))) => return Ok(Cached { value, source: Source::Fetched }),
            Ok(Ok(Err(error))) => CacheError::Failed(error),
            Ok(Err(error)) => CacheError::Flight(error),
            Err(_) => CacheError::DeadlineExceeded,
        };
        let usable = self
            .stored(&key)
            .filter(|(_, overdue)| overdue.is_none_or(|overdue| overdue < stale_on_error));
        usable.map(|(value, _)| Cached { value, source: Source::StaleOnError }).ok_or(error)
    }
}
