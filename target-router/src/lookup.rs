//! Asks httpbin for the target.

use std::time::Duration;

use client::{BaseUrl, Context, Reply, Upstream};
use resilience::{Breaker, CircuitBreaker, Deadline, InvalidSetting, Policy};
use serde::Deserialize;
use serde_json::Value;

pub(crate) struct Lookup(Upstream);

#[derive(Deserialize)]
struct Echo {
    args: Args,
}

#[derive(Deserialize)]
struct Args {
    #[serde(default)]
    target: Value,
}

impl Lookup {
    /// No retries: the fallback is as good, and immediate.
    pub(crate) fn new(url: BaseUrl) -> Result<Self, InvalidSetting> {
        let policy = Policy::builder("httpbin")
            .breaker(
                Breaker::failure_rate(0.5).window(10).min_calls(5).open_for(Duration::from_secs(5)),
            )
            .max_in_flight(1024)
            .attempt_timeout(Duration::from_secs(2));
        Upstream::third_party(url, policy.build()?).map(Self)
    }

    pub(crate) fn breaker(&self) -> Option<&CircuitBreaker> {
        self.0.policy().breaker()
    }

    /// `None` when the lookup fails or has no target.
    pub(crate) async fn target(&self, requested: Option<i64>) -> Option<i64> {
        // The search still has to fit in what is left.
        let half = Context::deadline().time_left().map(|left| Deadline::after(left / 2));
        let mut call = self.0.get("/get").within(half.unwrap_or(Deadline::NEVER));
        if let Some(target) = requested {
            call = call.query("target", target);
        }
        integer(&call.send(Reply::json::<Echo>).await.ok()?.args.target)
    }
}

/// httpbin echoes a string, and go-httpbin an array of them.
fn integer(value: &Value) -> Option<i64> {
    match value {
        Value::String(text) => text.parse().ok(),
        Value::Array(values) => integer(values.first()?),
        other => other.as_i64(),
    }
}
