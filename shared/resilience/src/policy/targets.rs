use crate::{Classify, Outcome, Rejected};
use std::time::Duration;

/// Chooses where each attempt of one call goes, such as a replica, and hears how it ended.
/// See [`Call::run_on`](crate::Call::run_on).
pub trait Targets<E> {
    /// What the attempt needs in order to reach its target.
    type Target;
    /// Held while the attempt runs, such as a permit from the target's own breaker. It is dropped
    /// unsettled if the call is.
    type Lease;

    /// The target of the next attempt. A refusal ends the retries, or skips the hedge.
    fn pick(&mut self) -> Result<(Self::Target, Self::Lease), Rejected>;

    /// Reports the end of the attempt that held `lease`.
    fn settle(&mut self, lease: Self::Lease, ending: Ending<'_, E>);

    /// Takes back a target whose attempt was not started after all, for want of a token or budget.
    fn put_back(&mut self, lease: Self::Lease) {
        drop(lease);
    }

    /// Whether the next attempt would go somewhere new. It then need not wait for a backoff, or
    /// for a pause that the last target asked for; and after
    /// [`Failure::Unsent`](crate::Failure::Unsent) it is free. This must turn false in the end.
    fn has_untried(&self) -> bool {
        false
    }

    /// For an attempt that tests a doubtful target: how soon a second attempt should race it, even
    /// if the policy has no hedge. That attempt spends no budget.
    fn race_after(&self, _lease: &Self::Lease) -> Option<Duration> {
        None
    }
}

/// How an attempt ended.
#[derive(Debug)]
pub enum Ending<'a, E> {
    /// It gave a value.
    Succeeded,
    /// It gave an error.
    Failed(&'a E),
    /// It ran into the attempt timeout, or the policy's own deadline.
    TimedOut,
    /// It was dropped because a hedge that started later succeeded.
    Outrun,
    /// It was dropped for a reason that says nothing about the target.
    Abandoned,
}

impl<E: Classify> Ending<'_, E> {
    /// What a breaker should record.
    pub fn outcome(&self) -> Outcome {
        match self {
            Self::Succeeded => Outcome::Success,
            Self::Failed(error) => error.classify().outcome(),
            Self::TimedOut => Outcome::Failure,
            Self::Outrun | Self::Abandoned => Outcome::Neutral,
        }
    }
}

/// For calls that have no choice of target.
pub(super) struct Anywhere;

impl<E> Targets<E> for Anywhere {
    type Target = ();
    type Lease = ();

    fn pick(&mut self) -> Result<((), ()), Rejected> {
        Ok(((), ()))
    }

    fn settle(&mut self, (): (), _: Ending<'_, E>) {}
}
