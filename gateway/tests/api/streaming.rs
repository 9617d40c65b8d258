use std::io::{self, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use testkit::{Answer, ClosedPort, Upstream, wait_until};

use crate::{ALL, Gateway, echo, read_head, read_until};

const CHUNKED_POST: &str = "POST / HTTP/1.1\r\nhost: a\r\ntransfer-encoding: chunked\r\n\r\n";

/// A gateway, and its upstream's end of the connection that `request` leads to.
fn by_hand(request: &str) -> (Gateway, BufReader<TcpStream>, BufReader<TcpStream>) {
    by_hand_on(ALL, request)
}

fn by_hand_on(route: &str, request: &str) -> (Gateway, BufReader<TcpStream>, BufReader<TcpStream>) {
    let listener = TcpListener::bind("127.0.0.1:0").expect("a port");
    let address = listener.local_addr().expect("its address");
    let gateway = Gateway::start(&format!(
        "upstreams: {{up: {{servers: ['http://{address}']}}}}\nroutes: [{route}]"
    ));
    let caller = gateway.raw(request);
    let mut upstream = BufReader::new(listener.accept().expect("a call").0);
    read_head(&mut upstream);
    (gateway, caller, upstream)
}

#[test]
fn both_bodies_flow_piece_by_piece_at_the_same_time() {
    let (_gateway, mut caller, mut upstream) = by_hand(CHUNKED_POST);
    upstream.get_mut().write_all(b"HTTP/1.1 200 X\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n").unwrap();
    assert!(read_head(&mut caller).contains("text/event-stream"));
    for turn in 0..3 {
        caller.get_mut().write_all(format!("6\r\nping{turn}\n\r\n").as_bytes()).unwrap();
        read_until(&mut upstream, &format!("ping{turn}\n"));
        upstream.get_mut().write_all(format!("6\r\npong{turn}\n\r\n").as_bytes()).unwrap();
        read_until(&mut caller, &format!("pong{turn}\n"));
    }
    drop(caller);
    // The upstream is let go, and never sees the body end as if it were whole.
    assert!(!io::read_to_string(upstream).unwrap_or_default().contains("0\r\n\r\n"));
}

/// Writes until `socket` takes no more, then has the other side read it all. Gives the bytes that
/// were on the way.
fn held_between(socket: &mut TcpStream, other: &mut impl Read) -> u64 {
    socket.set_write_timeout(Some(Duration::from_millis(300))).expect("a timeout");
    let written =
        std::iter::from_fn(|| socket.write(&[7; 1 << 16]).ok()).take(4096).sum::<usize>() as u64;
    assert_eq!(io::copy(&mut other.take(written), &mut io::sink()).expect("the rest"), written);
    written
}

#[test]
fn a_side_that_does_not_read_holds_the_other_back() {
    let (_gateway, mut caller, mut upstream) =
        by_hand("PUT / HTTP/1.1\r\nhost: a\r\ncontent-length: 1000000000\r\n\r\n");
    assert!(held_between(caller.get_mut(), &mut upstream) < 100 << 20);
    let (_gateway, mut caller, mut upstream) = by_hand("GET / HTTP/1.1\r\nhost: a\r\n\r\n");
    upstream.get_mut().write_all(b"HTTP/1.1 200 X\r\ncontent-length: 1000000000\r\n\r\n").unwrap();
    read_head(&mut caller);
    assert!(held_between(upstream.get_mut(), &mut caller) < 100 << 20);
}

#[test]
fn a_caller_that_stops_reading_is_dropped_at_the_routes_idle_timeout() {
    let route = "{path: /*, upstream: up, idle_timeout: 200ms}";
    let (_gateway, _caller, mut upstream) = by_hand_on(route, "GET / HTTP/1.1\r\nhost: a\r\n\r\n");
    let upstream = upstream.get_mut();
    upstream.set_write_timeout(Some(Duration::from_secs(30))).unwrap();
    upstream.write_all(b"HTTP/1.1 200 X\r\ncontent-length: 1000000000\r\n\r\n").unwrap();
    let ended = io::copy(&mut io::repeat(7).take(1_000_000_000), upstream).unwrap_err().kind();
    assert!(matches!(ended, io::ErrorKind::ConnectionReset | io::ErrorKind::BrokenPipe), "{ended}");
}

#[test]
fn an_upload_goes_on_while_its_caller_is_not_yet_reading_the_answer() {
    const LENGTH: u64 = 30_000_000;
    let send = |to: &mut &TcpStream| io::copy(&mut io::repeat(7).take(LENGTH), to).unwrap();
    let receive = |from: &mut dyn Read| io::copy(&mut from.take(LENGTH), &mut io::sink()).unwrap();
    let sized = format!("content-length: {LENGTH}\r\n\r\n");
    let (_gateway, mut caller, upstream) =
        by_hand(&format!("PUT / HTTP/1.1\r\nhost: a\r\n{sized}"));
    let upstream = upstream.into_inner();
    write!(&upstream, "HTTP/1.1 200 X\r\n{sized}").unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| send(&mut &upstream));
        scope.spawn(|| assert_eq!(receive(&mut &upstream), LENGTH));
        send(&mut caller.get_ref());
        read_head(&mut caller);
        assert_eq!(receive(&mut caller), LENGTH);
    });
}

