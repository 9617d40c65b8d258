use std::time::SystemTime;

use testkit::{Redis, at_once, wait_until};

use crate::Router;

const SLOW_REFILL: (&str, &str) = ("REQUESTS", "1");

#[test]
fn of_a_hundred_simultaneous_requests_exactly_the_tokens_pass() {
    let router = Router::start(&[("WORKERS", "4"), ("TOKENS", "7"), SLOW_REFILL]);
    let statuses = at_once(100, |_| router.find(3).status);
    let count = |status| statuses.iter().filter(|other| **other == status).count();
    assert_eq!((count(200), count(429)), (7, 93));
}

#[test]
fn every_answer_describes_the_bucket() {
    let router = Router::start(&[("TOKENS", "3"), SLOW_REFILL]);
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    let before = now();
    let replies = [router.find(3), router.find("bad"), router.http.get("/find"), router.find(3)];
    for (reply, (status, spent)) in replies.iter().zip([(200, 1), (400, 2), (405, 3), (429, 3)]) {
        let field = |name: &str| {
            reply.header(&format!("x-rate-limit-{name}")).unwrap().parse::<u64>().unwrap()
        };
        assert_eq!((reply.status, field("limit"), field("remaining")), (status, 3, 3 - spent));
        assert!((before - 50..now() + 50).contains(&(field("reset") - spent * 60_000)));
    }
    replies[3].assert_problem(429, "rate limit");
    assert!((30..=60).contains(&replies[3].header("retry-after").unwrap().parse().unwrap()));
}

#[test]
fn a_spent_bucket_refills() {
    let router = Router::start(&[("TOKENS", "1"), ("REQUESTS", "120")]);
    wait_until("the bucket is spent", || router.find(3).status == 429);
    wait_until("a token is back", || router.find(3).status == 200);
}

#[test]
fn in_debug_mode_each_request_spends_a_token_and_calls_nothing() {
    let router = Router::start(&[("DEBUG_RATE_LIMITS", "true"), SLOW_REFILL]);
    for remaining in ["9", "8"] {
        let reply = router.find(3);
        assert_eq!((reply.status, reply.header("x-rate-limit-remaining")), (429, Some(remaining)));
    }
    assert_eq!(router.httpbin.calls() + router.finder.calls(), 0);
}

#[test]
fn a_forwarded_address_gets_its_own_bucket_only_behind_a_trusted_proxy() {
    for (proxies, expected) in [("127.0.0.0/8", [200, 200, 429]), ("", [200, 429, 429])] {
        let by_client = [
            ("RATE_LIMIT_BY", "client"),
            ("TOKENS", "1"),
            ("TRUSTED_PROXIES", proxies),
            SLOW_REFILL,
        ];
        let router = Router::start(&by_client);
        let statuses = ["192.0.2.1", "2001:db8::1", "2001:db8::2"].map(|client| {
            router
                .http
                .request("POST", "/find")
                .header("x-forwarded-for", client)
                .body("{}")
                .send()
                .status
        });
        assert_eq!(statuses, expected);
    }
}

#[test]
#[ignore = "needs redis-server"]
fn replicas_share_one_bucket_and_still_limit_when_redis_is_gone() {
    let mut redis = Redis::start();
    let url = redis.url();
    let shared = [("REDIS_URL", &*url), ("TOKENS", "4"), SLOW_REFILL];
    let replicas = [Router::start(&shared), Router::start(&shared)];
    let statuses: Vec<_> = (0..6).map(|turn| replicas[turn % 2].find(3).status).collect();
    assert_eq!(statuses, [200, 200, 200, 200, 429, 429]);

    redis.kill();
    assert_eq!([0; 3].map(|_| replicas[0].find(3).status), [200, 200, 429]);
    assert_eq!(replicas[0].http.metric("target_router_rate_limit_fallbacks_total", &[]), Some(3.0));
}
