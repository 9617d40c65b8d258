//! Counts and histograms whose size does not depend on the number of requests.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use super::Distribution;
use crate::{FailureKind, http::Timings};

const MOST_SAMPLES: usize = 5;

/// One failed request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sample {
    /// The name of its step.
    pub step: String,
    /// What was wrong.
    pub reason: String,
}

#[derive(Default)]
pub(super) struct Stats {
    /// Of the requests that succeeded, so its count is theirs.
    pub latency: Distribution,
    /// Of failures that took the server's time. A refused connection takes none.
    pub failed_latency: Distribution,
    pub connect: Distribution,
    pub tls: Distribution,
    pub first_byte: Distribution,
    pub statuses: BTreeMap<u16, u64>,
    pub errors: BTreeMap<String, u64>,
    pub failed_checks: u64,
    pub bytes: u64,
    pub flows: u64,
    /// Sent well after their scheduled time, since every worker was busy.
    pub late: u64,
    /// The first few failures that differ.
    pub samples: Vec<Sample>,
}

impl Stats {
    pub(super) fn count_response(&mut self, status: u16, succeeded: bool, latency: Duration) {
        *self.statuses.entry(status).or_default() += 1;
        if succeeded { &mut self.latency } else { &mut self.failed_latency }.record(latency);
    }

    pub(super) fn count_error(&mut self, kind: FailureKind, latency: Duration) {
        *self.errors.entry(kind.name().into()).or_default() += 1;
        if matches!(kind, FailureKind::Timeout | FailureKind::CutOff) {
            self.failed_latency.record(latency);
        }
    }

    pub(super) fn time(&mut self, timings: &Timings) {
        self.first_byte.record(timings.first_byte);
        if let Some(opening) = timings.opening {
            self.connect.record(opening.connect);
            if !opening.tls.is_zero() {
                self.tls.record(opening.tls);
            }
        }
    }

    pub(super) fn sample(&mut self, sample: impl FnOnce() -> Sample) {
        if self.samples.len() < MOST_SAMPLES {
            let sample = sample();
            self.samples.extend((!self.samples.contains(&sample)).then_some(sample));
        }
    }

    pub(super) fn requests(&self) -> u64 {
        self.statuses.values().chain(self.errors.values()).sum()
    }

    pub(super) fn failed(&self) -> u64 {
        self.requests().saturating_sub(self.latency.count())
    }

    fn distributions(&mut self) -> [&mut Distribution; 5] {
        let Self { latency, failed_latency, connect, tls, first_byte, .. } = self;
        [latency, failed_latency, connect, tls, first_byte]
    }

    pub(super) fn add(&mut self, other: &Self) {
        let Self { latency, failed_latency, connect, tls, first_byte, .. } = other;
        let added = [latency, failed_latency, connect, tls, first_byte];
        self.distributions().into_iter().zip(added).for_each(|(own, added)| own.add(added));
        for (status, count) in &other.statuses {
            *self.statuses.entry(*status).or_default() += count;
        }
        for (kind, count) in &other.errors {
            *self.errors.entry(kind.clone()).or_default() += count;
        }
        self.failed_checks += other.failed_checks;
        self.bytes += other.bytes;
        self.flows += other.flows;
        self.late += other.late;
        other.samples.iter().for_each(|sample| self.sample(|| sample.clone()));
    }

    /// Forgets everything, but keeps the histograms' memory.
    pub(super) fn clear(&mut self) {
        self.distributions().into_iter().for_each(Distribution::clear);
        (self.statuses, self.errors, self.samples) = Default::default();
        (self.failed_checks, self.bytes, self.flows, self.late) = Default::default();
    }
}
