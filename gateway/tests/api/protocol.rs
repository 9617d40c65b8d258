use std::io::{Read, Write};

use testkit::{Answer, Upstream, at_once, exchange, wait_until};

use crate::{ALL, Gateway, echo, file, read_head};

#[test]
fn hop_by_hop_fields_stop_and_repeated_fields_survive_both_ways() {
    let server = Upstream::start(|_| {
        let answer = Answer::text(200, "ok")
            .header("connection", "keep-alive, X-Inner")
            .header("x-inner", "1");
        answer
            .header("keep-alive", "timeout=5")
            .header("set-cookie", "a=1")
            .header("set-cookie", "b=2")
            .header("via", "1.1 inner")
    });
    let gateway = Gateway::plain(&server);
    let request = "GET /a?b=%20 HTTP/1.1\r\nhost: shop.test\r\nconnection: close, X-Outer, x-forwarded-for\r\nx-outer: 1\r\nte: trailers\r\n\
        proxy-authorization: x\r\nx-many: 1\r\nx-many: 2\r\nvia: 1.1 outer\r\nx-request-id: r1\r\n\r\n";
    let answer = exchange(gateway.address(), request);
    for line in [
        "set-cookie: a=1\r\nset-cookie: b=2\r\n",
        "via: 1.1 inner\r\nvia: 1.1 breakwater\r\n",
        "x-request-id: r1\r\n",
    ] {
        assert!(answer.contains(line), "{answer}");
    }
    assert!(!answer.contains("x-inner") && !answer.contains("timeout=5"), "{answer}");

    let seen = &server.seen()[0];
    let all = |name: &str| {
        seen.headers
            .iter()
            .filter(|(key, _)| key == name)
            .map(|(_, value)| &**value)
            .collect::<Vec<_>>()
    };
    assert_eq!(
        (&*seen.target, all("x-many"), all("via")),
        ("/a?b=%20", vec!["1", "2"], vec!["1.1 outer", "1.1 breakwater"])
    );
    assert_eq!(
        (all("host"), all("x-forwarded-host")),
        (vec![&*server.address().to_string()], vec!["shop.test"])
    );
    assert_eq!(
        (all("x-request-id"), all("x-forwarded-for"), all("traceparent").len()),
        (vec!["r1"], vec!["127.0.0.1"], 0)
    );
    for name in ["x-outer", "proxy-authorization", "content-length"] {
        assert_eq!(seen.header(name), None);
    }
}

#[test]
fn forwarding_fields_are_believed_only_from_a_listed_proxy() {
    for (proxies, expected) in [
        ("[]", [Some("127.0.0.1"), Some("http"), None]),
        ("[127.0.0.0/8]", [Some("203.0.113.9, 127.0.0.1"), Some("https"), Some("for=x")]),
    ] {
        let server = echo();
        let gateway =
            Gateway::start(&format!("trusted_proxies: {proxies}\n{}", file(&[&server], "", ALL)));
        let request = gateway
            .request("GET", "/")
            .header("x-forwarded-for", "203.0.113.9")
            .header("x-forwarded-proto", "https");
        request
            .header("forwarded", "for=x")
            .header("x_forwarded_for", "x")
            .header("x-authenticated-as", "root")
            .send();
        let seen = &server.seen()[0];
        assert_eq!(
            ["x-forwarded-for", "x-forwarded-proto", "forwarded"].map(|name| seen.header(name)),
            expected
        );
        assert_eq!(
            (seen.header("x_forwarded_for"), seen.header("x-authenticated-as")),
            (None, None)
        );
    }
}

#[test]
fn head_204_304_and_200_are_each_framed_right_on_one_connection() {
    let server = Upstream::start(|seen| match &*seen.target {
        "/204" => Answer::raw("HTTP/1.1 204 X\r\n\r\n"),
        "/304" => Answer::raw("HTTP/1.1 304 X\r\ncontent-length: 5\r\n\r\n"),
        "/chunked" => Answer::raw("HTTP/1.1 200 X\r\ntransfer-encoding: chunked\r\n\r\n"),
        _ => Answer::text(200, "hello"),
    });
    let gateway = Gateway::plain(&server);
    let mut socket = gateway.raw("");
    for (request, status, length) in [
        ("HEAD /", 200, true),
        ("GET /204", 204, false),
        ("GET /304", 304, false),
        ("HEAD /chunked", 200, false),
        ("GET /", 200, true),
    ] {
        write!(socket.get_mut(), "{request} HTTP/1.1\r\nhost: a\r\n\r\n").unwrap();
        let head = read_head(&mut socket);
        assert!(head.starts_with(&format!("HTTP/1.1 {status} ")), "{head}");
        assert_eq!(
            (head.contains("content-length: 5\r\n"), head.contains("content-length")),
            (length, length),
            "{head}"
        );
    }
    let mut body = [0; 5];
    socket.read_exact(&mut body).unwrap();
    assert_eq!((&body, server.connections()), (b"hello", 1));
}

