use super::{Decision, KeyedLimiter, Rate};
use crate::{InvalidSetting, Redis};
use redis::Script;
use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

/// The local bucket is charged when Redis has answered, so it may refill this much later.
const LAG: Duration = Duration::from_millis(100);

/// A bucket for each key that all processes on one Redis share, kept by an atomic script on
/// Redis's clock. While Redis is away, each process applies the same limit by itself.
///
/// ```
/// use resilience::{Rate, SharedLimiter};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), resilience::InvalidSetting> {
/// let redis = None; // or Some(Redis::open("redis://127.0.0.1")?)
/// let limiter = SharedLimiter::new("search", Rate::per_minute(600), 100_000, redis)?;
/// assert_eq!(limiter.check("alice").await.remaining(), 599);
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
pub struct SharedLimiter(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    name: String,
    local: KeyedLimiter,
    redis: Option<Redis>,
    script: Script,
    fallbacks: AtomicU64,
}

impl SharedLimiter {
    /// Processes that use the same `name` share buckets. `max_keys` bounds the local ones, which
    /// are all there is without `redis`.
    pub fn new(
        name: &str,
        rate: Rate,
        max_keys: usize,
        redis: Option<Redis>,
    ) -> Result<Self, InvalidSetting> {
        let (local, script) =
            (KeyedLimiter::new(rate, max_keys)?, Script::new(include_str!("take.lua")));
        Ok(Self(Arc::new(Shared {
            name: name.to_owned(),
            local,
            redis,
            script,
            fallbacks: 0.into(),
        })))
    }

    /// Takes a token from this key's bucket if there is one.
    pub async fn check(&self, key: &str) -> Decision {
        match &self.0.redis {
            // Boxed so that a limiter without Redis has a small future.
            Some(redis) => Box::pin(self.check_in(redis, key)).await,
            None => self.0.local.check(key),
        }
    }

    async fn check_in(&self, redis: &Redis, key: &str) -> Decision {
        let Shared { name, local, script, fallbacks, .. } = &*self.0;
        let mut take = script.key(format!("ratelimit:{name}:{key}"));
        take.arg(local.shape.interval as f64 / 1000.0).arg(local.shape.depth as f64 / 1000.0);
        match redis
            .run(|mut connection| async move { take.invoke_async(&mut connection).await })
            .await
        {
            // Charged here too, so that losing Redis hands out no fresh burst. Nor does Redis, when
            // it has missed what was spent here meanwhile or has lost its data.
            Ok((true, owed)) => match local.check(key) {
                spent if spent.wait().is_some_and(|wait| wait > LAG) => spent,
                _ => Decision::new(local.shape, Ok(owed)),
            },
            Ok((false, owed)) => Decision::new(local.shape, Err(owed)),
            Err(_) => {
                fallbacks.fetch_add(1, Relaxed);
                local.check(key)
            }
        }
    }

    /// What this process's own bucket for `key` holds now. Takes nothing and asks no Redis.
    pub fn peek_local(&self, key: &str) -> Decision {
        self.0.local.peek(key)
    }

    /// Decisions made locally because Redis failed or refused.
    pub fn fallbacks(&self) -> u64 {
        self.0.fallbacks.load(Relaxed)
    }
}
