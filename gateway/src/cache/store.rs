//! The memory that all cached routes share.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use actix_http::header::{self, HeaderMap};
use chassis::metrics::{Counter, Metrics};
use quick_cache::Weighter;
use resilience::SingleFlight;

use super::entry::Entry;
use super::{Fetched, Use};
use crate::caller::Caller;
use crate::proxy::fields::origin;

pub(super) const LARGEST_ENTRY: usize = 1 << 20;
const MOST_VARIANTS: usize = 16;
/// After an answer that cannot be stored, requests for it do not wait for each other this long.
const PASS_FOR: Duration = Duration::from_secs(10);
/// Every fetch is bounded by its upstream's timeout; this is a backstop.
const FETCH_LIMIT: Duration = Duration::from_secs(3600);

pub(super) type Key = Vec<u8>;

/// What is known about one URL.
pub(super) struct Resource {
    /// Says where its route led, so that a reload which changes that leaves nothing to find.
    origin: u64,
    /// The newest is first.
    pub(super) variants: Vec<Arc<Entry>>,
    pass_until: Option<Instant>,
}

impl Resource {
    pub(super) fn passes(&self) -> bool {
        self.pass_until.is_some_and(|until| Instant::now() < until)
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
    pub(super) flights: SingleFlight<Key, Fetched>,
    /// Writes so far, by a hash of the key. A fetch that a write has overtaken stores nothing.
    writes: [AtomicU64; 4096],
    hasher: foldhash::fast::RandomState,
    uses: [Counter; Use::ALL.len()],
}

pub(super) fn key_of(caller: &Caller<'_>, target: &str) -> Key {
    let (scheme, host) = origin(caller);
    // A proxy may pass on a caller's own `X-Forwarded-Host`, while `Host` still picks the site.
    let site = caller
        .forwarded(&header::X_FORWARDED_HOST)
        .and_then(|_| caller.head.headers.get(header::HOST));
    let mut key = [
        scheme.as_bytes(),
        b"\n",
        host.map_or(b"", |host| host.as_bytes()),
        b"\n",
        site.map_or(b"", |site| site.as_bytes()),
        b"\n",
        target.as_bytes(),
    ]
    .concat();
    let origin = key.len() - target.len();
    key[..origin].make_ascii_lowercase();
    key
}

impl Store {
    pub(crate) fn new(bytes: u64, metrics: &Metrics) -> Self {
        let count = |used: Use| {
            metrics.counter(
                "cache_requests",
                "Requests to cached routes",
                &[("result", used.label())],
            )
        };
        // Each shard must be able to hold the largest entry several times over.
        let shards = (bytes / (8 * LARGEST_ENTRY as u64)).clamp(1, 16) as usize;
        let mut options = quick_cache::OptionsBuilder::new();
        options
            .shards(1 << shards.ilog2())
            .weight_capacity(bytes)
            .estimated_items_capacity((bytes / 4096).clamp(64, 1 << 20) as usize);
        let options = options.build().expect("both capacities are set");
        Self {
            resources: quick_cache::sync::Cache::with_options(
                options,
                BySize,
                Default::default(),
                Default::default(),
            ),
            flights: SingleFlight::new(FETCH_LIMIT),
            writes: [const { AtomicU64::new(0) }; _],
            hasher: Default::default(),
            uses: Use::ALL.map(count),
        }
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.resources.weight()
    }

    pub(super) fn count(&self, used: Use) {
        self.uses[used as usize].increment();
    }

    pub(super) fn get(&self, key: &Key, origin: u64) -> Option<Arc<Resource>> {
        self.resources.get(key).filter(|resource| resource.origin == origin)
    }

    pub(super) fn writes(&self, key: &Key) -> &AtomicU64 {
        &self.writes[self.hasher.hash_one(key) as usize % self.writes.len()]
    }

    /// Replaces the variant that suits `request` with `entry`, or with a note that there is none.
    /// `writes` is the count from before the fetch.
    pub(super) fn put(
        &self,
        key: &Key,
        origin: u64,
        request: &HeaderMap,
        entry: Option<Arc<Entry>>,
        writes: u64,
    ) {
        let (known, pass_until) =
            (self.get(key, origin), entry.is_none().then(|| Instant::now() + PASS_FOR));
        let others = known
            .iter()
            .flat_map(|known| &known.variants)
            .filter(|other| !other.suits(request))
            .cloned();
        let variants = entry.into_iter().chain(others).take(MOST_VARIANTS).collect();
        let overtaken = || self.writes(key).load(SeqCst) != writes;
        if !overtaken() {
            self.resources.insert(key.clone(), Arc::new(Resource { origin, variants, pass_until }));
            if overtaken() {
                self.resources.remove(key);
            }
        }
    }

    /// Also keeps the fetches that are under way from storing it again.
    pub(super) fn forget(&self, key: &Key) {
        self.writes(key).fetch_add(1, SeqCst);
        self.resources.remove(key);
    }
}
