//! The README's walk-throughs, directly and through the gateway, under both ways to run them.

use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use testkit::{Redis, Stack, at_once, wait_for, wait_until};

use crate::deployment::Deployment;
use crate::hostile::each_service_survives_hostile_requests;
use crate::{GATEWAY, balance, stack, transfer};

const TAX: &str = "/income-salary?salary=100000&year=2022";
const NO_CACHE: (&str, &str) = ("TAXAPP_TAXCALCULATOR_CACHETTL", "0s");

macro_rules! under_both {
    ($($walkthrough:ident),* $(,)?) => {
        mod launcher {
            $(#[test]
            fn $walkthrough() {
                super::$walkthrough::<testkit::Stack>();
            })*
        }

        mod compose {
            $(#[test]
            #[ignore = "needs Docker: make compose-test"]
            fn $walkthrough() {
                super::$walkthrough::<crate::compose::Compose>();
            })*
        }
    };
}

under_both![
    a_year_that_was_fetched_once_never_fails,
    the_fifth_failed_tax_request_opens_the_breaker,
    with_the_breaker_off_tax_requests_are_never_refused,
    no_joke_fails_at_twenty_times_the_name_quota,
    exactly_the_tokens_pass_the_router,
    transfers_stop_and_resume_with_bank_rates,
    an_overview_does_without_its_joke,
    each_service_survives_hostile_requests,
];

fn a_year_that_was_fetched_once_never_fails<D: Deployment>() {
    let stack = D::up(&[("TAXAPP_TAXCALCULATOR_CACHETTL", "1ms")]);
    for mode in ["healthy", "flaky", "down", "hung"] {
        stack.fault("tax", mode);
        for http in [GATEWAY, 8082, 8081].map(|port| stack.http(port)) {
            for path in [TAX, "/income-salary?salary=100000"].repeat(5) {
                assert_eq!(http.get(path).ok()["tax"], 17739.17);
            }
        }
    }
}

fn the_fifth_failed_tax_request_opens_the_breaker<D: Deployment>() {
    let stack = D::up(&[NO_CACHE]);
    stack.fault("tax", "down");
    for http in [GATEWAY, 8081].map(|port| stack.http(port)) {
        (0..5).for_each(|_| http.get(TAX).assert_problem(502, "tax-api answered 500"));
        (0..30).for_each(|_| http.get(TAX).assert_problem(503, "tax-api was not called"));
    }
}

fn with_the_breaker_off_tax_requests_are_never_refused<D: Deployment>() {
    let stack = D::up(&[NO_CACHE, ("TAXAPP_CIRCUITBREAKERENABLED", "false")]);
    stack.fault("tax", "down");
    (0..8).for_each(|_| stack.http(GATEWAY).get(TAX).assert_problem(502, "tax-api answered 500"));
}

fn no_joke_fails_at_twenty_times_the_name_quota<D: Deployment>() {
    tell_jokes_for_three_seconds(&D::up(&[]), || ());
}

#[test]
#[ignore = "needs redis-server"]
fn no_joke_fails_when_redis_is_killed_half_way() {
    let mut redis = Redis::start();
    let stack: Stack = stack(&[("REDIS_URL", &redis.url())]);
    tell_jokes_for_three_seconds(&stack, || {
        assert_ne!(redis.cli(&["ZCARD", "randomName:index"]), "0");
        redis.kill();
    });
}

