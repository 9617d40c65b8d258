use std::time::Duration;

use jiff::Timestamp;
use resilience::{Breaker, Retry};

use super::oauth::OAuth2;
use crate::{ClientOptions, JsonPath};

/// How a [`Runner`](super::Runner) paces, retries and saves. The defaults are the command's.
#[derive(Clone, Debug)]
pub struct Options {
    /// The column that rows are paged by.
    pub key_column: String,
    /// Rows asked of the source at a time.
    pub page_size: u32,
    /// Further tries of a source that is unavailable, and of the sink at the start.
    pub source_retries: u32,
    /// Goes round the source for ever, instead of once.
    pub continuous: Option<Continuous>,
    /// For 5xx, timeouts and transport errors.
    pub retry: Retry,
    /// The limit on one attempt.
    pub attempt_timeout: Duration,
    /// The limit on reading a body, within the attempt's.
    pub body_timeout: Duration,
    /// Requests in flight, each on a connection of its own.
    pub workers: u32,
    /// Begins with fewer workers.
    pub warmup: Option<Warmup>,
    /// How long an unused connection is kept.
    pub idle_time: Duration,
    /// The most requests a second, retries included.
    pub rate: Option<f64>,
    /// Holds work back while the API keeps failing.
    pub breaker: Option<Breaker>,
    /// The most results saved at a time.
    pub batch_size: u32,
    /// Stored with each result.
    pub tag: String,
    /// After a stop, the time for requests in flight.
    pub grace_period: Duration,
    /// After that, the time for saving.
    pub save_timeout: Duration,
    /// Takes a new run id, so that nothing counts as done.
    pub restart: bool,
    /// Sends the rows whose stored result failed again, and replaces those results.
    pub retry_failed: bool,
    /// Ends after this many rows have been sent.
    pub limit: Option<u64>,
    /// Certificates and the version of HTTP.
    pub client: ClientOptions,
    /// Each request carries an access token for this client.
    pub oauth2: Option<OAuth2>,
    /// The largest body that is stored, in bytes, after decompression.
    pub max_body: usize,
    /// The run stops when the API has given nothing but 429 for this long.
    pub throttle_limit: Duration,
    /// Columns that are filled from a successful response's JSON.
    pub picked: Vec<(String, JsonPath)>,
    /// In a shared run, how long a silent worker keeps its rows.
    pub lease: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            key_column: "id".into(),
            page_size: 40_000,
            source_retries: 5,
            continuous: None,
            retry: Retry::attempts(4).backoff(Duration::from_secs(2), Duration::from_secs(16)),
            attempt_timeout: Duration::from_mins(3),
            body_timeout: Duration::from_secs(40),
            workers: 800,
            warmup: None,
            idle_time: Duration::from_secs(10),
            rate: None,
            breaker: Some(Self::usual_breaker()),
            batch_size: 10_000,
            tag: String::new(),
            grace_period: Duration::from_mins(1),
            save_timeout: Duration::from_secs(30),
            restart: false,
            retry_failed: false,
            limit: None,
            client: ClientOptions::default(),
            oauth2: None,
            max_body: 4 << 20,
            throttle_limit: Duration::from_mins(10),
            picked: Vec::new(),
            lease: Duration::from_secs(15),
        }
    }
}

impl Options {
    pub(crate) fn usual_breaker() -> Breaker {
        let breaker = Breaker::consecutive(10).failures_per_interval(900, Duration::from_mins(1));
        breaker.probes(10).open_for(Duration::from_mins(6))
    }

    /// The workers allowed after `elapsed`.
    pub(super) fn workers_after(&self, elapsed: Duration) -> usize {
        let Some(Warmup { from, over }) = self.warmup.filter(|warmup| elapsed < warmup.over) else {
            return self.workers as usize;
        };
        let added = f64::from(self.workers.saturating_sub(from)) * elapsed.div_duration_f64(over);
        from.clamp(1, self.workers) as usize + added as usize
    }
}

/// A steady rise in the number of workers.
#[derive(Clone, Copy, Debug)]
pub struct Warmup {
    /// Workers at the start.
    pub from: u32,
    /// The time to reach them all.
    pub over: Duration,
}

/// When a key is due again.
#[derive(Clone, Copy, Debug)]
pub struct Continuous {
    /// A key is due once its `corr_ts` is this old.
    pub freshness: Duration,
    /// The pause when nothing is due.
    pub sleep: Duration,
    /// After an error, the key is due in this long.
    pub error_correction: Option<Duration>,
    /// After a timeout, the key is due later than usual, by a random part of this.
    pub timeout_correction: Option<Duration>,
}

impl Continuous {
    /// `share` is random, from 0 to 1.
    pub(super) fn corr_ts(
        &self,
        now: Timestamp,
        failed: bool,
        timed_out: bool,
        share: f64,
    ) -> Timestamp {
        match (self.timeout_correction, self.error_correction) {
            (Some(most), _) if timed_out => now + most.mul_f64(share),
            (_, Some(again_in)) if failed => now - self.freshness + again_in,
            _ => now,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_correction_wins_over_an_error_correction() {
        let hours = Duration::from_hours;
        let both = Continuous {
            freshness: hours(168),
            sleep: hours(1),
            error_correction: Some(hours(24)),
            timeout_correction: Some(hours(504)),
        };
        let now = Timestamp::UNIX_EPOCH;
        assert_eq!(both.corr_ts(now, false, false, 0.5), now);
        assert_eq!(both.corr_ts(now, true, false, 0.5), now - hours(144));
        assert_eq!(both.corr_ts(now, true, true, 0.5), now + hours(252));
        let errors_only = Continuous { timeout_correction: None, ..both };
        assert_eq!(errors_only.corr_ts(now, true, true, 0.5), now - hours(144));
        assert_eq!(
            Continuous { error_correction: None, ..errors_only }.corr_ts(now, true, true, 0.5),
            now
        );
    }

    #[test]
    fn workers_rise_steadily_only_with_a_warmup() {
        let warmup = Some(Warmup { from: 400, over: Duration::from_mins(1) });
        let at = |warmup, seconds| {
            Options { warmup, ..Options::default() }.workers_after(Duration::from_secs(seconds))
        };
        assert_eq!(
            [at(warmup, 0), at(warmup, 30), at(warmup, 99), at(None, 0)],
            [400, 600, 800, 800]
        );
    }
}
