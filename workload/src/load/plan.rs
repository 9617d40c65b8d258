use std::time::Duration;

use upstream::BaseUrl;

use super::schedule::{Ramp, Schedule, Stage};
use crate::{ClientOptions, FailureKind, Request};

/// What to send.
pub trait Scenario: Send + Sync {
    /// Makes `request` the one numbered `sequence`, from 0. It holds the worker's previous
    /// request, or the default, so that its memory can be reused.
    fn fill(&self, sequence: u64, request: &mut Request);

    /// Hears how a request ended: its status, or why it has none.
    fn observe(&self, _request: &Request, _outcome: Result<u16, FailureKind>, _latency: Duration) {}
}

/// How much to send, and how fast. It ends at the count or the duration, whichever comes first.
#[derive(Clone, Debug)]
pub struct Plan {
    /// Only its scheme, host and port are used.
    pub url: BaseUrl,
    /// Requests in all.
    pub count: Option<u64>,
    /// No request starts after this.
    pub duration: Option<Duration>,
    /// The most requests in flight. On HTTP/1.1, each has a connection.
    pub concurrency: usize,
    /// Sends on a schedule, instead of as soon as a connection is free.
    pub rate: Option<Ramp>,
    /// The limit on each request.
    pub timeout: Duration,
    /// How long requests in flight at the end may take, before they count as cut off.
    pub grace: Duration,
    /// Threads that send.
    pub threads: usize,
}

/// A plan with all that the command can add to it. Counts and rates are of flows.
#[derive(Clone, Debug)]
pub(crate) struct Test {
    pub plan: Plan,
    /// Used if the plan has no rate.
    pub stages: Vec<Stage>,
    /// Load before the test, at its first rate, which is not counted.
    pub warmup: Duration,
    pub client: ClientOptions,
    /// Takes the place of the plan's grace after a stop.
    pub stop_grace: Duration,
}

impl From<Plan> for Test {
    fn from(plan: Plan) -> Self {
        let (stages, warmup, client) = Default::default();
        Self { stop_grace: plan.grace, plan, stages, warmup, client }
    }
}

impl Test {
    pub(super) fn schedule(&self) -> Option<Schedule> {
        const ENDLESS: Duration = Duration::from_hours(100 * 365 * 24);
        let stages = match (self.plan.rate, self.plan.duration) {
            (Some(rate), Some(duration)) => vec![Stage { duration, rate }],
            (Some(rate), None) => vec![Stage { duration: ENDLESS, rate: Ramp::steady(rate.from) }],
            (None, _) => self.stages.clone(),
        };
        (!stages.is_empty()).then_some(Schedule(stages))
    }

    /// At least one flow a second, for a test that ramps up from nothing.
    pub(super) fn warmup_schedule(&self) -> Option<Schedule> {
        let rate = Ramp::steady(self.schedule()?.0.first()?.rate.from.max(1.0));
        Some(Schedule(vec![Stage { duration: self.warmup, rate }]))
    }
}