#[test]
fn pipelined_requests_are_each_framed_for_their_own_method_and_version() {
    let server = echo();
    let gateway = Gateway::plain(&server);
    let requests = "GET /a HTTP/1.1\r\nhost: a\r\n\r\nHEAD /bb HTTP/1.1\r\nhost: a\r\n\r\n\
        PUT /ccc HTTP/1.1\r\nhost: a\r\ncontent-length: 2\r\n\r\nhi\
        HEAD /d HTTP/1.1\r\nhost: a\r\n\r\nGET /ee HTTP/1.0\r\n\r\n";
    let answers = exchange(gateway.address(), requests);
    let answers: Vec<_> = answers.split("HTTP/").skip(1).collect();
    let framed =
        answers.iter().map(|answer| (&answer[..7], answer.split_once("\r\n\r\n").unwrap().1));
    let ok = "1.1 200";
    assert_eq!(
        framed.collect::<Vec<_>>(),
        [(ok, "/a"), (ok, ""), (ok, "/ccc"), (ok, ""), ("1.0 200", "/ee")]
    );
}

#[test]
fn a_request_that_cannot_be_read_is_refused_and_counted_and_ends_the_connection() {
    let server = echo();
    let gateway = Gateway::plain(&server);
    let lengths = "POST / HTTP/1.1\r\nhost: a\r\ncontent-length: 1\r\ncontent-length: 2\r\n\r\n";
    let long = format!("GET / HTTP/1.1\r\nx: {}", "y".repeat(500_000));
    for (request, status) in [(lengths, 400), (&long, 431)] {
        let answers = exchange(
            gateway.address(),
            format!("HEAD /none/.. HTTP/1.1\r\nhost: a\r\n\r\n{request}"),
        );
        let (_, refusal) = answers.split_once("\r\n\r\n").unwrap();
        assert!(refusal.starts_with(&format!("HTTP/1.1 {status} ")), "{refusal}");
    }
    assert_eq!(server.calls(), 0);
    wait_until("both are counted", || {
        gateway.admin.metric("gateway_unreadable_requests_total", &[]) == Some(2.0)
    });
}

#[test]
fn a_request_with_both_a_length_and_chunks_hides_no_second_request() {
    let server = echo();
    let gateway = Gateway::plain(&server);
    let head =
        "POST /a HTTP/1.1\r\nhost: a\r\ncontent-length: 40\r\ntransfer-encoding: chunked\r\n";
    let request = format!("{head}\r\n0\r\n\r\nGET /hidden HTTP/1.1\r\nhost: a\r\n\r\n");
    let responses = exchange(gateway.address(), request);
    assert_eq!(responses.matches("HTTP/1.1 ").count(), 1, "{responses}");
    let seen = server.seen();
    assert_eq!((seen.len(), seen[0].body.len()), (1, 0));
    assert_ne!(seen[0].header("content-length"), Some("40"));
}

#[test]
fn a_refused_body_is_never_invited_and_never_read_as_a_request() {
    let server = echo();
    let gateway = Gateway::before(&[&server], "", "{path: /a, upstream: up}");
    let inner = "GET /a HTTP/1.1\r\nhost: a\r\n\r\n";
    let head = format!("POST /b HTTP/1.1\r\nhost: a\r\ncontent-length: {}\r\n", inner.len());
    let uninvited = exchange(gateway.address(), format!("{head}expect: 100-continue\r\n\r\n"));
    assert!(uninvited.starts_with("HTTP/1.1 404 ") && uninvited.contains("connection: close"));
    let answers =
        exchange(gateway.address(), format!("{head}\r\n{inner}GET /a?next HTTP/1.0\r\n\r\n"));
    assert!(answers.starts_with("HTTP/1.1 404 ") && answers.ends_with("/a?next"), "{answers}");
    assert_eq!(server.calls(), 1);
}

