//! Picks a replica for each attempt of one call, and blames a replica only on evidence.

use std::sync::Arc;
use std::time::Duration;

use resilience::{Ending, Outcome, Rejected, Targets};

use super::breakers::Permits;
use super::clock;
use super::evidence::{Candidate, Suspicion};
use super::replica::Replica;
use super::verdict::{Verdict, judge};
use crate::{CONNECT_TIMEOUT, ErrorResponse, Fault};

/// The wait for a connection while another replica is left to try.
const QUICK_CONNECT: Duration = Duration::from_millis(400);
/// The second of two random replicas wins only if it costs less than this share of the first.
const CLEARLY_BETTER: f64 = 0.8;
/// This is added to each latency, so that differences of microseconds decide nothing.
const NOISE: f64 = 0.001;
/// A replica that fails everything looks this many times as busy, so failing fast wins no traffic.
const FAILURE_WEIGHT: f64 = 20.0;
/// A sibling races a trial after this many times its own latency, and no sooner than the minimum.
const TRIAL_LATENCY_FACTOR: f64 = 5.0;
const SHORTEST_TRIAL: f64 = 0.05;
const LONGEST_TRIAL: f64 = 1.0;

/// What the balancer needs to know about a call.
#[derive(Clone, Copy)]
pub struct Plan<'a> {
    /// Calls with one scope, such as a route and method, are the same kind of work.
    pub scope: Option<&'a str>,
    /// How many replicas may receive the request. With few, a request that crashes a server
    /// cannot crash them all.
    pub most_replicas: usize,
    /// Whether a retry may go to a replica that has had the request already.
    pub revisits: bool,
    /// Whether the request may run on two replicas at once.
    pub can_be_raced: bool,
    /// Whether the client streams the body, and so decides how long an attempt takes.
    pub streamed: bool,
    /// Whether the outcome comes at the end of the body; see [`Replicas::report`](super::Replicas::report).
    pub reports_later: bool,
    /// The [`Replica::key`] of the replica that holds the client's session.
    pub sticky: Option<u64>,
}

impl Default for Plan<'_> {
    fn default() -> Self {
        Self {
            scope: None,
            most_replicas: 2,
            revisits: false,
            can_be_raced: false,
            streamed: false,
            reports_later: false,
            sticky: None,
        }
    }
}

/// Where one attempt goes.
#[derive(Clone, Copy)]
pub struct Choice<'a> {
    /// The replica.
    pub replica: &'a Arc<Replica>,
    /// Whether another replica could take the request after this one.
    pub has_spare: bool,
    /// How long to wait for a new connection.
    pub connect_timeout: Duration,
}

/// The [`Targets`] of one call. Dropping it weighs the call's failures.
pub struct Balancer<'a> {
    replicas: &'a [Arc<Replica>],
    plan: Plan<'a>,
    /// The replicas that were chosen, with the latest verdict on each. The first has no list, so
    /// that most calls allocate nothing.
    first: Option<Tried>,
    others: Vec<Tried>,
}

#[derive(Clone, Copy)]
struct Tried {
    index: usize,
    verdict: Verdict,
}

/// What a running attempt holds.
pub struct Lease<'a> {
    index: usize,
    replica: &'a Replica,
    permits: Option<Permits<'a>>,
    began: f64,
    /// Whether its time has yet to count in the replica's latency.
    timed: bool,
    is_first_visit: bool,
    is_trial: bool,
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        // Otherwise a hung replica would look fast for as long as clients left before its timeout.
        if self.timed {
            self.replica.load.record_at_least(self.began, clock::now());
        }
        self.replica.load.end();
    }
}

impl<'a> Balancer<'a> {
    /// Balances one call over `replicas`.
    pub fn new(replicas: &'a [Arc<Replica>], plan: Plan<'a>) -> Self {
        Self { replicas, plan, first: None, others: Vec::new() }
    }

    fn tried(&self) -> impl Iterator<Item = &Tried> {
        self.first.iter().chain(&self.others)
    }

    fn was_tried(&self, index: usize) -> bool {
        self.tried().any(|tried| tried.index == index)
    }

    /// Those that have, or may have, received the request.
    fn reached(&self) -> impl Iterator<Item = usize> {
        let reached = self.tried().filter(|tried| !matches!(tried.verdict, Verdict::Unsent(_)));
        reached.map(|tried| tried.index)
    }

    /// A replica that fails its health checks gets no hedge or failover from one that is up.
    fn is_left(&self, index: usize) -> bool {
        let replica = &self.replicas[index];
        !self.was_tried(index)
            && !replica.is_drained()
            && self.reached().count() < self.plan.most_replicas
            && (replica.is_healthy() || !self.reached().any(|up| self.replicas[up].is_healthy()))
    }

