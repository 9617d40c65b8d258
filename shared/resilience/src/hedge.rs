//! When a slow attempt gets a rival.

use crate::error::{InvalidSetting, require, require_period, require_share};
use serde::Deserialize;
use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

/// Starts a second attempt when the first is slower than recent ones. The first success wins and
/// the other is dropped. Hedges are paid from the retry budget, or from a default one.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Hedge {
    /// The quantile of recent latency that the delay follows (0.9).
    pub quantile: f64,
    /// The delay is this many times that latency (2).
    pub factor: f64,
    /// The shortest delay (10 ms).
    #[serde(with = "humantime_serde")]
    #[cfg_attr(feature = "schema", schemars(with = "Option<String>"))]
    pub min_delay: Duration,
    /// The longest delay (5 s).
    #[serde(with = "humantime_serde")]
    #[cfg_attr(feature = "schema", schemars(with = "Option<String>"))]
    pub max_delay: Duration,
    /// The delay until a call has succeeded (50 ms).
    #[serde(with = "humantime_serde")]
    #[cfg_attr(feature = "schema", schemars(with = "Option<String>"))]
    pub first_delay: Duration,
}

impl Default for Hedge {
    fn default() -> Self {
        let ms = Duration::from_millis;
        Self {
            quantile: 0.9,
            factor: 2.0,
            min_delay: ms(10),
            max_delay: ms(5000),
            first_delay: ms(50),
        }
    }
}

impl Hedge {
    /// Hedges after a fixed delay.
    pub fn after(delay: Duration) -> Self {
        Self { min_delay: delay, max_delay: delay, ..Self::default() }
    }

    pub(crate) fn build(self) -> Result<HedgeTimer, InvalidSetting> {
        require_share(self.quantile, "hedge.quantile")?;
        require((1.0..=1000.0).contains(&self.factor), "hedge.factor", "from 1 to 1000")?;
        require_period(self.max_delay, "hedge.max_delay")?;
        require(self.min_delay <= self.max_delay, "hedge.min_delay", "at most `max_delay`")?;
        Ok(HedgeTimer { settings: self, latency: AtomicU64::new(0) })
    }
}

/// How far one sample moves the estimate.
const STEP: f64 = 0.1;

/// Tracks a quantile in one word: the estimate steps up at a slower sample and down at a faster
/// one, in a ratio that balances at the quantile. A step lost to a race does no harm.
#[derive(Debug)]
pub(crate) struct HedgeTimer {
    settings: Hedge,
    /// Nanoseconds, or 0 before the first sample.
    latency: AtomicU64,
}

impl HedgeTimer {
    pub(crate) fn delay(&self) -> Duration {
        let delay = match self.latency.load(Relaxed) {
            0 => self.settings.first_delay,
            latency => Duration::from_nanos((latency as f64 * self.settings.factor) as u64),
        };
        delay.clamp(self.settings.min_delay, self.settings.max_delay)
    }

    pub(crate) fn observe(&self, latency: Duration) {
        let Hedge { quantile, factor, min_delay, .. } = self.settings;
        let (sample, estimate) = (latency.as_nanos() as f64, self.latency.load(Relaxed) as f64);
        let next = match estimate {
            // The first call pays for a new connection, so it may only lower the first delay.
            0.0 => sample.min(self.delay().as_nanos() as f64 / factor),
            _ if sample > estimate => estimate * (1.0 + STEP * quantile),
            _ => estimate * (1.0 - STEP * (1.0 - quantile)),
        };
        self.latency
            .store(next.max(min_delay.as_nanos() as f64 / factor).max(1000.0) as u64, Relaxed);
    }
}