#[test]
fn nothing_after_a_broken_chunk_is_read_as_a_request() {
    let server = echo();
    let gateway = Gateway::plain(&server);
    let request = "POST / HTTP/1.1\r\nhost: a\r\ntransfer-encoding: chunked\r\n\r\n\
        Z0\r\n\r\nGET /after HTTP/1.0\r\n\r\n";
    let answer = exchange(gateway.address(), request);
    assert!(answer.starts_with("HTTP/1.1 400 ") && !answer.contains("/after"), "{answer}");
}

#[test]
fn the_body_of_a_205_is_not_taken_for_the_next_answer() {
    let server = Upstream::start(|seen| match &*seen.target {
        "/205" => Answer::raw("HTTP/1.1 205 X\r\ncontent-length: 5\r\n\r\nstray"),
        _ => Answer::text(200, "next"),
    });
    let gateway = Gateway::plain(&server);
    let requests = "GET /205 HTTP/1.1\r\nhost: a\r\n\r\n\r\nGET / HTTP/1.0\r\n\r\n";
    let answers = exchange(gateway.address(), requests);
    assert!(answers.contains("content-length: 0\r\n"), "{answers}");
    assert!(answers.contains("\r\n\r\nHTTP/1.0 200 ") && answers.ends_with("next"), "{answers}");
}

#[test]
fn interim_answers_and_stray_bytes_never_give_a_caller_anothers_answer() {
    let server = Upstream::start(|seen| {
        let answer = format!(
            "HTTP/1.1 200 X\r\ncontent-length: {}\r\n\r\n{}",
            seen.target.len(),
            seen.target
        );
        let stray = if seen.call % 3 == 0 {
            "HTTP/1.1 200 X\r\ncontent-length: 5\r\n\r\nstray"
        } else {
            ""
        };
        Answer::script(move |socket| {
            socket.write_all(b"HTTP/1.1 100 X\r\n\r\nHTTP/1.1 103 X\r\nlink: </a>\r\n\r\n")?;
            socket.write_all((answer + stray).as_bytes())
        })
    });
    let gateway = Gateway::plain(&server);
    at_once(4, |thread| {
        for path in (0..25).map(|turn| format!("/{thread}/{turn}")) {
            assert_eq!(gateway.get(&path).text(), path);
        }
    });
}

#[test]
fn expect_is_answered_here_and_not_passed_on() {
    let server = Upstream::start(|seen| Answer::text(200, seen.body.clone()));
    let gateway = Gateway::plain(&server);
    let mut socket = gateway
        .raw("POST / HTTP/1.1\r\nhost: a\r\nexpect: 100-continue\r\ncontent-length: 2\r\n\r\n");
    assert!(read_head(&mut socket).starts_with("HTTP/1.1 100 "));
    socket.get_mut().write_all(b"hi").unwrap();
    assert!(read_head(&mut socket).starts_with("HTTP/1.1 200 "));
    assert_eq!((server.seen()[0].text(), server.seen()[0].header("expect")), ("hi".into(), None));
}

#[test]
fn a_truncated_body_never_looks_complete() {
    let server = Upstream::start(|seen| match &*seen.target {
        "/sized" => Answer::raw("HTTP/1.1 200 X\r\ncontent-length: 9\r\n\r\nshort").then_close(),
        "/chunked" => {
            Answer::raw("HTTP/1.1 200 X\r\ntransfer-encoding: chunked\r\n\r\n5\r\nshort\r\n")
                .then_close()
        }
        "/stalled" => {
            Answer::raw("HTTP/1.1 200 X\r\ntransfer-encoding: chunked\r\n\r\n5\r\nshort\r\n")
        }
        _ => Answer::raw("HTTP/1.0 200 X\r\n\r\nuntil the end").then_close(),
    });
    let gateway = Gateway::before(
        &[&server],
        "",
        &format!("{ALL}, {{path: /stalled, upstream: up, idle_timeout: 50ms}}"),
    );
    for path in ["/sized", "/chunked", "/stalled"] {
        assert!(gateway.request("GET", path).try_send().is_err(), "{path}");
    }
    assert_eq!(gateway.get("/whole").text(), "until the end");
    assert!(
        exchange(gateway.address(), "GET /whole HTTP/1.0\r\n\r\n")
            .ends_with("\r\n\r\nuntil the end")
    );
}

#[test]
fn an_upstream_may_decline_an_upgrade() {
    let server = echo();
    let gateway = Gateway::plain(&server);
    let answer = exchange(
        gateway.address(),
        "GET /ws HTTP/1.1\r\nhost: a\r\nconnection: upgrade, close\r\nupgrade: websocket\r\n\r\n",
    );
    assert!(answer.starts_with("HTTP/1.1 200 ") && answer.ends_with("\r\n\r\n/ws"), "{answer}");
    assert_eq!(server.seen()[0].header("upgrade"), Some("websocket"));
}