#[test]
fn a_large_body_arrives_intact_past_a_refusing_replica() {
    let (server, closed) =
        (Upstream::start(|seen| Answer::text(200, seen.body.clone())), ClosedPort::hold());
    let gateway = Gateway::start(&format!(
        "upstreams: {{up: {{servers: {:?}}}}}\nroutes: [{ALL}]",
        [closed.url(), server.url()]
    ));
    let body: Vec<u8> = (0..3_000_000u32).map(|index| (index % 251) as u8).collect();
    for _ in 0..6 {
        assert!(gateway.request("POST", "/").body(body.clone()).send().body == body);
    }
}

#[test]
fn an_answer_that_comes_before_the_body_has_been_read_reaches_the_caller() {
    let (_gateway, mut caller, mut upstream) = by_hand(CHUNKED_POST);
    upstream.get_mut().write_all(b"HTTP/1.1 413 X\r\ncontent-length: 0\r\n\r\n").unwrap();
    let head = read_head(&mut caller);
    assert!(head.starts_with("HTTP/1.1 413 ") && head.contains("connection: close"), "{head}");
}

#[test]
fn bodies_past_the_limit_or_stalled_are_refused_and_open_no_breaker() {
    let server = echo();
    let gateway = Gateway::before(
        &[&server],
        "breaker: {consecutive_failures: 1}",
        "{path: /*, upstream: up, max_body: 1KiB, idle_timeout: 100ms}",
    );
    gateway.request("POST", "/").body(vec![0; 1025]).send().assert_problem(413, "1024 bytes");
    for (request, status) in [
        (format!("{CHUNKED_POST}401\r\n{}\r\n", "x".repeat(1025)), 413),
        (format!("{CHUNKED_POST}1\r\nx\r\n"), 408),
        ("POST / HTTP/1.1\r\nhost: a\r\ncontent-length: 9\r\n\r\nshort".into(), 408),
    ] {
        let head = read_head(&mut gateway.raw(&request));
        assert!(head.starts_with(&format!("HTTP/1.1 {status} ")), "{head}");
    }
    assert_eq!(gateway.request("POST", "/").body(vec![0; 1024]).send().status, 200);
    assert_eq!(server.calls(), 1);
}

#[test]
fn a_stalled_body_is_refused_when_its_callers_time_runs_out() {
    let server = echo();
    let gateway = Gateway::before(&[&server], "", "{path: /*, upstream: up, idle_timeout: 1h}");
    let request =
        "POST / HTTP/1.1\r\nhost: a\r\nx-time-left-ms: 50\r\ncontent-length: 9\r\n\r\nshort";
    assert!(read_head(&mut gateway.raw(request)).starts_with("HTTP/1.1 408 "));
}

#[test]
fn the_timeout_starts_once_the_body_has_been_sent() {
    let (release, released) = mpsc::channel::<()>();
    let released = Mutex::new(released);
    let server = Upstream::start(move |seen| {
        let _ = (seen.target == "/hang").then(|| released.lock().unwrap().recv());
        Answer::status(200)
    });
    let gateway = Gateway::before(&[&server], "timeout: 700ms", ALL);
    let mut slow = gateway.raw(CHUNKED_POST);
    wait_until("the slow upload has begun", || server.connections() == 1);
    // This one's timeout shows that more than the timeout has passed for the other.
    let mut hung = gateway.raw(&format!("{}0\r\n\r\n", CHUNKED_POST.replacen('/', "/hang", 1)));
    assert!(read_head(&mut hung).starts_with("HTTP/1.1 504 "));
    slow.get_mut().write_all(b"0\r\n\r\n").unwrap();
    assert!(read_head(&mut slow).starts_with("HTTP/1.1 200 "));
    drop(release);
}

#[test]
fn an_upstream_that_hangs_up_on_a_slow_upload_is_not_blamed() {
    let (gateway, mut caller, upstream) = by_hand(CHUNKED_POST);
    drop(upstream);
    assert!(read_head(&mut caller).starts_with("HTTP/1.1 502 "));
    assert_eq!(gateway.replica(0)["breaker"]["totals"]["failures"], 0);
}
