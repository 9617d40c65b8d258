//! Picks a replica for each attempt of one call, by the power of two choices.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use resilience::{CircuitBreaker, Classify, Ending, Outcome, Permit, Rejected, Targets};

use super::{Replica, ReplicaSettings, load};
use crate::Fault;
use crate::wire::CONNECT_TIMEOUT;

/// The wait for a connection while another replica is left to try.
const QUICK_CONNECT: Duration = Duration::from_millis(400);
/// An attempt that was cut off would have taken longer still; it counts this many times over.
const CUT_OFF_FACTOR: f64 = 4.0;
/// The second choice wins only if it costs less than this share of the first.
const CLEARLY_BETTER: f64 = 0.8;

/// What a failed attempt says about its replica.
pub(crate) enum Harm {
    /// It could not be reached, or broke the connection.
    Transport,
    /// It answered with a 5xx, or with nonsense.
    Answer,
    /// It gave a proper answer, such as a 404.
    None,
    /// The attempt ended for a reason of our own or the caller's.
    Unknown,
    /// It kept the attempt waiting past a limit that the attempt kept itself.
    Timeout,
}

pub(crate) trait Harmful: Classify {
    fn harm(&self) -> Harm;
}

impl Harmful for Fault {
    fn harm(&self) -> Harm {
        match self {
            Self::Unreachable(_) | Self::Disconnected => Harm::Transport,
            Self::Status(reply) if !reply.status.is_server_error() => Harm::None,
            Self::Status(_) | Self::Unusable(_) => Harm::Answer,
            Self::BadRequest(_) => Harm::Unknown,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Choice<'a> {
    pub(crate) replica: &'a Arc<Replica>,
    pub(crate) has_spare: bool,
    pub(crate) connect_timeout: Duration,
}

pub(crate) struct Balancer<'a> {
    pub(super) replicas: &'a [Arc<Replica>],
    pub(super) settings: &'a ReplicaSettings,
    /// With a scope, each replica gets at most one attempt, under that scope's breaker.
    pub(super) scope: Option<&'a str>,
    pub(super) tried: Vec<usize>,
    /// The caller's body is streamed, so the caller decides how long an attempt takes.
    pub(super) paced_by_caller: bool,
}

pub(crate) struct Lease<'a> {
    replica: &'a Replica,
    /// `None` while they are put off until the attempt ends.
    permits: Option<Permits<'a>>,
    began: f64,
    /// Whether its time has yet to count in the replica's latency.
    timed: bool,
    /// Whether it is what put the replica in `tried`.
    first_try: bool,
}

struct Permits<'a> {
    transport: Option<Permit<&'a CircuitBreaker>>,
    scoped: Option<Permit>,
}

impl Permits<'_> {
    fn hold_a_probe(&self) -> bool {
        self.transport.iter().any(Permit::is_probe) || self.scoped.iter().any(Permit::is_probe)
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        // Or a hung replica would look fast for as long as callers gave up before its timeout.
        if self.timed {
            self.replica.load.waited(self.began, load::now());
        }
        self.replica.load.end();
    }
}

impl<'a> Balancer<'a> {
    pub(crate) fn paced_by_caller(self, paced_by_caller: bool) -> Self {
        Self { paced_by_caller, ..self }
    }

    /// A replica that fails its checks gets no hedge or failover from one that is up.
    fn is_left(&self, index: usize) -> bool {
        let is_up = |tried: &usize| {
            self.replicas[*tried].is_healthy() && !self.replicas[*tried].is_unreachable()
        };
        !self.tried.contains(&index)
            && (self.replicas[index].is_healthy() || !self.tried.iter().any(is_up))
    }

    fn is_open_to(&self, index: usize) -> bool {
        self.is_left(index) && self.replicas[index].would_admit(self.scope)
    }

    /// The first replica from a random place on that is `wanted`.
    fn any(&self, wanted: impl Fn(usize) -> bool) -> Option<usize> {
        let (count, start) = (self.replicas.len(), fastrand::usize(..self.replicas.len()));
        (start..count).chain(0..start).find(|index| wanted(*index))
    }

    fn better_of_two(&self, now: f64, wanted: impl Fn(usize) -> bool) -> Option<(usize, bool)> {
        let first = self.any(&wanted)?;
        let Some(second) = self.any(|index| index != first && wanted(index)) else {
            return Some((first, false));
        };
        let cost = |index: usize| self.replicas[index].load.cost(now);
        Some((if cost(second) < cost(first) * CLEARLY_BETTER { second } else { first }, true))
    }