#[test]
fn routes_go_by_path_host_and_method_and_can_rewrite() {
    let server = echo();
    let routes = "{path: /api/*, upstream: up, rewrite: /}, {path: /api/*, host: '*.shop.test', upstream: up, rewrite: /shop/*},
        {path: '/users/{id}', methods: [get], upstream: up, rewrite: '/v2/{id}?from={id}'}, {path: '/users/{id}', methods: [PUT], upstream: up}";
    let gateway = Gateway::before(&[&server], "", routes);
    assert_eq!(gateway.get("/api/a/b/?c=d").text(), "/a/b/?c=d");
    assert_eq!(gateway.get("/api").text(), "/");
    for host in ["EU.Shop.test:80", "eu.shop.test.", "eu.shop.test:80:80"] {
        assert_eq!(gateway.get_with("/api/a", "host", host).text(), "/shop/a");
    }
    assert_eq!(gateway.get("/users/a%20b&c?d").text(), "/v2/a%20b&c?from=a%20b%26c&d");
    assert_eq!(gateway.get("/users/7:cancel").text(), "/v2/7:cancel?from=7%3Acancel");
    assert_eq!(gateway.request("PUT", "/users/7").body("").send().text(), "/users/7");
    let absolute =
        "GET http://eu.shop.test/api/b HTTP/1.1\r\nhost: other\r\nconnection: close\r\n\r\n";
    assert!(exchange(gateway.address(), absolute).ends_with("/shop/b"));

    gateway.get("/apis").assert_problem(404, "no route");
    let refused = gateway.post("/users/7", "{}");
    refused.assert_problem(405, "method");
    assert_eq!(refused.header("allow"), Some("GET, HEAD, PUT"));
}

#[test]
fn a_caller_that_offers_http2_can_still_tell_a_whole_stream_from_a_cut_one() {
    let server = Upstream::start(|_| Answer::raw("HTTP/1.0 200 X\r\n\r\nwhole").then_close());
    let answer = exchange(
        Gateway::plain(&server).address(),
        "GET / HTTP/1.1\r\nhost: a\r\nconnection: upgrade, close\r\nupgrade: h2c\r\n\r\n",
    );
    assert!(answer.ends_with("whole\r\n0\r\n\r\n"), "{answer}");
}

#[test]
fn many_headers_raw_utf8_and_every_tracestate_are_passed_on() {
    let server = Upstream::start(|_| {
        (0..500).fold(Answer::status(200), |answer, number| {
            answer.header("x-many", &number.to_string())
        })
    });
    let parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-00";
    let request = format!(
        "GET /s?q=Zürich HTTP/1.0\r\ntraceparent: {parent}\r\ntracestate: a=1\r\ntracestate: b=2\r\n\r\n"
    );
    let response = exchange(Gateway::plain(&server).address(), request);
    assert_eq!(response.matches("x-many").count(), 500);
    let seen = &server.seen()[0];
    let states =
        seen.headers.iter().filter(|(name, _)| name == "tracestate").map(|(_, value)| &**value);
    assert_eq!(states.collect::<Vec<_>>().join(","), "a=1,b=2");
    assert_eq!((&*seen.target, seen.header("traceparent")), ("/s?q=Zürich", Some(parent)));
}

#[test]
fn a_connection_is_given_up_before_the_time_that_its_server_names() {
    let server = Upstream::start(|_| Answer::status(200).header("keep-alive", "timeout=1"));
    let gateway = Gateway::plain(&server);
    let mut client = gateway.raw("GET / HTTP/1.1\r\nhost: a\r\n\r\n");
    read_head(&mut client);
    let began = std::time::Instant::now();
    wait_until("the server's time has passed", || began.elapsed().as_secs() >= 1);
    write!(client.get_mut(), "POST / HTTP/1.1\r\nhost: a\r\ncontent-length: 0\r\n\r\n").unwrap();
    assert!(read_head(&mut client).starts_with("HTTP/1.1 200"));
    assert_eq!(server.connections(), 2);
}

#[test]
fn a_health_check_can_name_its_host() {
    let server = echo();
    let _gateway = Gateway::before(&[&server], "health_check: {host: shop.test}", ALL);
    wait_until("a check", || server.calls() > 0);
    assert_eq!(server.seen()[0].header("host"), Some("shop.test"));
}