/// At 200 requests a second, half of them through the gateway.
pub(crate) fn tell_jokes_for_three_seconds(stack: &impl Deployment, half_way: impl FnOnce()) {
    let routes = [(stack.http(9090), "/"), (stack.http(GATEWAY), "/joke")];
    let half = || {
        let started = Instant::now();
        at_once(20, |caller| {
            let (http, path) = &routes[caller % 2];
            for turn in 0..15 {
                let due = Duration::from_millis(turn * 100 + caller as u64 * 5);
                thread::sleep(due.saturating_sub(started.elapsed()));
                let joke = http.get(path).ok();
                assert!(joke.as_str().is_some_and(|joke| !joke.contains("Norris")), "{joke}");
            }
        });
    };
    half();
    thread::scope(|scope| {
        scope.spawn(half);
        half_way();
    });
    assert_eq!(stack.http(5001).metric("sandbox_http_requests_total", &[r#"status="429""#]), None);
}

fn exactly_the_tokens_pass_the_router<D: Deployment>() {
    let stack = D::up(&[("WORKERS", "4"), ("TOKENS", "12"), ("REQUESTS", "1")]);
    let search = json!({"data": [1, 2, 3, -4], "target": -2});
    let pair = json!({"indexes": [3, 1], "values": [-4, 2]});
    for port in [GATEWAY, 8083] {
        assert_eq!(stack.http(port).post("/target", &search).ok(), pair);
    }
    let routers = [stack.http(4040), stack.http(GATEWAY)];
    let replies = at_once(100, |caller| routers[caller % 2].post("/find", &search));
    let (passed, refused): (Vec<_>, Vec<_>) = replies.iter().partition(|reply| reply.status == 200);
    assert_eq!((passed.len(), refused.len()), (12, 88));
    assert!(
        passed
            .iter()
            .all(|reply| reply.ok() == pair && reply.header("x-target-source") == Some("lookup"))
    );
    assert!(
        refused.iter().all(|reply| reply.status == 429 && reply.header("retry-after").is_some())
    );
    assert!(replies.iter().all(|reply| reply.header("x-rate-limit-limit") == Some("12")));
}

fn transfers_stop_and_resume_with_bank_rates<D: Deployment>() {
    let stack = D::up(&[]);
    let (gateway, direct) = (stack.http(GATEWAY), stack.http(5052));
    let state = || {
        let health = direct.get("/actuator/health").ok();
        health["components"]["circuitBreakers"]["details"]["bank-rates-service"]["details"]["state"]
            .clone()
    };
    let balances = || [balance(&gateway, "1001"), balance(&gateway, "1002")];
    assert_eq!(transfer(&gateway, "T1").ok()["amount"], 1034.5);
    assert_eq!(balances(), [999_900.0, 1_001_034.5]);

    stack.switch("stop", "bank-rates");
    for _ in 0..2 {
        for http in [&gateway, &direct, &gateway] {
            transfer(http, "T2").assert_problem(503, "same");
        }
        assert_eq!((state(), balances()), (json!("OPEN"), [999_900.0, 1_001_034.5]));
        wait_until("the breaker is half-open", || state() == "HALF_OPEN");
    }

    stack.switch("start", "bank-rates");
    wait_until("the refused id works", || transfer(&gateway, "T2").status == 200);
    for id in ["T3", "T4"] {
        transfer(&gateway, id).ok();
    }
    assert_eq!((state(), balances()), (json!("CLOSED"), [999_600.0, 1_004_138.0]));
}

fn an_overview_does_without_its_joke<D: Deployment>() {
    let stack = D::up(&[]);
    let gateway = stack.http(GATEWAY);
    transfer(&gateway, "T1").ok();
    let mut overview = gateway.get("/overview/1001").ok();
    assert_eq!(overview["account"]["currency"], "INR");
    assert_eq!(overview["balance"]["balance"], 999_900);
    assert_eq!(overview["transfers"][0]["transactionId"], "T1");
    assert!(overview["joke"].take().is_string());
    assert_eq!(gateway.get("/overview/9999").status, 404);

    stack.switch("stop", "joke-service");
    let partial = gateway.get("/overview/1001");
    assert_eq!((partial.ok(), partial.header("x-missing-parts")), (overview, Some("joke")));

    stack.switch("start", "joke-service");
    wait_for("the joke is back", || {
        Some(gateway.get("/overview/1001").ok()["joke"].take()).filter(Value::is_string)
    });
}