    fn is_available(&self, index: usize) -> bool {
        self.is_left(index) && self.replicas[index].breakers.would_admit(self.plan.scope)
    }

    fn is_suspected(&self, index: usize) -> bool {
        let records = self.replicas[index].standing.of(self.plan.scope);
        records.iter().any(|record| record.suspicion.is_some())
    }

    /// The first replica from a random place on that is `wanted`.
    fn any(&self, wanted: impl Fn(usize) -> bool) -> Option<usize> {
        let (count, start) = (self.replicas.len(), fastrand::usize(..self.replicas.len()));
        (start..count).chain(0..start).find(|index| wanted(*index))
    }

    fn better_of_two(&self, now: f64, wanted: impl Fn(usize) -> bool) -> Option<usize> {
        let first = self.any(&wanted)?;
        let Some(second) = self.any(|index| index != first && wanted(index)) else {
            return Some(first);
        };
        let [one, other] = [first, second].map(|index| &*self.replicas[index]);
        let latencies = one.load.latency(now).zip(other.load.latency(now)).unwrap_or_default();
        let cost = |replica: &Replica, latency: f64| {
            let [whole, scoped] = replica.standing.of(self.plan.scope);
            let rate = whole.recent_failure_rate(now).max(scoped.recent_failure_rate(now));
            (latency + NOISE)
                * f64::from(replica.in_flight() + 1)
                * (1.0 + FAILURE_WEIGHT * rate * rate)
        };
        let second_wins = cost(other, latencies.1) < cost(one, latencies.0) * CLEARLY_BETTER;
        Some(if second_wins { second } else { first })
    }

    /// A session stays on its replica while that is up, since moving it would lose its state.
    fn sticky(&self) -> Option<usize> {
        let key = self.plan.sticky?;
        let index = self.replicas.iter().position(|replica| replica.key() == key)?;
        let replica = &self.replicas[index];
        (self.is_available(index) && replica.is_healthy() && !replica.is_unreachable())
            .then_some(index)
    }

    /// A suspected replica that this request should test.
    fn trial(&self, now: f64) -> Option<usize> {
        self.any(|index| {
            let replica = &self.replicas[index];
            let candidate = Candidate {
                can_be_raced: self.plan.can_be_raced,
                replica_is_idle: replica.in_flight() == 0,
            };
            !replica.standing.is_clean()
                && replica.is_healthy()
                && self.is_available(index)
                && replica.standing.claim_trial(self.plan.scope, candidate, now)
        })
    }

    /// A replica, and whether the attempt is a trial of it.
    fn choose(&self, now: f64) -> Option<(usize, bool)> {
        if let Some(index) = self.sticky() {
            return Some((index, false));
        }
        let is_up = |index: usize| self.replicas[index].is_healthy() && self.is_available(index);
        if let Some(index) =
            self.better_of_two(now, |index| is_up(index) && !self.is_suspected(index))
        {
            let trial = self.first.is_none().then(|| self.trial(now)).flatten();
            return Some((trial.unwrap_or(index), trial.is_some()));
        }
        // Suspicions and health checks can be wrong, so any replica is better than none.
        let is_reachable = |index: usize| !self.replicas[index].is_unreachable();
        let index = self
            .better_of_two(now, |index| is_up(index) && is_reachable(index))
            .or_else(|| self.better_of_two(now, is_up))
            .or_else(|| self.better_of_two(now, |index| self.is_available(index)))
            // Every breaker refuses. Asking one counts the refusal and says when to come back.
            .or_else(|| self.any(|index| self.is_left(index)))
            .or_else(|| self.revisit(now))?;
        Some((index, false))
    }

    fn revisit(&self, now: f64) -> Option<usize> {
        let is_reached = |index| self.reached().any(|reached| reached == index);
        let among_reached = || self.better_of_two(now, is_reached);
        let among_tried = || self.better_of_two(now, |index| self.was_tried(index));
        self.plan.revisits.then(|| among_reached().or_else(among_tried))?
    }

    fn has_spare(&self) -> bool {
        self.replicas.len() > 1 && (0..self.replicas.len()).any(|index| self.is_available(index))
    }

    fn note(&mut self, index: usize, verdict: Verdict) {
        let is_first = self.first.is_none();
        let mut all = self.first.iter_mut().chain(&mut self.others);
        match all.find(|tried| tried.index == index) {
            // A replica that had the request still counts as reached when it then goes down.
            Some(Tried { verdict: Verdict::Failed, .. }) if verdict != Verdict::Served => {}
            Some(tried) => tried.verdict = verdict,
            None if is_first => self.first = Some(Tried { index, verdict }),
            None => self.others.push(Tried { index, verdict }),
        }
    }
}

