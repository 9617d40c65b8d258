use resilience::{Policy, PolicySettings};
use serde_json::{Value, json};

fn build(settings: Value) -> Result<Policy, String> {
    let settings: PolicySettings =
        serde_json::from_value(settings).map_err(|error| error.to_string())?;
    settings.build("test").map_err(|error| error.to_string())
}

#[test]
fn a_whole_policy_deserializes() {
    let policy = build(json!({
        "deadline": "2s",
        "attempt_timeout": "500ms",
        "retry": {"attempts": 3, "backoff": "20ms", "budget": {"percent": 20}},
        "hedge": {},
        "breaker": {"failure_rate": 0.25, "window_time": "1m", "open_for": "1m 30s"},
        "rate_limit": {"tokens": 100, "per": "1s"},
        "bulkhead": {"max_in_flight": 8, "max_queued": 16},
        "adaptive": {"max": 64},
    }));
    let policy = policy.unwrap();
    assert_eq!(policy.breaker().unwrap().settings().open_for, crate::secs(90));
    assert_eq!(policy.adaptive_limit().unwrap().limit(), 64);
}

#[test]
fn a_bad_setting_is_named() {
    for (settings, name) in [
        (json!({"deadline": "0s"}), "`deadline`"),
        (json!({"retry": {"atempts": 3}}), "atempts"),
        (json!({"retry": {"attempts": 0}}), "retry.attempts"),
        (json!({"retry": {"backoff": "1m"}}), "retry.max_backoff"),
        (json!({"breaker": {"failure_rate": 50}}), "breaker.failure_rate"),
        (json!({"breaker": {"open_for": "1000years"}}), "breaker.open_for"),
        (json!({"hedge": {"min_delay": "1h"}}), "hedge.min_delay"),
        (json!({"rate_limit": {"tokens": 0, "per": "1s"}}), "rate.tokens"),
        (json!({"bulkhead": {"max_in_flight": 0}}), "bulkhead.max_in_flight"),
        (json!({"adaptive": {"min": 9, "max": 8}}), "adaptive.min"),
    ] {
        let error = build(settings).unwrap_err();
        assert!(error.contains(name), "{error}");
    }
}
