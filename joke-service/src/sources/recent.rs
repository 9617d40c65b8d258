//! The cache: the most recent item that is still live, in memory and, for replicas, in Redis.

use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use redis::RedisResult;
use redis::aio::MultiplexedConnection;
use resilience::Redis;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::joke::{Joke, Name};

/// Keys may have been evicted or deleted, so a read looks past the newest few.
const CANDIDATES: usize = 16;
/// An item this young is as recent as matters, and is served without asking Redis.
const JUST_NOW: Duration = Duration::from_millis(250);

/// Times are Unix microseconds, since replicas compare them.
pub(crate) struct Recent<T> {
    shelf: Shelf,
    /// The least time between two writes to Redis, which bounds the number of keys.
    spacing: Duration,
    redis: Option<Redis>,
    held: Mutex<Held<T>>,
}

struct Held<T> {
    newest: Option<(u64, T)>,
    last_written: u64,
}

/// In Redis: `PREFIX:TIME` for each item, listed by time in the sorted set `PREFIX:index`.
#[derive(Clone, Copy)]
struct Shelf {
    prefix: &'static str,
    life: Duration,
}

impl Recent<Name> {
    /// Every name is written; the quota bounds their number.
    pub(crate) fn names(redis: Option<Redis>) -> Self {
        Self::new(
            Shelf { prefix: "randomName", life: Duration::from_secs(300) },
            Duration::ZERO,
            redis,
        )
    }
}

impl Recent<Joke> {
    pub(crate) fn jokes(redis: Option<Redis>) -> Self {
        Self::new(
            Shelf { prefix: "randomJoke", life: Duration::from_secs(3600) },
            Duration::from_secs(10),
            redis,
        )
    }
}

impl<T: Clone + Serialize + DeserializeOwned> Recent<T> {
    fn new(shelf: Shelf, spacing: Duration, redis: Option<Redis>) -> Self {
        Self { shelf, spacing, redis, held: Mutex::new(Held { newest: None, last_written: 0 }) }
    }

    /// The write to Redis goes on in the background: no request waits for it.
    pub(crate) fn keep(&self, item: &T) {
        let (now, shelf) = (now(), self.shelf);
        let mut held = self.held.lock();
        held.newest = Some((now, item.clone()));
        if let Some(redis) = self.redis.clone()
            && !within(self.spacing, held.last_written, now)
            && let Ok(json) = serde_json::to_string(item)
        {
            held.last_written = now;
            tokio::spawn(
                async move { redis.run(|connection| shelf.put(connection, now, json)).await },
            );
        }
    }

    pub(crate) async fn newest(&self) -> Option<T> {
        let now = now();
        if let Some(redis) = &self.redis
            && self.held_within(JUST_NOW, now).is_none()
            && let Ok(Some((time, item))) =
                Box::pin(redis.run(|connection| self.shelf.newest(connection, now))).await
        {
            // Held here too, so that it still serves if Redis goes away.
            let newest = &mut self.held.lock().newest;
            if newest.as_ref().is_none_or(|(held, _)| *held < time) {
                *newest = Some((time, item));
            }
        }
        self.held_within(self.shelf.life, now)
    }

    fn held_within(&self, age: Duration, now: u64) -> Option<T> {
        let held = self.held.lock();
        held.newest
            .as_ref()
            .filter(|(time, _)| within(age, *time, now))
            .map(|(_, item)| item.clone())
    }
}

impl Shelf {
    fn index(self) -> String {
        format!("{}:index", self.prefix)
    }

    fn oldest_live(self, now: u64) -> u64 {
        now.saturating_sub(self.life.as_micros() as u64)
    }

    async fn put(
        self,
        mut connection: MultiplexedConnection,
        now: u64,
        json: String,
    ) -> RedisResult<()> {
        let (key, index, seconds) =
            (format!("{}:{now}", self.prefix), self.index(), self.life.as_secs());
        redis::pipe()
            .set_ex(&key, json, seconds)
            .zadd(&index, &key, now)
            .zrembyscore(&index, "-inf", self.oldest_live(now))
            .expire(&index, seconds as i64)
            .exec_async(&mut connection)
            .await
    }

    async fn newest<T: DeserializeOwned>(
        self,
        mut connection: MultiplexedConnection,
        now: u64,
    ) -> RedisResult<Option<(u64, T)>> {
        let listed: Vec<(String, f64)> = redis::Cmd::zrevrangebyscore_limit_withscores(
            self.index(),
            "+inf",
            self.oldest_live(now),
            0,
            CANDIDATES as isize,
        )
        .query_async(&mut connection)
        .await?;
        if listed.is_empty() {
            return Ok(None);
        }
        let keys: Vec<_> = listed.iter().map(|(key, _)| key).collect();
        let stored: Vec<Option<Vec<u8>>> =
            redis::cmd("MGET").arg(keys).query_async(&mut connection).await?;
        let mut items = listed.iter().zip(stored);
        Ok(items.find_map(|((_, time), json)| {
            Some((*time as u64, serde_json::from_slice(&json?).ok()?))
        }))
    }
}

fn within(age: Duration, then: u64, now: u64) -> bool {
    Duration::from_micros(now.saturating_sub(then)) < age
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_lives_for_five_minutes() {
        let (names, name) =
            (Recent::names(None), Name { first_name: "A".into(), last_name: "B".into() });
        names.held.lock().newest = Some((0, name.clone()));
        assert_eq!(names.held_within(names.shelf.life, 299_999_999), Some(name));
        assert_eq!(names.held_within(names.shelf.life, 300_000_000), None);
    }
}
