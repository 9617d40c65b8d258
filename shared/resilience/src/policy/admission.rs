use super::Call;
use crate::{BulkheadPermit, CircuitBreaker, Deadline, Permit, Rejected};
use tokio::time::Instant;

/// The policy's own permits, which an attempt takes before it picks a target.
pub(super) struct Admission<'a> {
    pub(super) permit: Option<Permit<&'a CircuitBreaker>>,
    pub(super) place: Option<BulkheadPermit<'a>>,
    pub(super) queued: bool,
}

impl<'a> Call<'a> {
    #[inline]
    pub(super) fn try_admit(&self) -> Result<Admission<'a>, Rejected> {
        let permit = self.policy.breaker.as_ref().map(CircuitBreaker::try_acquire).transpose()?;
        let place =
            self.policy.bulkhead.as_ref().map(|bulkhead| bulkhead.try_acquire()).transpose()?;
        Ok(Admission { permit, place, queued: false })
    }

    /// Holds no breaker permit while it waits: the breaker may open meanwhile, and a probe's time
    /// should not run out in our own queue.
    pub(super) async fn queue(
        self,
        deadline: Deadline,
        now: &mut Instant,
    ) -> Result<Admission<'a>, Rejected> {
        let bulkhead = self.policy.bulkhead.as_ref().ok_or(Rejected::Overloaded)?;
        let place = deadline.run(bulkhead.acquire()).await.unwrap_or(Err(Rejected::Overloaded))?;
        *now = Instant::now();
        if deadline.passed_by(*now) {
            return Err(Rejected::Overloaded);
        }
        let permit = self.policy.breaker.as_ref().map(CircuitBreaker::try_acquire).transpose()?;
        Ok(Admission { permit, place: Some(place), queued: true })
    }
}
