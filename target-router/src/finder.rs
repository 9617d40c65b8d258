//! Asks the target-finder for the pair.

use std::time::Duration;

use client::{BaseUrl, Reply, Upstream};
use resilience::{Breaker, Budget, CircuitBreaker, InvalidSetting, Policy, Retry};

pub(crate) struct Finder(Upstream);

impl Finder {
    pub(crate) fn new(url: BaseUrl) -> Result<Self, InvalidSetting> {
        let policy = Policy::builder("target-finder")
            .retry(Retry::attempts(2).budget(Budget::percent(20)))
            .breaker(
                Breaker::failure_rate(0.5)
                    .window(20)
                    .min_calls(10)
                    .open_for(Duration::from_secs(2)),
            )
            .max_in_flight(1024)
            .attempt_timeout(Duration::from_secs(10));
        Ok(Self(Upstream::new(url, policy.build()?)))
    }

    pub(crate) fn breaker(&self) -> Option<&CircuitBreaker> {
        self.0.policy().breaker()
    }

    /// The finder's verdict on `data`, which is JSON text: a pair, or a refusal of its own.
    pub(crate) async fn search(
        &self,
        data: Option<&[u8]>,
        target: i64,
    ) -> Result<Reply, client::Error> {
        // `data` comes first, as callers write it, so that an error's column is theirs too.
        let mut digits = itoa::Buffer::new();
        let target = digits.format(target).as_bytes();
        let body = match data {
            Some(data) => [br#"{"data":"#, data, br#","target":"#, target, b"}"].concat(),
            None => [br#"{"target":"#, target, b"}"].concat(),
        };
        let call = self.0.post("/target").body("application/json", body).idempotent();
        call.send(Reply::success).await.or_else(|error| match error.reply() {
            Some(reply) if reply.status.is_client_error() => Ok(reply.clone()),
            _ => Err(error),
        })
    }
}
