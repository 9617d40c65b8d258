use std::time::Duration;

use hdrhistogram::Histogram;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const LONGEST_MICROS: u64 = 24 * 3600 * 1_000_000;

/// Times, to three digits, in memory that does not grow with their number.
///
/// In JSON it has its whole `histogram`, as pairs of microseconds and a count, so that reports can
/// be merged exactly.
#[derive(Clone, Debug)]
pub struct Distribution(Histogram<u64>);

impl Default for Distribution {
    fn default() -> Self {
        Self(Histogram::new(3).expect("three digits are allowed"))
    }
}

impl Distribution {
    pub(super) fn record(&mut self, time: Duration) {
        self.record_micros(time.as_micros().try_into().unwrap_or(u64::MAX), 1);
    }

    fn record_micros(&mut self, micros: u64, count: u64) {
        self.0.record_n(micros.clamp(1, LONGEST_MICROS), count).expect("the histogram grows");
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.0.add(&other.0).expect("the histogram grows");
    }

    pub(super) fn clear(&mut self) {
        if !self.0.is_empty() {
            self.0.reset();
        }
    }

    /// How many times it holds.
    pub fn count(&self) -> u64 {
        self.0.len()
    }

    /// Any percentile from 0 to 100, unless it is empty.
    pub fn percentile_ms(&self, percent: f64) -> Option<f64> {
        self.milliseconds(|times| times.value_at_percentile(percent) as f64)
    }

    /// The mean, unless it is empty.
    pub fn mean_ms(&self) -> Option<f64> {
        self.milliseconds(Histogram::mean)
    }

    fn milliseconds(&self, micros: impl Fn(&Histogram<u64>) -> f64) -> Option<f64> {
        (!self.0.is_empty()).then(|| micros(&self.0).round() / 1e3)
    }

    /// Each time in microseconds, with how often it occurred.
    pub(super) fn buckets(&self) -> impl Iterator<Item = (u64, u64)> {
        self.0.iter_recorded().map(|it| (it.value_iterated_to(), it.count_at_value()))
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Written {
    count: u64,
    avg_ms: Option<f64>,
    p50_ms: Option<f64>,
    p99_ms: Option<f64>,
    max_ms: Option<f64>,
    histogram: Vec<(u64, u64)>,
}

impl Serialize for Distribution {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let [p50_ms, p99_ms, max_ms] = [50.0, 99.0, 100.0].map(|it| self.percentile_ms(it));
        let (count, avg_ms, histogram) = (self.count(), self.mean_ms(), self.buckets().collect());
        Written { count, avg_ms, p50_ms, p99_ms, max_ms, histogram }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Distribution {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut times = Self::default();
        for (micros, count) in Written::deserialize(deserializer)?.histogram {
            times.record_micros(micros, count);
        }
        Ok(times)
    }
}
