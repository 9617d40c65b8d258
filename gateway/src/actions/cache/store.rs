//! The memory that all cached routes share.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{self, HeaderMap};
use quick_cache::Weighter;
use resilience::SingleFlight;
use transport::MemoryBudget;

use super::entry::Entry;
use super::status::{CACHE_STATUS, CacheStatus};
use crate::message::headers::{FORWARDED_HOST, host_name};
use crate::message::{Error, RequestContext, Response};

pub(super) const LARGEST_ENTRY: usize = 1 << 20;
const MOST_VARIANTS: usize = 16;
/// A slow reader keeps an evicted body alive. Such bodies may take this much beyond `cache_size`.
const EVICTED_BYTES: usize = 16 << 20;
/// After a response that cannot be stored, requests for it do not wait for each other this long.
const PASS_FOR: Duration = Duration::from_secs(10);
/// Every fetch is bounded by its upstream's timeout, so this is only a backstop.
const FETCH_LIMIT: Duration = Duration::from_secs(3600);

pub(super) type Key = Vec<u8>;

/// How a shared fetch ended.
#[derive(Clone)]
pub(super) enum Fetched {
    Stored(Arc<Entry>),
    /// A 304 has renewed it.
    Confirmed(Arc<Entry>),
    /// The response is for the client that began the fetch, and the others must ask for their own.
    Unshared,
    ServerError,
    Failed(Error),
}

/// What is known about one URL.
pub(super) struct Resource {
    /// The newest is first.
    pub(super) variants: Vec<Arc<Entry>>,
    pass_until: Option<Instant>,
}

impl Resource {
    pub(super) fn passes(&self, now: Instant) -> bool {
        self.pass_until.is_some_and(|until| now < until)
    }
}

#[derive(Clone)]
struct BySize;

impl Weighter<Key, Arc<Resource>> for BySize {
    fn weight(&self, key: &Key, resource: &Arc<Resource>) -> u64 {
        (key.len() + 192 + resource.variants.iter().map(|entry| entry.bytes()).sum::<usize>())
            as u64
    }
}

pub(crate) struct Store {
    resources: quick_cache::sync::Cache<Key, Arc<Resource>, BySize>,
    bodies: MemoryBudget,
    pub(super) flights: SingleFlight<Key, Fetched>,
    /// Writes so far, by a hash of the key. A fetch that a write has overtaken stores nothing.
    writes: [AtomicU64; 4096],
    hasher: foldhash::fast::RandomState,
    counts: [AtomicU64; CacheStatus::ALL.len()],
    /// Until a route has a cache, writes need not tell it anything.
    pub(super) is_in_use: AtomicBool,
}

/// The scheme, two hosts and the target, on a line each.
pub(super) fn key_of(request: &RequestContext, target: &str) -> Key {
    let (scheme, host) = request.origin();
    // A proxy may pass on a client's own `X-Forwarded-Host`, while `Host` still picks the site.
    let site =
        request.forwarded(&FORWARDED_HOST).and_then(|_| request.head.headers.get(header::HOST));
    let [host, site] = [host, site].map(|value| value.map_or(&[][..], |value| value.as_bytes()));
    let mut key = [scheme.as_bytes(), host, site, target.as_bytes()].join(&b'\n');
    let origin = key.len() - target.len();
    key[..origin].make_ascii_lowercase();
    key
}

impl Store {
    pub(crate) fn new(bytes: u64) -> Self {
        // Each shard must be able to hold the largest entry several times over.
        let shards = (bytes / (8 * LARGEST_ENTRY as u64)).clamp(1, 16) as usize;
        let mut options = quick_cache::OptionsBuilder::new();
        options.shards(1 << shards.ilog2()).weight_capacity(bytes);
        options.estimated_items_capacity((bytes / 4096).clamp(64, 1 << 20) as usize);
        let options = options.build().expect("both capacities are set");
        Self {
            resources: quick_cache::sync::Cache::with_options(
                options,
                BySize,
                Default::default(),
                Default::default(),
            ),
            bodies: MemoryBudget::new(
                usize::try_from(bytes).unwrap_or(usize::MAX).saturating_add(EVICTED_BYTES),
            ),
            flights: SingleFlight::new(FETCH_LIMIT),
            writes: [const { AtomicU64::new(0) }; _],
            hasher: Default::default(),
            counts: Default::default(),
            is_in_use: false.into(),
        }
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.resources.weight()
    }

    /// How many requests have had each result.
    pub(crate) fn counts(&self) -> impl Iterator<Item = (&'static str, u64)> {
        CacheStatus::ALL
            .into_iter()
            .map(|status| (status.label(), self.counts[status as usize].load(Relaxed)))
    }

    /// Counts what the cache did, and says so in the response and the log.
    pub(super) fn mark(
        &self,
        status: CacheStatus,
        request: &RequestContext,
        mut response: Response,
    ) -> Response {
        self.counts[status as usize].fetch_add(1, Relaxed);
        request.notes.cache.set(Some(status.label()));
        response.headers_mut().append(&CACHE_STATUS, status.header());
        response
    }

    /// A copy of `body` to store, unless slow readers hold too many evicted ones.
    pub(super) fn own(&self, body: &[u8]) -> Option<Bytes> {
        Some(self.bodies.reserve(body.len())?.attach(body.to_vec()))
    }

    pub(super) fn get(&self, key: &Key) -> Option<Arc<Resource>> {
        self.resources.get(key)
    }

    pub(super) fn writes(&self, key: &Key) -> &AtomicU64 {
        &self.writes[self.hasher.hash_one(key) as usize % self.writes.len()]
    }

    /// Replaces the variant that suits `request` with `entry`, or with a note that there is none.
    /// `writes` is the count from before the fetch.
    pub(super) fn put(
        &self,
        key: &Key,
        (origin, request): (u64, &HeaderMap),
        entry: Option<Arc<Entry>>,
        writes: u64,
        now: Instant,
    ) {
        let (known, pass_until) = (self.get(key), entry.is_none().then(|| now + PASS_FOR));
        let others = known
            .iter()
            .flat_map(|known| &known.variants)
            .filter(|other| !other.suits(origin, request));
        let variants = entry.into_iter().chain(others.cloned()).take(MOST_VARIANTS).collect();
        let is_overtaken = || self.writes(key).load(SeqCst) != writes;
        if !is_overtaken() {
            self.resources.insert(key.clone(), Arc::new(Resource { variants, pass_until }));
            if is_overtaken() {
                self.resources.remove(key);
            }
        }
    }

    /// Also keeps the fetches that are under way from storing it again.
    pub(super) fn forget(&self, key: &Key) {
        self.writes(key).fetch_add(1, SeqCst);
        self.resources.remove(key);
    }

    /// Forgets every URL whose host name and target are `unwanted`, and gives their number.
    pub(crate) fn purge(&self, unwanted: impl Fn(&str, &str) -> bool) -> usize {
        self.writes.iter().for_each(|writes| _ = writes.fetch_add(1, SeqCst));
        let purged = std::cell::Cell::new(0);
        self.resources.retain(|key, resource| {
            let key = String::from_utf8_lossy(key);
            let mut lines = key.splitn(4, '\n');
            let is_unwanted = unwanted(
                host_name(lines.nth(1).unwrap_or_default()),
                lines.nth(1).unwrap_or_default(),
            );
            purged
                .update(|count| count + usize::from(is_unwanted && !resource.variants.is_empty()));
            !is_unwanted
        });
        purged.get()
    }
}
