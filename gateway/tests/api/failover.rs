use std::io::Write;
use std::time::Duration;

use testkit::{Answer, Seen, Upstream, at_once, wait_until};

use crate::{ALL, Gateway, echo, read_head};

#[test]
fn a_replica_that_fails_in_any_way_goes_unnoticed() {
    let faults: [fn(&Seen) -> Answer; 6] = [
        |_| Answer::status(503).header("x-fault", "overload"),
        |_| Answer::status(503),
        |_| Answer::reset(),
        |_| Answer::close(),
        |_| Answer::raw("noise\r\n\r\n"),
        |_| Answer::hang(),
    ];
    at_once(faults.len(), |fault| {
        let (good, bad) = (echo(), Upstream::start(faults[fault]));
        let gateway = Gateway::before(&[&good, &bad], "timeout: 1s", ALL);
        while bad.calls() == 0 || good.calls() < 50 {
            assert_eq!(gateway.get("/a").text(), "/a");
        }
        assert!(bad.calls() < 10, "{} calls", bad.calls());
    });
}

#[test]
fn a_replica_that_fails_fast_does_not_win_the_traffic() {
    let slow = Upstream::start(|_| Answer::status(200).after(Duration::from_millis(20)));
    let failing = Upstream::start(|_| Answer::status(503));
    let gateway = Gateway::before(&[&slow, &failing], "breaker: false, attempts: 1", ALL);
    at_once(4, |_| (0..25).for_each(|_| drop(gateway.get("/"))));
    assert!(failing.calls() <= 15, "{} of 100", failing.calls());
}

#[test]
fn a_hedge_hides_a_hang_but_never_repeats_a_write() {
    let (good, hung) = (echo(), Upstream::start(|_| Answer::hang()));
    let gateway = Gateway::before(&[&good, &hung], "timeout: 1h, hedge: true", ALL);
    while hung.calls() == 0 {
        assert_eq!(gateway.get("/").status, 200);
    }
    wait_until("the loser is cancelled", || hung.open_connections() == 0);

    let slow = |_: &Seen| Answer::status(200).after(Duration::from_millis(200));
    let before = [&good, &hung].map(|server| (server.set(slow), server.calls()).1);
    assert_eq!(gateway.request("PUT", "/").body("").send().status, 200);
    assert_eq!(good.calls() + hung.calls(), before[0] + before[1] + 1);
}

#[test]
fn a_hedge_that_the_budget_refuses_leaves_the_spare_for_a_failover() {
    let late_error = |_: &Seen| Answer::status(500).after(Duration::from_secs(2));
    let (one, two) = (Upstream::start(late_error), Upstream::start(late_error));
    // It pays for one of two hedges, and has refilled by the time of the other call's failover.
    let settings = "hedge: {first_delay: 400ms}, budget: {percent: 0, min_per_second: 1}";
    let gateway = Gateway::before(&[&one, &two], settings, ALL);
    assert_eq!(at_once(2, |_| gateway.get("/").status), [500, 500]);
    assert_eq!(one.calls() + two.calls(), 4);
}

#[test]
fn a_repeated_server_is_one_replica_and_two_sites_at_one_address_have_two_names() {
    let server = echo();
    let servers = format!("['{0}', '{0}', '{0}/v2']", server.url());
    let gateway =
        Gateway::start(&format!("upstreams: {{up: {{servers: {servers}}}}}\nroutes: [{ALL}]"));
    let names = [0, 1, 2].map(|number| gateway.replica(number)["name"].take());
    assert!(names[0] != names[1] && names[1].is_string() && names[2].is_null(), "{names:?}");
}

#[test]
fn a_post_that_may_have_arrived_is_sent_once_and_one_that_was_refused_moves_on() {
    let (one, mut two) =
        (Upstream::start(|_| Answer::close()), Upstream::start(|_| Answer::close()));
    let gateway = Gateway::before(&[&one, &two], "", ALL);
    gateway.post("/", "{}").assert_problem(502, "up closed the connection");
    assert_eq!(one.calls() + two.calls(), 1);

    one.set(|seen| Answer::text(200, seen.body.clone()));
    two.stop();
    let gateway = Gateway::before(&[&one, &two], "attempts: 1", ALL);
    while gateway.replica(1)["breaker"]["totals"]["failures"] == 0 {
        assert_eq!(gateway.post("/", "{}").text(), "{}");
    }
}

#[test]
fn when_a_pooled_connection_closes_as_it_is_reused_a_get_is_resent_and_a_post_is_not() {
    let server =
        Upstream::start(|seen| if seen.reuse == 0 { Answer::status(200) } else { Answer::close() });
    let gateway = Gateway::plain(&server);
    assert_eq!(
        [gateway.get("/").status, gateway.get("/").status, gateway.post("/", "").status],
        [200, 200, 502]
    );
    assert_eq!(server.calls(), 4);
}

