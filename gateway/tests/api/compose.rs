use std::sync::Barrier;

use serde_json::json;
use testkit::{Answer, Upstream};

use crate::Gateway;

fn composing(server: &Upstream, parts: &str) -> Gateway {
    Gateway::before(&[server], "", &format!("{{path: '/view/{{id}}', compose: {{{parts}}}}}"))
}

#[test]
fn parts_run_at_once_and_are_embedded_as_written() {
    let both = Barrier::new(2);
    let server = Upstream::start(move |seen| {
        both.wait();
        Answer::json(
            200,
            if seen.target == "/z" { " {\"amount\": 90071992547409.930} \n" } else { "\"text\"" },
        )
    });
    let gateway =
        composing(&server, "z: {upstream: up, path: /z}, a: {upstream: up, path: '/a/{id}'}");
    let request = gateway.request("GET", "/view/7").header("authorization", "Bearer t");
    let reply = request.header("accept-encoding", "gzip").header("if-none-match", "\"x\"").send();
    assert_eq!(
        (reply.text(), reply.header("x-missing-parts")),
        (r#"{"z":{"amount": 90071992547409.930},"a":"text"}"#.into(), None)
    );
    for seen in server.seen() {
        assert_eq!(
            ["authorization", "accept-encoding", "if-none-match"].map(|name| seen.header(name)),
            [Some("Bearer t"), None, None]
        );
    }
    gateway.post("/view/7", "").assert_problem(405, "method");
}

#[test]
fn an_optional_part_that_fails_is_null_and_named() {
    let server = Upstream::start(|seen| match &*seen.target {
        "/ok" => Answer::json(200, 1),
        "/html" => Answer::text(200, "1,\"injected\":2"),
        "/hang" => Answer::hang(),
        _ => Answer::status(500),
    });
    let parts = "ok: {upstream: up, path: /ok}, html: {upstream: up, path: /html, optional: true}, down: {upstream: up, path: /down, optional: true},
        late: {upstream: up, path: /hang, optional: true, timeout: 50ms}, after: {upstream: up, path: '/ok?{down.id}', optional: true}";
    let reply = composing(&server, parts).get("/view/7");
    assert_eq!(
        reply.ok(),
        json!({"ok": 1, "html": null, "down": null, "late": null, "after": null})
    );
    assert_eq!(reply.header("x-missing-parts"), Some("html, down, late, after"));
}

#[test]
fn a_required_part_that_fails_ends_the_request_at_once() {
    let server = Upstream::start(|seen| {
        seen.target[1..].parse().map_or(Answer::hang(), |status| Answer::json(status, "\"why\""))
    });
    let gateway = composing(
        &server,
        "slow: {upstream: up, path: /hang}, main: {upstream: up, path: '/{id}'}",
    );
    let missing = gateway.get("/view/404");
    assert_eq!((missing.status, missing.json()), (404, json!("why")));
    gateway.get("/view/500").assert_problem(502, "the part main answered 500");
    gateway.get("/view/503").assert_problem(503, "the part main");
    gateway.get_with("/view/200", "x-time-left-ms", "100").assert_problem(504, "ran out");
}

#[test]
fn a_part_can_use_another_parts_field_and_values_stay_in_their_place() {
    let server = Upstream::start(|seen| match &*seen.target {
        "/orders/dots" => Answer::json(200, json!({"user": {"id": "a/../b"}, "items": [1]})),
        "/orders/none" => Answer::json(200, json!({})),
        target if target.starts_with("/orders/") => Answer::json(
            200,
            r#"{"user": {"id": "a/b?c#d é"}, "items": [12345678901234567890123]}"#,
        ),
        target => Answer::json(200, json!(target)),
    });
    let gateway = composing(
        &server,
        "user: {upstream: up, path: '/users/{order.user.id}?item={order.items.0}'}, order: {upstream: up, path: '/orders/{id}'}",
    );
    assert_eq!(
        gateway.get("/view/x%3Fy%2Fz").ok()["user"],
        "/users/a%2Fb%3Fc%23d%20%C3%A9?item=12345678901234567890123"
    );
    assert_eq!(server.seen()[0].target, "/orders/x%3Fy%2Fz");
    for id in ["dots", "none"] {
        gateway.get(&format!("/view/{id}")).assert_problem(502, "needs order.user.id");
    }
    gateway.get("/view/%2e%2e").assert_problem(400, "dot segment");
    assert_eq!(server.calls(), 4);
}

#[test]
fn parts_can_be_gzipped_shaped_merged_and_cached_and_keep_their_numbers() {
    let server = Upstream::start(|seen| {
        let body = match seen.target.starts_with("/user") {
            true => r#"{"id": 12345678901234567890.10, "address": {"city": "Oslo", "pin": 1}, "hash": "x"}"#.into(),
            false => format!("{:?}", seen.target),
        };
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        std::io::Write::write_all(&mut gzip, body.as_bytes()).unwrap();
        Answer::text(200, gzip.finish().unwrap())
            .header("content-encoding", "gzip")
            .header("cache-control", "max-age=60")
    });
    let route = "{path: /home, cache: true, compose: {
        user: {upstream: up, path: /user, pick: [id, address.city], rename: {id: number}, merge: true},
        all: {upstream: up, path: /all, pass_query: true},
        one: {upstream: up, path: '/one?n={query.page}'}}}";
    let gateway = Gateway::before(&[&server], "", route);
    let expected = r#"{"number":12345678901234567890.10,"address":{"city":"Oslo"},"all":"/all?page=2%263&x","one":"/one?n=2%263"}"#;
    assert_eq!([(); 2].map(|()| gateway.get("/home?page=2%263&x").text()), [expected; 2]);
    assert_eq!(server.calls(), 3);
}