impl<'a, R: ErrorResponse> Targets<Fault<R>> for Balancer<'a> {
    type Target = Choice<'a>;
    type Lease = Lease<'a>;

    fn pick(&mut self) -> Result<(Choice<'a>, Lease<'a>), Rejected> {
        let now = clock::now();
        loop {
            let (index, is_trial) = match self.replicas {
                [only] if self.first.is_none() && !only.is_drained() => (0, false),
                _ => self.choose(now).ok_or(Rejected::NoTarget)?,
            };
            let (replica, is_first_visit) = (&self.replicas[index], !self.was_tried(index));
            let Plan { scope, streamed, .. } = self.plan;
            let permits = match replica.breakers.admit(scope, &replica.settings, streamed, now) {
                Ok(permits) => permits,
                Err(refusal) => {
                    self.note(index, Verdict::Unsent(Suspicion::Refusing));
                    if self.has_spare() { continue } else { return Err(refusal) }
                }
            };
            self.note(index, Verdict::Inconclusive);
            replica.load.begin();
            let has_spare = self.has_spare();
            // A replica that is merely slow to connect must not lose to one that is known to be down.
            let is_sound = |index| self.is_available(index) && !self.is_suspected(index);
            let has_sound_spare = has_spare && (0..self.replicas.len()).any(is_sound);
            let connect_timeout = if has_sound_spare { QUICK_CONNECT } else { CONNECT_TIMEOUT };
            let lease = Lease {
                index,
                replica,
                permits: Some(permits),
                began: now,
                timed: !streamed && self.replicas.len() > 1,
                is_first_visit,
                is_trial,
            };
            return Ok((Choice { replica, has_spare, connect_timeout }, lease));
        }
    }

    fn settle(&mut self, mut lease: Lease<'a>, ending: Ending<'_, Fault<R>>) {
        let (verdict, mut outcomes) = judge(&ending);
        let (replica, scope) = (lease.replica, self.plan.scope);
        let timed = lease.timed;
        lease.timed &= matches!(ending, Ending::Abandoned);
        self.note(lease.index, verdict);
        match verdict {
            Verdict::Served if self.plan.reports_later => {
                replica.record_reached();
                outcomes[1] = Outcome::Neutral;
            }
            Verdict::Served => replica.record_success(scope),
            Verdict::Unsent(why) => {
                replica.update_records(None, |[whole, _]| whole.suspect(why, clock::now()));
            }
            // A timeout may have come while it was still connecting.
            Verdict::Failed if outcomes[0] != Outcome::Neutral => replica.record_reached(),
            Verdict::Failed | Verdict::Inconclusive => {}
        }
        if timed && verdict == Verdict::Served {
            replica.load.record(lease.began, clock::now());
        }
        replica.breakers.record(lease.permits.take(), scope, outcomes);
    }

    fn put_back(&mut self, mut lease: Lease<'a>) {
        lease.timed = false;
        if lease.is_first_visit && self.others.pop().is_none() {
            self.first = None;
        }
    }

    fn has_untried(&self) -> bool {
        self.has_spare()
    }

    fn race_after(&self, lease: &Lease<'a>) -> Option<Duration> {
        if !(lease.is_trial && self.plan.can_be_raced) {
            return None;
        }
        let siblings = self.replicas.iter().filter_map(|replica| replica.load.latency(lease.began));
        let fastest = siblings.reduce(f64::min).unwrap_or_default();
        Some(Duration::from_secs_f64(
            (fastest * TRIAL_LATENCY_FACTOR).clamp(SHORTEST_TRIAL, LONGEST_TRIAL),
        ))
    }
}

impl Drop for Balancer<'_> {
    fn drop(&mut self) {
        let failed = || self.tried().filter(|tried| tried.verdict == Verdict::Failed);
        let (count, scope) = (failed().count(), self.plan.scope);
        if count == 0 || self.replicas.len() == 1 {
            return;
        }
        let was_served = self.tried().any(|tried| tried.verdict == Verdict::Served);
        for replica in failed().map(|tried| &self.replicas[tried.index]) {
            match (was_served, count) {
                (true, _) => replica.record_outdone(scope, clock::now()),
                (false, 1) => replica.record_lone_failure(self.replicas, scope, clock::now()),
                // A request that fails everywhere counts against no replica.
                (false, _) => {}
            }
        }
    }
}
