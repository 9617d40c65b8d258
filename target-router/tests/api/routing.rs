use serde_json::{Value, json};
use testkit::{Answer, Reply};

use crate::Router;

const ROOMY: (&str, &str) = ("TOKENS", "1000");

#[track_caller]
fn assert_searched_for(reply: &Reply, target: i64, source: &str) {
    assert_eq!(reply.ok(), json!({"data": [1, 2], "target": target}));
    assert_eq!(reply.header("x-target"), Some(&*target.to_string()));
    assert_eq!(reply.header("x-target-source"), Some(source));
}

#[test]
fn the_looked_up_target_is_used_in_either_shape() {
    let router = Router::start(&[]);
    assert_searched_for(&router.find(-2), -2, "lookup");
    router.httpbin.set(|_| Answer::json(200, json!({"args": {"target": ["7"]}})));
    assert_searched_for(&router.find(Value::Null), 7, "lookup");
}

#[test]
fn a_callers_target_outlives_any_failed_lookup() {
    let router = Router::start(&[ROOMY, ("TARGET", "9")]);
    let failures: [fn() -> Answer; 4] = [
        || Answer::text(503, "<html>"),
        || Answer::text(200, "<html>"),
        || Answer::json(200, json!({"args": {"target": "x"}})),
        Answer::close,
    ];
    for failure in failures {
        router.httpbin.set(move |_| failure());
        assert_searched_for(&router.find(3), 3, "request");
        assert_searched_for(&router.find(Value::Null), 9, "default");
    }
}

#[test]
fn a_hung_lookup_leaves_time_for_the_search() {
    let router = Router::start(&[]);
    router.httpbin.set(|_| Answer::hang());
    let request = router.http.request("POST", "/find").header("x-time-left-ms", "1800");
    assert_searched_for(&request.json(json!({"data": [1, 2]})).send(), 42, "default");
}

#[test]
fn the_finders_refusals_are_relayed_and_open_no_breaker() {
    let router = Router::start(&[ROOMY]);
    router.finder.set(|_| Answer::json(400, r#"{"NotEnoughData":{}}"#));
    for _ in 0..30 {
        let reply = router.find(1);
        assert_eq!((reply.status, reply.json()), (400, json!({"NotEnoughData": {}})));
    }
    assert_eq!(router.finder.calls(), 30);
}

#[test]
fn a_malformed_body_is_refused_in_the_finders_shape_with_no_upstream_call() {
    let router = Router::start(&[]);
    let reply = router.find("3");
    assert_eq!(reply.status, 400);
    assert!(reply.json()["FailedToParse"]["error"].to_string().contains("target"));
    assert_eq!(router.httpbin.calls() + router.finder.calls(), 0);
}

#[test]
fn a_stopped_finder_is_a_problem_that_shows_no_address() {
    let mut router = Router::start(&[]);
    router.finder.stop();
    let reply = router.find(3);
    reply.assert_problem(502, "target-finder could not be reached");
    assert!(!reply.text().contains("127.0.0.1"));
    assert_eq!(reply.header("x-rate-limit-remaining"), Some("9"));
}

#[test]
fn a_large_body_reaches_the_finder_whole() {
    let router = Router::start(&[]);
    router.finder.set(|seen| Answer::json(200, seen.body.len()));
    let body = format!(r#"{{"target":3,"data":[{}1]}}"#, "1234567,".repeat(1 << 20));
    assert_eq!(router.http.post("/find", &body).ok(), body.len());
}
