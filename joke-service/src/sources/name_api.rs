use std::num::NonZeroU32;

use client::{BaseUrl, Fault, Reply, Upstream};
use resilience::{CircuitBreaker, InvalidSetting, Rate, Redis, SharedLimiter};

use super::{Source, SourceError};
use crate::joke::Name;

const LONGEST_NAME: usize = 100;

pub(crate) struct NameApi {
    upstream: Upstream,
    quota: SharedLimiter,
}

impl NameApi {
    /// Replicas that share `redis` share the quota.
    pub(crate) fn new(
        url: BaseUrl,
        per_second: NonZeroU32,
        redis: Option<Redis>,
    ) -> Result<Self, InvalidSetting> {
        // A burst and a second's refill together fit the quota, however the API counts a second.
        let burst = per_second.get().div_ceil(5);
        let rate = Rate::per_second((per_second.get() - burst).max(1)).burst(burst);
        let quota = SharedLimiter::new("name-api", rate, 1, redis)?;
        Ok(Self { upstream: super::upstream("name-api", url)?, quota })
    }

    pub(crate) fn breaker(&self) -> Option<&CircuitBreaker> {
        self.upstream.policy().breaker()
    }
}

impl Source for NameApi {
    type Item = Name;

    async fn fetch(&self) -> Result<Name, SourceError> {
        // Under load nearly every request finds the quota spent, and need not ask Redis to know.
        if self.quota.peek_local("").remaining() == 0 || !self.quota.check("").await.is_allowed() {
            return Err(SourceError::QuotaSpent);
        }
        Ok(Box::pin(self.upstream.get("").send(read_name)).await?)
    }
}

fn read_name(reply: Reply) -> Result<Name, Fault> {
    let name: Name = reply.json()?;
    let plausible = |part: &String| !part.trim().is_empty() && part.len() <= LONGEST_NAME;
    let whole = plausible(&name.first_name) && plausible(&name.last_name);
    whole.then_some(name).ok_or_else(|| Fault::unusable("a name that is empty or too long"))
}
