use super::{Clock, Decision, Rate};
use crate::{
    error::{InvalidSetting, require},
    lockfree::Shape,
};
use parking_lot::Mutex;
use std::{
    hash::{BuildHasher, Hash},
    net::{IpAddr, Ipv6Addr},
    sync::Arc,
};

const MOST_SHARDS: usize = 64;
/// Small limiters get fewer shards, so that keys which hash unevenly still fit.
const LEAST_KEYS_PER_SHARD: usize = 1024;

/// A bucket for each key, in bounded memory. Only a 64-bit hash of each key is kept, under a
/// random seed. At the cap it forgets the fullest buckets first, and refused keys last.
///
/// ```
/// use resilience::{KeyedLimiter, Rate};
///
/// let limiter = KeyedLimiter::new(Rate::per_minute(1), 100_000)?;
/// assert!(limiter.check("alice").is_allowed());
/// assert!(!limiter.check("alice").is_allowed());
/// assert!(limiter.check("bob").is_allowed());
/// # Ok::<(), resilience::InvalidSetting>(())
/// ```
#[derive(Debug, Clone)]
pub struct KeyedLimiter {
    pub(super) shape: Shape,
    clock: Clock,
    hasher: foldhash::quality::RandomState,
    keys_per_shard: usize,
    shards: Arc<[Shard]>,
}

#[derive(Debug, Default)]
#[repr(align(64))]
struct Shard(Mutex<Buckets>);

#[derive(Debug, Default)]
struct Buckets {
    by_hash: foldhash::HashMap<u64, Bucket>,
    /// The latest time read, which stands in for a clock that has stepped back.
    now: u64,
}

#[derive(Debug, Default)]
struct Bucket {
    full_at: u64,
    /// The lowest ranks are forgotten first.
    rank: u64,
}

impl KeyedLimiter {
    /// Buckets for up to `max_keys` keys, on the system's clock.
    pub fn new(rate: Rate, max_keys: usize) -> Result<Self, InvalidSetting> {
        Self::with_clock(rate, max_keys, Clock::system())
    }

    /// The same on a clock of your choice.
    pub fn with_clock(rate: Rate, max_keys: usize, clock: Clock) -> Result<Self, InvalidSetting> {
        require(max_keys > 0, "max_keys", "at least 1")?;
        let shards = 1 << (max_keys / LEAST_KEYS_PER_SHARD).clamp(1, MOST_SHARDS).ilog2();
        Ok(Self {
            shape: rate.shape()?,
            clock,
            hasher: Default::default(),
            keys_per_shard: max_keys / shards,
            shards: (0..shards).map(|_| Shard::default()).collect(),
        })
    }

    /// Takes a token from this key's bucket if there is one.
    #[inline]
    pub fn check<K: Hash + ?Sized>(&self, key: &K) -> Decision {
        let (hash, now) = (self.hasher.hash_one(key), self.clock.now());
        let buckets = &mut *self.shard(hash).lock();
        buckets.now = buckets.now.max(now);
        let now = buckets.now;
        let bucket = match buckets.by_hash.get_mut(&hash) {
            Some(bucket) => bucket,
            None => buckets.add(hash, self.keys_per_shard),
        };
        let taken = self.shape.take(bucket.full_at, now);
        match taken {
            Ok(owed) => *bucket = Bucket { full_at: now + owed, rank: bucket.rank.max(now + owed) },
            Err(_) => bucket.rank = now + 2 * self.shape.depth,
        }
        Decision::new(self.shape, taken)
    }

    /// What this key's bucket holds now. Takes nothing.
    pub fn peek<K: Hash + ?Sized>(&self, key: &K) -> Decision {
        let hash = self.hasher.hash_one(key);
        let buckets = self.shard(hash).lock();
        let full_at = buckets.by_hash.get(&hash).map_or(0, |bucket| bucket.full_at);
        Decision::of_level(self.shape, full_at.saturating_sub(self.clock.now().max(buckets.now)))
    }

    /// The number of keys held.
    pub fn keys(&self) -> usize {
        self.shards.iter().map(|shard| shard.0.lock().by_hash.len()).sum()
    }

    #[inline]
    fn shard(&self, hash: u64) -> &Mutex<Buckets> {
        &self.shards[hash as usize & (self.shards.len() - 1)].0
    }
}

impl Buckets {
    #[cold]
    fn add(&mut self, hash: u64, most: usize) -> &mut Bucket {
        if self.by_hash.len() >= most {
            self.forget_a_quarter();
        }
        self.by_hash.entry(hash).or_default()
    }

    /// Dropping many at once keeps the cost per new key constant.
    fn forget_a_quarter(&mut self) {
        let rank = |bucket: &Bucket| if bucket.full_at <= self.now { 0 } else { bucket.rank };
        let mut ranked: Vec<_> =
            self.by_hash.iter().map(|(hash, bucket)| (rank(bucket), *hash)).collect();
        let last = ranked.len() / 4;
        ranked.select_nth_unstable(last);
        for (_, hash) in &ranked[..=last] {
            self.by_hash.remove(hash);
        }
    }
}

/// The key for a client's address. An IPv6 client owns a whole /64, so that is one key.
pub fn address_key(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() & (u128::MAX << 64)).into(),
        v4 => v4,
    }
}