    /// A replica, and whether an equally eligible one is left.
    fn choose(&self, now: f64) -> Option<(usize, bool)> {
        // Health checks can be wrong, so a replica that fails them is still better than none.
        self.better_of_two(now, |index| self.replicas[index].is_healthy() && self.is_open_to(index))
            .or_else(|| self.better_of_two(now, |index| self.is_open_to(index)))
            // Every breaker refuses. Asking one counts the refusal and says when to come back.
            .or_else(|| Some((self.any(|index| self.is_left(index))?, false)))
            .or_else(|| Some((self.better_of_two(now, |_| self.scope.is_none())?.0, false)))
    }

    fn permits(&self, replica: &'a Replica) -> Result<Permits<'a>, Rejected> {
        let transport = replica.breaker().map(CircuitBreaker::try_acquire).transpose()?;
        let scoped =
            self.scope.map_or(Ok(None), |scope| replica.admit_scope(scope, self.settings))?;
        Ok(Permits { transport, scoped })
    }

    fn lease(
        &self,
        replica: &'a Replica,
        began: f64,
        first_try: bool,
    ) -> Result<Lease<'a>, Rejected> {
        // A slow caller who held the probe would keep everyone else out.
        let permits = Some(self.permits(replica)?)
            .filter(|permits| !(self.paced_by_caller && permits.hold_a_probe()));
        replica.load.begin();
        Ok(Lease { replica, permits, began, timed: !self.paced_by_caller, first_try })
    }
}

impl<'a, E: Harmful> Targets<E> for Balancer<'a> {
    type Target = Choice<'a>;
    type Lease = Lease<'a>;

    fn pick(&mut self) -> Result<(Choice<'a>, Lease<'a>), Rejected> {
        let now = load::now();
        loop {
            let (index, has_spare) = match self.replicas {
                [_] => (0, false),
                _ => self.choose(now).ok_or(Rejected::NoTarget)?,
            };
            let first_try = self.replicas.len() > 1 && !self.tried.contains(&index);
            if first_try {
                self.tried.push(index);
            }
            let replica = &self.replicas[index];
            let connect_timeout = if has_spare { QUICK_CONNECT } else { CONNECT_TIMEOUT };
            match self.lease(replica, now, first_try) {
                Ok(lease) => return Ok((Choice { replica, has_spare, connect_timeout }, lease)),
                // Another thread took its last probe.
                Err(_) if Targets::<E>::has_untried(self) => {}
                Err(refusal) => return Err(refusal),
            }
        }
    }

    fn settle(&mut self, mut lease: Lease<'a>, ending: Ending<'_, E>) {
        let (replica, timed) = (lease.replica, lease.timed);
        lease.timed &= matches!(ending, Ending::Abandoned);
        let (load, now) = (&replica.load, load::now());
        let cut_off = if timed { (now - lease.began) * CUT_OFF_FACTOR } else { 0.0 };
        let harm = match ending {
            Ending::Succeeded => Harm::None,
            Ending::Failed(error) => error.harm(),
            Ending::TimedOut => Harm::Timeout,
            Ending::Outrun => return load.penalize(cut_off, now),
            Ending::Abandoned => return,
        };
        let (transport, scoped) = match harm {
            Harm::Transport => (Outcome::Failure, Outcome::Neutral),
            Harm::Answer | Harm::None => (Outcome::Success, ending.outcome()),
            Harm::Timeout => (Outcome::Neutral, Outcome::Failure),
            Harm::Unknown => return,
        };
        replica.unreachable.store(transport == Outcome::Failure, Relaxed);
        match harm {
            Harm::None if timed => load.answered(lease.began, now),
            Harm::None => {}
            _ => load.penalize(cut_off.max(load::FAILURE_LATENCY), now),
        }
        let late = || replica.would_admit(self.scope).then(|| self.permits(replica).ok())?;
        if let Some(permits) = lease.permits.take().or_else(late) {
            permits.transport.into_iter().for_each(|permit| permit.record(transport));
            permits.scoped.into_iter().for_each(|permit| permit.record(scoped));
        }
    }

    fn put_back(&mut self, mut lease: Lease<'a>) {
        lease.timed = false;
        self.tried.pop_if(|_| lease.first_try);
    }

    fn has_untried(&self) -> bool {
        self.replicas.len() > 1 && (0..self.replicas.len()).any(|index| self.is_open_to(index))
    }
}
