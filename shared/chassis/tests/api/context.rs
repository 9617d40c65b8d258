use std::io::Write;
use std::net::TcpStream;
use std::sync::atomic::Ordering;

use testkit::{Answer, wait_until};

use crate::shop;

const TRACEPARENT: &str = "00-11112222333344445555666677778888-1111222233334444-01";

#[test]
fn the_id_the_trace_and_the_time_left_pass_to_the_next_hop() {
    let shop = shop(&[]);
    let request = shop.http.request("GET", "/relay/a").header("x-request-id", "r-1");
    let reply = request.header("traceparent", TRACEPARENT).header("x-time-left-ms", "5000").send();
    let seen = &shop.upstream.seen()[0];
    assert_eq!(
        (reply.header("x-request-id"), seen.header("x-request-id")),
        (Some("r-1"), Some("r-1"))
    );
    assert_eq!(seen.header("traceparent"), Some(TRACEPARENT));
    assert!((1..5000).contains(&seen.header("x-time-left-ms").unwrap().parse().unwrap()));
}

#[test]
fn a_caller_cannot_lengthen_the_deadline_or_plant_an_unusable_id() {
    let shop = shop(&[]);
    let request = shop.http.request("GET", "/relay/a").header("x-request-id", "two words");
    let reply = request.header("x-time-left-ms", "999999").send();
    let seen = &shop.upstream.seen()[0];
    assert!(seen.header("x-time-left-ms").unwrap().parse::<u32>().unwrap() < 10_000);
    assert_eq!(reply.header("x-request-id").map(str::len), Some(32));
    assert_eq!(reply.header("x-request-id"), seen.header("x-request-id"));
    assert_eq!(seen.header("traceparent"), None, "no trace is invented while tracing is off");
}

#[test]
fn short_deadlines_open_no_breaker() {
    let shop = shop(&[]);
    shop.upstream.set(|_| Answer::hang());
    for _ in 0..5 {
        let reply = shop.http.request("GET", "/relay/a").header("x-time-left-ms", "20").send();
        assert_eq!((reply.status, reply.header("x-fault")), (504, Some("caller")));
    }
    assert_eq!(shop.http.get("/health/ready").ok()["breakers"][0]["state"], "CLOSED");
}

#[test]
fn a_handler_is_dropped_when_its_time_is_up_or_its_caller_leaves() {
    let shop = shop(&[]);
    let late = shop.http.request("GET", "/stall").header("x-time-left-ms", "20").send();
    late.assert_problem(504, "time for this request ran out");
    assert_eq!(shop.dropped.load(Ordering::SeqCst), 1);

    let left = || {
        shop.http.metric("shop_http_requests_total", &[r#"endpoint="/stall""#, r#"status="499""#])
    };
    wait_until("a caller who left is counted", || {
        let mut caller = TcpStream::connect(shop.service.address()).unwrap();
        caller.write_all(b"GET /stall HTTP/1.1\r\nhost: shop\r\n\r\n").unwrap();
        left().is_some()
    });
    assert!(shop.dropped.load(Ordering::SeqCst) > 1);
}
