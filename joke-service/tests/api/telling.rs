use std::time::Instant;

use serde_json::json;
use testkit::{Answer, at_once};

use crate::Jokes;

const NO_QUOTA: (&str, &str) = ("NAME_QUOTA_PER_SECOND", "10000");

#[test]
fn a_joke_has_a_fetched_name_in_it() {
    let jokes = Jokes::start(&[]);
    assert_eq!(jokes.tell(), ["Joke 0: Uma Quay0 wins.", "none"]);
    assert_eq!(jokes.name_api.seen()[0].target, "/api/v0/");
    assert_eq!(jokes.joke_api.seen()[0].target, "/joke?limitTo=nerdy");
}

#[test]
fn both_shapes_of_joke_are_read_and_an_error_is_never_told() {
    let jokes = Jokes::start(&[NO_QUOTA]);
    for (answer, told) in [
        (json!({"type": "success", "value": {"joke": "&quot;Chuck&quot;"}}), ["\"Uma\"", "none"]),
        (json!({"id": "x", "value": "Chuck &amp; co"}), ["Uma &amp; co", "none"]),
        (json!({"type": "NoSuchQuoteException", "value": "No quote."}), ["Uma &amp; co", "joke"]),
    ] {
        jokes.joke_api.set(move |_| Answer::json(200, &answer));
        assert_eq!(jokes.tell(), told);
    }
}

#[test]
fn the_most_recent_name_and_joke_serve_when_their_apis_fail() {
    let mut jokes = Jokes::start(&[NO_QUOTA]);
    jokes.tell();
    jokes.tell();
    jokes.name_api.set(|_| Answer::text(429, "slow down"));
    assert_eq!(jokes.tell(), ["Joke 2: Uma Quay1 wins.", "name"]);
    jokes.joke_api.stop();
    assert_eq!(jokes.tell(), ["Joke 2: Uma Quay1 wins.", "name, joke"]);
}

#[test]
fn the_cache_serves_before_the_callers_deadline_when_an_api_hangs() {
    let jokes = Jokes::start(&[]);
    jokes.tell();
    jokes.name_api.set(|_| Answer::hang());
    let reply = jokes.http.request("GET", "/").header("x-time-left-ms", "1000").send();
    assert_eq!(reply.ok(), "Joke 1: Uma Quay0 wins.");
}

#[test]
fn with_nothing_to_serve_it_retries_and_then_answers_503() {
    let jokes = Jokes::start(&[]);
    jokes.name_api.set(|_| Answer::status(500));
    let reply = jokes.http.request("GET", "/").header("x-time-left-ms", "1000").send();
    reply.assert_problem(503, "no name can be had");
    assert!(jokes.name_api.calls() > 1);
}

#[test]
fn a_crowd_stays_inside_the_quota_and_each_gets_a_fresh_joke() {
    let (jokes, started) = (Jokes::start(&[]), Instant::now());
    for told in at_once(20, |_| [0; 10].map(|_| jokes.tell())).concat() {
        assert!(!told[1].contains("joke"), "{told:?}");
    }
    assert!(jokes.name_api.calls() as f64 <= 2.0 + 8.0 * started.elapsed().as_secs_f64());
}

#[test]
fn a_rate_limit_applies_only_when_it_is_set_for_this_service() {
    for (variable, second) in [("JOKE_TOKENS", 429), ("TOKENS", 200)] {
        let jokes = Jokes::start(&[
            (variable, "1"),
            ("JOKE_REQUESTS", if second == 429 { "1" } else { "" }),
        ]);
        assert_eq!([0; 2].map(|_| jokes.http.get("/").status), [200, second]);
    }
}