#[test]
fn failover_stays_within_its_budget() {
    let servers = [(); 3].map(|()| Upstream::start(|_| Answer::status(503)));
    let gateway = Gateway::before(
        &servers.each_ref(),
        "breaker: false, budget: {percent: 20, min_per_second: 0}",
        ALL,
    );
    (0..1000).for_each(|_| assert_eq!(gateway.get("/").status, 503));
    assert_eq!(servers.iter().map(Upstream::calls).sum::<usize>(), 1200);
}

#[test]
fn statuses_open_the_breaker_of_one_route_and_method_only() {
    let server = Upstream::start(|seen| match (&*seen.method, &*seen.target) {
        ("POST", "/a") => Answer::status(500),
        (_, "/missing") => Answer::status(404),
        (_, "/passed-on") => Answer::status(503).header("x-fault", "upstream"),
        _ => Answer::status(200),
    });
    let gateway = Gateway::before(
        &[&server],
        "breaker: {consecutive_failures: 5, open_for: 1h}",
        &format!("{ALL}, {{path: /a, upstream: up}}"),
    );
    (0..5).for_each(|_| assert_eq!(gateway.post("/a", "").status, 500));
    let refused = gateway.post("/a", "");
    refused.assert_problem(503, "breaker is open");
    assert!(refused.header("retry-after").unwrap().parse::<u32>().unwrap() > 3500);
    assert_eq!(
        (server.calls(), gateway.get("/a").status, gateway.post("/b", "").status),
        (5, 200, 200)
    );
    assert_eq!(gateway.replica(0)["route_breakers"][0]["route"], "POST /a");

    for path in ["/missing", "/passed-on"] {
        (0..50).for_each(|_| drop(gateway.get(path)));
    }
    assert_eq!(server.calls(), 107);
}

#[test]
fn transport_failures_open_the_whole_replica_until_it_is_back() {
    let mut server = echo();
    let gateway = Gateway::before(
        &[&server],
        "breaker: {consecutive_failures: 5, open_for: 1h}, health_check: {interval: 20ms}",
        ALL,
    );
    server.stop();
    for _ in 0..5 {
        let failed = gateway.get("/");
        failed.assert_problem(502, "up ");
        assert!(!failed.text().contains("127.0.0.1"));
    }
    gateway.post("/other", "").assert_problem(503, "breaker is open");
    wait_until("the check fails", || gateway.replica(0)["healthy"] == false);
    server.resume();
    wait_until("it serves again", || gateway.get("/").status == 200);
}

#[test]
fn callers_who_leave_or_hurry_open_no_breaker() {
    let server = Upstream::start(|_| Answer::hang());
    let gateway = Gateway::before(&[&server], "breaker: {consecutive_failures: 1}", ALL);
    for _ in 0..10 {
        let hurried = gateway.get_with("/", "x-time-left-ms", "5");
        assert_eq!((hurried.status, hurried.header("x-fault")), (504, Some("caller")));
    }
    let leaving = gateway.raw("GET /left HTTP/1.1\r\nhost: a\r\n\r\n");
    wait_until("it has arrived", || server.seen().iter().any(|seen| seen.target == "/left"));
    drop(leaving);
    wait_until("the upstream is let go", || server.open_connections() == 0);
    server.set(|_| Answer::status(200));
    assert_eq!(gateway.get("/").status, 200);
    assert_eq!(gateway.admin.metric("gateway_http_requests_total", &["status=\"499\""]), Some(1.0));
}

#[test]
fn a_replica_that_fails_its_checks_gets_no_traffic_until_it_passes() {
    let (good, draining) = (
        echo(),
        Upstream::start(|seen| Answer::status(if seen.target == "/ok" { 503 } else { 200 })),
    );
    let gateway = Gateway::before(
        &[&good, &draining],
        "health_check: {path: /ok, interval: 20ms, timeout: 30s}",
        ALL,
    );
    let served = || draining.seen().iter().any(|seen| seen.target == "/");
    wait_until("it is out", || gateway.replica(1)["healthy"] == false);
    (0..50).for_each(|_| drop(gateway.get("/")));
    assert!(!served());
    draining.set(|_| Answer::status(200));
    wait_until("it is used again", || gateway.get("/").status == 200 && served());
}

#[test]
fn a_read_on_a_replica_that_goes_silent_moves_on_before_its_timeout() {
    let (good, frozen) = (
        echo(),
        Upstream::start(
            |seen| if seen.target == "/" { Answer::hang() } else { Answer::status(200) },
        ),
    );
    let gateway = Gateway::before(
        &[&good, &frozen],
        "timeout: 1h, health_check: {interval: 20ms, timeout: 500ms}",
        ALL,
    );
    std::thread::scope(|scope| {
        let stuck = || frozen.seen().iter().any(|seen| seen.target == "/");
        scope.spawn(move || {
            wait_until("a read has been stuck", || {
                (assert_eq!(gateway.get("/").status, 200), stuck()).1
            })
        });
        wait_until("a read is stuck", stuck);
        frozen.set(|_| Answer::hang());
    });
}

