use crate::{
    Rejected,
    error::{InvalidSetting, LONGEST_PERIOD, require, require_period},
    lockfree::Shape,
};
use serde::Deserialize;
use std::time::Duration;

/// How fast a bucket refills and how deep it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rate {
    /// Tokens earned in each `per`, evenly.
    pub tokens: u32,
    /// The period.
    #[serde(with = "humantime_serde")]
    pub per: Duration,
    /// The most tokens that the bucket holds (`tokens`).
    #[serde(default)]
    pub burst: Option<u32>,
}

impl Rate {
    /// `tokens` in each `per`.
    pub fn new(tokens: u32, per: Duration) -> Self {
        Self { tokens, per, burst: None }
    }

    /// `tokens` a second.
    pub fn per_second(tokens: u32) -> Self {
        Self::new(tokens, Duration::from_secs(1))
    }

    /// `tokens` a minute.
    pub fn per_minute(tokens: u32) -> Self {
        Self::new(tokens, Duration::from_secs(60))
    }

    /// The bucket holds this many tokens.
    pub fn burst(self, burst: u32) -> Self {
        Self { burst: Some(burst), ..self }
    }

    pub(super) fn shape(self) -> Result<Shape, InvalidSetting> {
        let burst = self.burst.unwrap_or(self.tokens);
        require(self.tokens > 0, "rate.tokens", "at least 1")?;
        require(burst > 0, "rate.burst", "at least 1")?;
        require_period(self.per, "rate.per")?;
        // Rounded up to a whole nanosecond, so that the rate is never exceeded.
        let interval = self.per.as_nanos().div_ceil(self.tokens.into());
        let depth = interval * u128::from(burst);
        require(
            depth <= LONGEST_PERIOD.as_nanos(),
            "rate.burst",
            "small enough to refill within ten years",
        )?;
        Ok(Shape { interval: interval as u64, depth: depth as u64 })
    }
}

/// A limiter's answer, and the state of the bucket after it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub struct Decision {
    allowed: bool,
    /// Nanoseconds until the bucket is full.
    owed: u64,
    shape: Shape,
}

impl Decision {
    #[inline]
    pub(super) fn new(shape: Shape, taken: Result<u64, u64>) -> Self {
        let (Ok(owed) | Err(owed)) = taken;
        Self { allowed: taken.is_ok(), owed, shape }
    }

    pub(super) fn of_level(shape: Shape, owed: u64) -> Self {
        Self { allowed: shape.take(owed, 0).is_ok(), owed: owed.min(shape.depth), shape }
    }

    /// Whether the call got a token.
    #[inline]
    pub fn is_allowed(&self) -> bool {
        self.allowed
    }

    /// The depth of the bucket.
    pub fn limit(&self) -> u32 {
        (self.shape.depth / self.shape.interval) as u32
    }

    /// Whole tokens left.
    pub fn remaining(&self) -> u32 {
        (self.shape.depth.saturating_sub(self.owed) / self.shape.interval) as u32
    }

    /// The time until the bucket is full again.
    pub fn reset(&self) -> Duration {
        Duration::from_nanos(self.owed)
    }

    /// For a refused call, the time until the next token.
    pub fn wait(&self) -> Option<Duration> {
        (!self.allowed).then(|| {
            Duration::from_nanos((self.owed + self.shape.interval).saturating_sub(self.shape.depth))
        })
    }

    /// A refusal as an error.
    pub fn into_result(self) -> Result<(), Rejected> {
        self.wait().map_or(Ok(()), |retry_after| Err(Rejected::RateLimited { retry_after }))
    }
}
