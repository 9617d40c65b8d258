use std::io::Write;
use std::net::TcpStream;

use testkit::{exchange, wait_for, wait_until};

use crate::shop;

fn head(fields: &str) -> String {
    format!("POST /size HTTP/1.1\r\nhost: shop\r\nconnection: close\r\n{fields}\r\n\r\n")
}

#[test]
fn a_json_refusal_names_its_cause() {
    let shop = shop(&[]);
    assert_eq!(shop.http.post("/order", "\u{feff}{\"count\":3}").ok(), 3);
    shop.http.post("/order", r#"{"count":300}"#).assert_problem(400, "count: invalid value");
    shop.http.post("/order", r#"{"count":3} x"#).assert_problem(400, "trailing");
    shop.http.post("/order", "[3]").assert_problem(400, "JSON object");
    shop.http.request("POST", "/order").body("{}").send().assert_problem(415, "application/json");
}

#[test]
fn a_body_past_the_limit_is_refused_whether_or_not_it_declares_its_size() {
    let shop = shop(&[]);
    let chunked = head("transfer-encoding: chunked") + "400001\r\n" + &"x".repeat(0x40_0001);
    for request in [head("content-length: 4194305"), chunked] {
        assert!(exchange(shop.service.address(), request).starts_with("HTTP/1.1 413"));
    }
    assert_eq!(shop.http.post("/size", "x".repeat(4 << 20)).ok(), 4 << 20);
}

#[test]
fn a_caller_who_stalls_is_told_so_and_the_service_is_not_blamed() {
    let shop = shop(&[]);
    let answer =
        exchange(shop.service.address(), head("content-length: 10\r\nx-time-left-ms: 1000") + "x");
    assert!(answer.starts_with("HTTP/1.1 408"), "{answer}");
}

#[test]
fn large_bodies_share_a_budget_that_small_ones_do_not_need() {
    let shop = shop(&[("BODY_BUDGET_MB", "1")]);
    let large = || shop.http.request("POST", "/size").body(vec![0; 70_000]).try_send().ok();
    let (holder, refusal) = wait_for("a stalled upload holds the budget", || {
        let mut holder = TcpStream::connect(shop.service.address()).unwrap();
        holder
            .write_all((head("content-length: 1040000") + &"x".repeat(1_039_999)).as_bytes())
            .ok()?;
        let refusal = (0..20).find_map(|_| large().filter(|reply| reply.status != 200))?;
        Some((holder, refusal))
    });
    refusal.assert_problem(503, "large bodies");
    assert_eq!(refusal.header("x-fault"), Some("overload"));
    assert_eq!(shop.http.post("/size", "small").ok(), 5);
    drop(holder);
    wait_until("the budget is back", || large().is_some_and(|reply| reply.status == 200));
}

#[test]
fn stalled_small_bodies_are_bounded_too_and_leave_ordinary_requests_alone() {
    let shop = shop(&[("BODY_BUDGET_MB", "1")]);
    let mut stalled = Vec::new();
    let refusal = wait_for("stalled posts hold the budget", || {
        let mut holder = TcpStream::connect(shop.service.address()).unwrap();
        let _ = holder.write_all((head("content-length: 65001") + &"x".repeat(65_000)).as_bytes());
        stalled.push(holder);
        let reply = shop.http.request("POST", "/size").body(vec![0; 60_000]).try_send().ok();
        reply.filter(|reply| reply.status != 200)
    });
    refusal.assert_problem(503, "request bodies");
    assert_eq!(shop.http.post("/size", "small").ok(), 5);
}

#[test]
fn an_endless_body_that_nobody_reads_does_not_keep_its_connection() {
    let shop = shop(&[]);
    let request =
        "POST /nowhere HTTP/1.1\r\nhost: shop\r\ntransfer-encoding: chunked\r\n\r\n1\r\nx\r\n";
    assert!(exchange(shop.service.address(), request).contains("connection: close"));
}

#[test]
fn large_requests_take_turns_at_the_read_buffers_and_small_ones_need_none() {
    // That leaves room for eight large read buffers.
    let shop = shop(&[("MEMORY_LIMIT_MB", "16")]);
    let stalled: Vec<_> = (0..20)
        .map(|_| {
            let mut holder = TcpStream::connect(shop.service.address()).unwrap();
            holder
                .write_all((head("content-length: 20001") + &"x".repeat(20_000)).as_bytes())
                .unwrap();
            holder
        })
        .collect();
    let hurried = head("content-length: 50000\r\nx-time-left-ms: 200") + &"x".repeat(50_000);
    wait_until("a large request has to wait", || {
        exchange(shop.service.address(), &*hurried).starts_with("HTTP/1.1 408")
    });
    assert_eq!(shop.http.post("/size", "small").ok(), 5);
    drop(stalled);
    let sizes = testkit::at_once(30, |_| shop.http.post("/size", "x".repeat(50_000)).ok());
    assert_eq!(sizes, [50_000; 30]);
}
