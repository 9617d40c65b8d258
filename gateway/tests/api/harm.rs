//! With default settings, the gateway fails no request that a replica would have served.

use std::io::Write;
use std::process::Command;

use testkit::{Answer, Http, Process, Seen, Upstream, at_once, free_port, wait_until};

use crate::{ALL, Gateway, echo, file, read_head, write};

/// Serves every path but those that name a way to fail.
fn buggy(seen: &Seen) -> Answer {
    match seen.target.split('/').nth(1) {
        Some("500") => Answer::text(500, "the application's own page"),
        Some("503") => Answer::text(503, "maintenance").header("retry-after", "60"),
        Some("hang-up") => Answer::close(),
        Some("malformed") => Answer::raw("not HTTP\r\n\r\n").then_close(),
        Some("hang") => Answer::hang(),
        _ => Answer::text(200, "good"),
    }
}

#[test]
fn a_bad_url_fails_alone_and_reaches_two_replicas_at_most() {
    for count in [1, 3] {
        let servers: Vec<_> = (0..count).map(|_| Upstream::start(buggy)).collect();
        let gateway = Gateway::before(&Vec::from_iter(&servers), "", ALL);
        for (kind, status) in [("500", 500), ("503", 503), ("hang-up", 502), ("malformed", 502)] {
            for number in 0..40 {
                let path = format!("/{kind}/{number}");
                let bad = gateway.get(&path);
                assert_eq!(bad.status, status);
                assert!(status == 502 || !bad.text().starts_with('{'), "the page is passed on");
                let has_had_it =
                    |server: &&Upstream| server.seen().iter().any(|it| it.target == path);
                assert!(servers.iter().filter(has_had_it).count() <= 2);
            }
            assert_eq!([(); 10].map(|()| gateway.get("/good").status), [200; 10], "after {kind}");
            assert!((0..count).all(|number| gateway.replica(number)["avoided"].is_null()));
        }
    }
}

#[test]
fn retry_on_names_the_statuses_that_go_to_another_replica() {
    let servers = [(); 2].map(|()| Upstream::start(buggy));
    let gateway = Gateway::before(&servers.each_ref(), "retry_on: [503]", ALL);
    let calls = || servers.iter().map(Upstream::calls).sum::<usize>();
    assert_eq!((gateway.get("/500").status, calls()), (500, 1));
    assert_eq!((gateway.get("/503").status, calls()), (503, 3));
}

#[test]
fn long_polls_cost_quick_requests_nothing() {
    let server = Upstream::start(buggy);
    let gateway = Gateway::plain(&server);
    let _polls: Vec<_> =
        (0..200).map(|_| gateway.raw("GET /hang HTTP/1.1\r\nhost: a\r\n\r\n")).collect();
    wait_until("every poll has arrived", || server.calls() == 200);
    assert_eq!(at_once(50, |_| gateway.get("/good").status), [200; 50]);
}

#[test]
fn a_route_that_hangs_leaves_the_others_room() {
    let server = Upstream::start(buggy);
    let routes = "{path: /hang/*, upstream: up}, {path: /good, upstream: up}";
    let gateway = Gateway::before(&[&server], "max_in_flight: 48", routes);
    let hang = |number| gateway.raw(&format!("GET /hang/{number} HTTP/1.1\r\nhost: a\r\n\r\n"));
    let _hanging: Vec<_> = (0..100).map(hang).collect();
    wait_until("each has a place or is refused", || {
        let refused = gateway.admin.metric("gateway_http_requests_total", &["503"]);
        server.calls() + refused.unwrap_or_default() as usize == 100
    });
    assert_eq!(gateway.get("/good").status, 200);
}

#[test]
fn the_first_request_after_an_outage_is_served() {
    for settings in ["", "health_check: {interval: 1h, failures: 1}"] {
        let mut server = echo();
        server.stop();
        let gateway = Gateway::before(&[&server], settings, ALL);
        assert_eq!([(); 30].map(|()| gateway.get("/").status), [502; 30]);
        server.resume();
        assert_eq!(gateway.get("/").status, 200, "{settings}");
    }
}

#[test]
fn running_out_of_descriptors_counts_against_no_replica() {
    let servers = [(); 2].map(|()| Upstream::start(buggy));
    let (port, admin) = (free_port(), free_port());
    let listeners = format!("listen: 127.0.0.1:{port}\nadmin: 127.0.0.1:{admin}\nworkers: 1\n");
    let (_folder, path) = write(&(listeners + &file(&servers.each_ref(), "", ALL)), &[]);
    let mut shell = Command::new("sh");
    shell.args([
        "-c",
        "ulimit -n 80 && exec \"$0\" --config \"$1\"",
        env!("CARGO_BIN_EXE_gateway"),
    ]);
    let mut process = Process::spawn(shell.arg(path));
    process.wait_for_port(admin);
    let mut clients: Vec<_> =
        (0..45).map(|_| std::net::TcpStream::connect(("127.0.0.1", port)).unwrap()).collect();
    for client in &mut clients {
        client.write_all(b"GET /hang HTTP/1.1\r\nhost: a\r\n\r\n").unwrap();
    }
    process.wait_until("descriptors run out", |it| it.output().contains("run out of connections"));
    drop(clients);
    wait_until("there is room again", || Http::port(port).get("/good").status == 200);
    let state = Http::port(admin).get("/state").ok();
    assert_eq!(state["changes"], serde_json::json!([]));
}

#[test]
fn the_host_is_chosen_before_the_path() {
    let routes =
        "{path: /*, host: admin.test, respond: {status: 401}}, {path: /echo/*, respond: {}},
        {path: /only, host: '*.test', respond: {status: 202}}";
    let gateway = Gateway::start(&format!("routes: [{routes}]"));
    for (host, path, status) in [
        ("admin.test", "/echo/x", 401),
        ("admin.test", "/only", 401),
        ("shop.test", "/only", 202),
        ("shop.test", "/echo/x", 200),
    ] {
        let mut socket = gateway.raw(&format!("GET {path} HTTP/1.1\r\nhost: {host}\r\n\r\n"));
        assert!(read_head(&mut socket).starts_with(&format!("HTTP/1.1 {status}")), "{host}{path}");
    }
}

#[test]
fn an_upstream_that_is_known_to_queue_starts_with_a_lower_limit() {
    for (settings, limit) in [("", 4096), ("adaptive: true", 1024)] {
        let state = Gateway::before(&[&echo()], settings, ALL).admin.get("/state").ok();
        assert_eq!(state["upstreams"][0]["concurrency_limit"], limit);
    }
}
