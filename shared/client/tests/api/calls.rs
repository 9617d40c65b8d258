//! Calls through `Upstream`. Most of these pin a trap in awc.

use std::time::Duration;

use actix_rt::System;
use client::{Error, Reply, Upstream};
use resilience::{Breaker, Policy, Retry, State};
use testkit::{Answer, ClosedPort};

type Script = fn() -> Answer;

fn calling(url: &str, attempts: u32) -> Upstream {
    let retry = Retry::attempts(attempts).backoff(Duration::ZERO, Duration::ZERO);
    let policy = Policy::builder("shop").retry(retry).breaker(Breaker::consecutive(5));
    Upstream::new(url.parse().expect("a URL"), policy.build().expect("a policy"))
}

async fn get(upstream: &Upstream) -> Result<u32, Error> {
    upstream.get("/").send(Reply::json).await
}

async fn post(upstream: &Upstream) -> Result<u32, Error> {
    upstream.post("/").json(&1).send(Reply::json).await
}

#[test]
fn a_get_is_escaped_bare_pooled_and_not_redirected() {
    let server = testkit::Upstream::start(|_| Answer::status(302).header("location", "/elsewhere"));
    let upstream = calling(&format!("{}/v1/", server.url()), 3);
    System::new().block_on(async {
        for _ in 0..2 {
            let error =
                upstream.get("/a").query("q", "x&y=z").send(Reply::success).await.unwrap_err();
            assert_eq!(error.to_string(), "shop answered 302 Found");
        }
    });
    let seen = &server.seen()[0];
    assert_eq!((server.calls(), server.connections(), &*seen.target), (2, 1, "/v1/a?q=x%26y%3Dz"));
    assert_eq!(
        (seen.header("content-length"), seen.header("accept-encoding")),
        (None, Some("identity"))
    );
}

#[test]
fn a_post_that_may_have_arrived_is_sent_once() {
    let server = testkit::Upstream::start(|_| Answer::close());
    let error = System::new().block_on(post(&calling(&server.url(), 3))).unwrap_err();
    assert_eq!((server.calls(), error.status()), (1, 502));
}

#[test]
fn a_post_that_was_never_sent_is_tried_again_and_the_error_shows_no_address() {
    let closed = ClosedPort::hold();
    let upstream = calling(&closed.url(), 3);
    let error = System::new().block_on(post(&upstream)).unwrap_err();
    assert_eq!(error.to_string(), "shop could not be reached (connection refused)");
    assert_eq!(upstream.policy().breaker().unwrap().snapshot().totals.failures, 3);
}

#[test]
fn when_a_pooled_connection_closes_as_it_is_reused_a_get_is_resent_and_a_post_is_not() {
    let server = testkit::Upstream::start(|seen| {
        if seen.reuse == 0 { Answer::text(200, "1") } else { Answer::close() }
    });
    let upstream = calling(&server.url(), 1);
    System::new().block_on(async {
        assert_eq!((get(&upstream).await.unwrap(), get(&upstream).await.unwrap()), (1, 1));
        assert_eq!(server.calls(), 3);
        while post(&upstream).await.is_ok() {
            assert_eq!(server.seen().last().unwrap().reuse, 0);
        }
        assert_eq!(server.seen().last().unwrap().reuse, 1);
    });
}

#[test]
fn an_interim_answer_never_gives_one_caller_anothers_reply() {
    let server = testkit::Upstream::start(|seen| match (seen.call, seen.reuse) {
        (0, _) => Answer::raw("HTTP/1.1 103 Early Hints\r\n\r\n"),
        (_, 0) => Answer::text(200, "2"),
        // The first caller's real answer, late.
        _ => Answer::text(200, "1"),
    });
    let upstream = calling(&server.url(), 1);
    System::new().block_on(async {
        assert!(get(&upstream).await.is_err());
        assert_eq!(get(&upstream).await.unwrap(), 2);
    });
}

#[test]
fn a_truncated_oversized_or_stalled_body_is_a_failure() {
    let answers: [(Script, &str); 3] = [
        (
            || Answer::raw("HTTP/1.1 200 OK\r\ncontent-length: 3\r\n\r\n12").then_close(),
            "closed the connection",
        ),
        (|| Answer::text(200, " ".repeat(3 << 20)), "over 2097152 bytes"),
        (
            || Answer::raw("HTTP/1.1 200 OK\r\ncontent-length: 3\r\n\r\n12"),
            "did not answer in time",
        ),
    ];
    for (answer, cause) in answers {
        let server = testkit::Upstream::start(move |_| answer());
        let policy =
            Policy::builder("shop").attempt_timeout(Duration::from_secs(2)).build().unwrap();
        let error =
            System::new().block_on(get(&Upstream::new(server.url().parse().unwrap(), policy)));
        assert!(error.as_ref().unwrap_err().to_string().contains(cause), "{error:?}");
    }
}

#[test]
fn only_the_upstreams_own_failures_open_its_breaker() {
    let answers: [(Script, State); 6] = [
        (|| Answer::status(404), State::Closed),
        (|| Answer::status(429), State::Closed),
        (|| Answer::status(503).header("x-fault", "upstream"), State::Closed),
        (|| Answer::status(500).header("x-fault", "upstream"), State::Open),
        (|| Answer::status(503), State::Open),
        (|| Answer::text(200, "<html>"), State::Open),
    ];
    for (row, (answer, state)) in answers.into_iter().enumerate() {
        let server = testkit::Upstream::start(move |_| answer());
        let upstream = calling(&server.url(), 1);
        System::new().block_on(async {
            for _ in 0..10 {
                get(&upstream).await.unwrap_err();
            }
        });
        assert_eq!(upstream.policy().breaker().unwrap().state(), state, "row {row}");
    }
}

#[test]
fn the_connections_of_a_burst_are_closed_while_light_traffic_goes_on() {
    let server =
        testkit::Upstream::start(|_| Answer::text(200, "1").after(Duration::from_millis(20)));
    let upstream = calling(&server.url(), 1);
    System::new().block_on(async {
        futures_util::future::try_join_all([(); 20].map(|()| get(&upstream))).await.unwrap();
        assert_eq!(server.open_connections(), 20);
        while server.open_connections() > 1 {
            get(&upstream).await.unwrap();
            assert!(server.calls() < 1000);
        }
    });
}