#[test]
fn a_full_upstream_sheds_at_once_and_others_still_serve() {
    let (hung, healthy) = (Upstream::start(|_| Answer::hang()), echo());
    let upstreams = format!(
        "{{up: {{servers: ['{}'], max_in_flight: 3}}, other: {{servers: ['{}']}}}}",
        hung.url(),
        healthy.url()
    );
    let gateway = Gateway::start(&format!(
        "upstreams: {upstreams}\nroutes: [{ALL}, {{path: /other, upstream: other}}]"
    ));
    let _waiting = [(); 3].map(|()| gateway.raw("GET / HTTP/1.1\r\nhost: a\r\n\r\n"));
    wait_until("it is full", || hung.calls() == 3);
    let head = read_head(&mut gateway.raw("GET / HTTP/1.1\r\nhost: a\r\n\r\n"));
    assert!(
        ["HTTP/1.1 503 ", "retry-after: 1", "x-fault: overload"]
            .iter()
            .all(|part| head.contains(part)),
        "{head}"
    );
    assert_eq!((gateway.get("/other").status, hung.calls()), (200, 3));
}

#[test]
fn a_failed_write_is_told_whether_it_may_have_happened_and_to_keep_its_id() {
    let mut server =
        Upstream::start(
            |seen| if seen.target == "/hang" { Answer::hang() } else { Answer::close() },
        );
    let gateway = Gateway::before(
        &[&server],
        "timeout: 2s, breaker: {consecutive_failures: 4, open_for: 1h}",
        ALL,
    );
    let told = |path, status, outcome| {
        let advice = format!("{outcome}; to try again, send the same request with the same id");
        gateway.post(path, "{}").assert_problem(status, &advice);
    };
    told("/hang", 504, "the outcome is unknown");
    told("/", 502, "the outcome is unknown");
    assert_eq!(
        gateway.get("/").json()["detail"],
        "up closed the connection before it had answered"
    );
    server.stop();
    told("/", 502, "nothing was sent");
    gateway.get("/");
    told("/", 503, "nothing was sent");
}

#[test]
fn a_hung_replica_is_avoided_even_if_every_caller_gives_up_before_its_timeout() {
    let (good, hung) = (echo(), Upstream::start(|_| Answer::hang()));
    let gateway =
        Gateway::before(&[&good, &hung], "timeout: 1h", "{path: /*, upstream: up, deadline: 1s}");
    while hung.calls() == 0 || good.calls() < 50 {
        gateway.get("/");
    }
    assert!(hung.calls() < 10, "{} calls", hung.calls());
}

#[test]
fn a_replica_that_fails_its_checks_gets_no_failover_from_one_that_is_up() {
    let mut up =
        Upstream::start(|seen| Answer::status(if seen.target == "/ok" { 200 } else { 500 }));
    let down = Upstream::start(|seen| Answer::status(if seen.target == "/ok" { 503 } else { 200 }));
    let gateway = Gateway::before(
        &[&up, &down],
        "health_check: {path: /ok, interval: 1h, timeout: 30s, failures: 1}",
        ALL,
    );
    wait_until("it is out", || gateway.replica(1)["healthy"] == false);
    assert_eq!(gateway.get("/").status, 500);
    up.stop();
    assert_eq!(gateway.get("/").status, 200);
}

#[test]
fn a_slow_upload_does_not_hold_a_half_open_breakers_probe_but_can_decide_it() {
    let server = echo();
    let gateway = Gateway::before(
        &[&server],
        "breaker: {consecutive_failures: 1, open_for: 1ms, probes: 1}",
        ALL,
    );
    let state = || gateway.replica(0)["breaker"]["state"].take();
    let upload_while_half_open = || {
        server.set(|_| Answer::close());
        assert_eq!(gateway.get("/").status, 502);
        server.set(|_| Answer::status(200));
        wait_until("it is half-open", || state() == "HALF_OPEN");
        let upload =
            gateway.raw("POST / HTTP/1.1\r\nhost: a\r\ntransfer-encoding: chunked\r\n\r\n");
        wait_until("the upload has begun", || gateway.replica(0)["in_flight"] == 1);
        upload
    };
    let mut finished = upload_while_half_open();
    finished.get_mut().write_all(b"0\r\n\r\n").unwrap();
    assert!(read_head(&mut finished).starts_with("HTTP/1.1 200 "));
    assert_eq!(state(), "CLOSED");

    let _stalled = upload_while_half_open();
    assert_eq!(gateway.get("/").status, 200);
}
