use std::sync::{Mutex, mpsc};
use std::time::Duration;

use testkit::{Answer, Reply, Seen, Upstream, at_once, exchange, wait_until};

use crate::{Gateway, file, read_head};

const CACHED: &str = "{path: /*, upstream: up, cache: true}";

/// Answers with the number of the call.
fn counting(seen: &Seen, control: &str) -> Answer {
    Answer::text(200, seen.call.to_string()).header("cache-control", control)
}

fn caching(handler: impl Fn(&Seen) -> Answer + Send + Sync + 'static) -> (Upstream, Gateway) {
    let server = Upstream::start(handler);
    let gateway = Gateway::before(&[&server], "", CACHED);
    (server, gateway)
}

fn status(reply: &Reply) -> &str {
    reply.header("cache-status").unwrap_or_default().trim_start_matches("breakwater; ")
}

#[test]
fn a_fresh_answer_serves_with_its_age_to_get_head_and_conditions() {
    let (server, gateway) = caching(|seen| {
        counting(seen, "Max-Age=\"3600\"").header("age", "100").header("etag", "\"v1\"")
    });
    assert_eq!(status(&gateway.get("/a")), "fwd=miss");
    let hit = gateway.get("/a");
    assert_eq!((hit.text(), status(&hit)), ("0".into(), "hit"));
    assert!((100..200).contains(&hit.header("age").unwrap().parse().unwrap()));
    assert_eq!(gateway.request("HEAD", "/a").send().header("content-length"), Some("1"));
    assert_eq!(gateway.get_with("/a", "if-none-match", "\"x\", W/\"v1\"").status, 304);
    assert_eq!((gateway.get_with("/a", "if-none-match", "\"x\"").status, server.calls()), (200, 1));

    assert_eq!(
        (gateway.get("/a?b").text(), gateway.get_with("/a", "host", "other").text()),
        ("1".into(), "2".into())
    );
    for (control, call) in
        [("no-cache", "3"), ("max-age=50", "4"), ("min-fresh=3550", "5"), ("only-if-cached", "5")]
    {
        assert_eq!(gateway.get_with("/a", "cache-control", control).text(), call);
    }
    gateway
        .get_with("/new", "cache-control", "only-if-cached")
        .assert_problem(504, "not in the cache");
}

#[test]
fn nothing_private_authorised_or_setting_a_cookie_is_shared() {
    let server = Upstream::start(|seen| {
        let answer = match &*seen.target {
            "/private" => counting(seen, "max-age=60").header("cache-control", "private=\"x, y\""),
            "/no-store" => counting(seen, "max-age=60, no-store"),
            "/cookie" => counting(seen, "public, max-age=60").header("set-cookie", "a=1"),
            "/vary" => counting(seen, "max-age=60").header("vary", "*"),
            "/expired" => Answer::text(200, seen.call.to_string()).header("expires", "0"),
            "/large" => Answer::text(200, seen.call.to_string() + &" ".repeat(1 << 20)),
            _ => counting(seen, "max-age=60, must-revalidate"),
        };
        answer.after(Duration::from_millis(20))
    });
    let gateway = Gateway::before(&[&server], "", "{path: /*, upstream: up, cache: {ttl: 1h}}");
    let distinct = |replies: Vec<Reply>| {
        replies.iter().map(Reply::text).collect::<std::collections::HashSet<_>>().len()
    };
    for path in ["/private", "/no-store", "/cookie", "/vary", "/expired", "/large"] {
        assert_eq!(distinct(at_once(6, |_| gateway.get(path))), 6, "{path}");
    }
    for field in ["authorization", "cookie", "x-api-key"] {
        let path = format!("/by/{field}");
        assert_eq!(
            distinct(vec![
                gateway.get_with(&path, field, "a"),
                gateway.get(&path),
                gateway.get_with(&path, field, "a")
            ]),
            3
        );
    }
}

#[test]
fn each_variant_is_kept_apart_even_in_a_shared_fetch() {
    let (server, gateway) = caching(|seen| {
        let answer = Answer::text(200, seen.header("accept-language").unwrap_or("none"))
            .header("vary", "Accept-Language");
        answer.header("cache-control", "max-age=3600").after(Duration::from_millis(50))
    });
    let ask = |turn: usize| {
        assert_eq!(
            gateway.get_with("/", "accept-language", ["de", "fr"][turn % 2]).text(),
            ["de", "fr"][turn % 2]
        )
    };
    at_once(8, ask);
    (0..2).for_each(ask);
    let calls = server.calls();
    (0..4).for_each(ask);
    assert_eq!((server.calls(), gateway.get("/").text()), (calls, "none".into()));
}

#[test]
fn a_stale_answer_is_revalidated_and_renewed() {
    let (server, gateway) = caching(|seen| match seen.header("if-none-match") {
        Some("\"v1\"") => {
            Answer::raw("HTTP/1.1 304 X\r\ncache-control: max-age=3600\r\nx-new: 1\r\n\r\n")
        }
        _ => counting(seen, "no-cache").header("etag", "\"v1\"").header("x-old", "1"),
    });
    gateway.get("/");
    let renewed = gateway.get("/");
    assert_eq!(
        (renewed.status, renewed.text(), status(&renewed)),
        (200, "0".into(), "fwd=stale; fwd-status=304")
    );
    assert!(renewed.header("x-new").is_some() && renewed.header("x-old").is_some());
    assert_eq!((status(&gateway.get("/")), server.calls()), ("hit", 2));
}

/// A gateway whose upstream holds each GET until it is sent leave to go on.
fn gated() -> (Upstream, Gateway, mpsc::Sender<()>) {
    let (release, released) = mpsc::channel();
    let released = Mutex::new(released);
    let (server, gateway) = caching(move |seen| {
        let _ = (seen.method == "GET").then(|| released.lock().expect("the gate").recv());
        counting(seen, "max-age=3600")
    });
    (server, gateway, release)
}

#[test]
fn misses_share_one_fetch_that_outlives_its_leader() {
    let (server, gateway, release) = gated();
    let request = "GET / HTTP/1.1\r\nhost: a\r\n\r\n";
    let leader = gateway.raw(request);
    wait_until("the fetch has begun", || server.calls() == 1);
    let followers = [(); 10].map(|()| gateway.raw(request));
    drop(leader);
    wait_until("the leader has left", || {
        gateway.admin.metric("gateway_http_requests_total", &["499"]).is_some()
    });
    drop(release);
    for mut follower in followers {
        assert!(read_head(&mut follower).starts_with("HTTP/1.1 200 "));
    }
    assert_eq!(server.calls(), 1);
}

#[test]
fn a_fetch_that_a_write_overtakes_is_not_stored() {
    let (server, gateway, release) = gated();
    std::thread::scope(|scope| {
        scope.spawn(|| assert_eq!(gateway.get("/").text(), "0"));
        wait_until("the fetch has begun", || server.calls() == 1);
        gateway.post("/", "");
        drop(release);
    });
    assert_eq!(gateway.get("/").text(), "2");
}

#[test]
fn a_write_forgets_its_target_and_location_unless_it_was_refused() {
    let (_server, gateway) = caching(|seen| match (&*seen.method, &*seen.text()) {
        ("GET", _) => counting(seen, "max-age=3600"),
        (_, "bad") => Answer::status(422),
        _ => Answer::status(201).header("location", "/b"),
    });
    let cached = || ["/a", "/b", "/c"].map(|path| status(&gateway.get(path)) == "hit");
    cached();
    gateway.post("/a", "bad");
    assert_eq!(cached(), [true; 3]);
    gateway.post("/a", "good");
    assert_eq!(cached(), [false, false, true]);
}

#[test]
fn a_stale_answer_serves_while_it_is_replaced() {
    let (_server, gateway) = caching(|seen| {
        counting(
            seen,
            if seen.call == 0 { "max-age=0, stale-while-revalidate=3600" } else { "max-age=3600" },
        )
    });
    gateway.get("/");
    let stale = gateway.get("/");
    assert_eq!((stale.text(), status(&stale)), ("0".into(), "hit; detail=stale"));
    wait_until("the new one serves", || gateway.get("/").text() == "1");
}

#[test]
fn a_stale_answer_covers_an_error_only_where_it_may() {
    let (mut server, gateway) = caching(|seen| match &*seen.target {
        "/allowed" => counting(seen, "max-age=0, stale-if-error=3600"),
        "/too-old" => counting(seen, "max-age=0, stale-if-error=60").header("age", "61"),
        _ => counting(seen, "max-age=0, stale-if-error=3600, must-revalidate")
            .header("etag", "\"v\""),
    });
    let statuses = || ["/allowed", "/too-old", "/strict"].map(|path| gateway.get(path).status);
    assert_eq!(statuses(), [200; 3]);
    for status in [429, 500] {
        server.set(move |_| Answer::status(status));
        assert_eq!(statuses(), [200, status, status]);
    }
    server.stop();
    assert_eq!(statuses(), [200, 502, 502]);
}

#[test]
fn the_cache_stays_within_its_size() {
    let server = Upstream::start(|_| {
        Answer::text(200, vec![0; 20_000]).header("cache-control", "max-age=3600")
    });
    let gateway = Gateway::start(&format!("cache_size: 1MB\n{}", file(&[&server], "", CACHED)));
    (0..200).for_each(|page| drop(gateway.get(&format!("/{page}"))));
    assert!(
        (500_000.0..=1_000_000.0)
            .contains(&gateway.admin.metric("gateway_cache_bytes", &[]).unwrap())
    );
}

#[test]
fn an_answer_that_varies_by_the_callers_address_is_not_shared() {
    let (_server, gateway) =
        caching(|seen| counting(seen, "max-age=3600").header("vary", &seen.target[1..]));
    let twice = |path| [(); 2].map(|()| gateway.get(path).text());
    assert_eq!([twice("/x-forwarded-for"), twice("/host")], [["0", "1"], ["2", "2"]]);
}

#[test]
fn a_field_that_never_reached_the_upstream_cannot_name_a_variant() {
    let (_server, gateway) = caching(|seen| {
        let answer = Answer::text(200, seen.header("accept-language").unwrap_or("none"));
        answer.header("vary", "accept-language").header("cache-control", "max-age=3600")
    });
    let request = format!(
        "GET / HTTP/1.1\r\nhost: {}\r\naccept-language: de\r\nconnection: close, accept-language\r\n\r\n",
        gateway.address()
    );
    assert!(exchange(gateway.address(), request).ends_with("none"));
    assert_eq!(gateway.get_with("/", "accept-language", "de").text(), "de");
}

#[test]
fn a_forwarded_host_cannot_store_one_sites_answer_for_another() {
    let server = Upstream::start(|seen| {
        Answer::text(200, seen.header("host").unwrap()).header("cache-control", "max-age=3600")
    });
    let gateway = Gateway::start(&format!(
        "trusted_proxies: [127.0.0.1]\n{}",
        file(&[&server], "preserve_host: true", CACHED)
    ));
    let misleading = gateway.request("GET", "/").header("x-forwarded-host", "a.test");
    assert_eq!(misleading.header("host", "b.test").send().text(), "b.test");
    assert_eq!(gateway.get_with("/", "host", "a.test").text(), "a.test");
}

#[test]
fn a_write_whose_caller_leaves_still_forgets_its_target() {
    let (server, gateway) = caching(|seen| match &*seen.method {
        "GET" => counting(seen, "max-age=3600"),
        _ => Answer::hang(),
    });
    assert_eq!(gateway.get_with("/", "host", "a").text(), "0");
    let writer = gateway.raw("DELETE / HTTP/1.1\r\nhost: a\r\n\r\n");
    wait_until("the write has arrived", || server.calls() == 2);
    drop(writer);
    wait_until("the writer has left", || {
        gateway.admin.metric("gateway_http_requests_total", &["499"]).is_some()
    });
    assert_eq!(gateway.get_with("/", "host", "a").text(), "2");
}

#[test]
fn a_get_with_a_length_of_zero_is_cached_and_one_with_a_cookie_says_that_it_was_not() {
    let (_server, gateway) = caching(|seen| counting(seen, "max-age=3600"));
    gateway.get_with("/", "host", "a");
    let head =
        read_head(&mut gateway.raw("GET / HTTP/1.1\r\nhost: a\r\ncontent-length: 0\r\n\r\n"));
    assert!(head.contains("breakwater; hit"), "{head}");
    assert_eq!(status(&gateway.get_with("/", "cookie", "a=1")), "fwd=bypass");
}

#[test]
fn any_status_with_explicit_freshness_is_stored_and_the_cdn_header_comes_first() {
    let (server, gateway) = caching(|seen| match &*seen.target {
        "/teapot" => Answer::status(418).header("cache-control", "max-age=60"),
        "/unknown" => Answer::status(599).header("cache-control", "max-age=60, must-understand"),
        "/understood" => counting(seen, "max-age=60, must-understand, no-store"),
        "/cdn" => counting(seen, "no-store").header("cdn-cache-control", "max-age=60"),
        "/not-cdn" => counting(seen, "max-age=60").header("cdn-cache-control", "no-store"),
        _ => counting(seen, "public, max-age=60"),
    });
    for (path, calls) in
        [("/teapot", 1), ("/unknown", 2), ("/understood", 1), ("/cdn", 1), ("/not-cdn", 2)]
    {
        let before = server.calls();
        let _ = (gateway.get(path), gateway.get(path));
        assert_eq!(server.calls() - before, calls, "{path}");
    }
    assert_eq!(
        gateway.get_with("/public", "authorization", "a").text(),
        gateway.get("/public").text()
    );
}

#[test]
fn ranges_come_from_the_whole_response_until_it_is_purged() {
    let (server, gateway) =
        caching(|_| Answer::text(200, "0123456789").header("cache-control", "max-age=60"));
    let _ = (gateway.get("/docs/a?b"), gateway.get("/docs-old"));
    for (range, status, body) in
        [("bytes=2-4", 206, "234"), ("bytes=-2", 206, "89"), ("bytes=8-99", 206, "89")]
    {
        let reply = gateway.get_with("/docs/a?b", "range", range);
        assert_eq!((reply.status, &*reply.text()), (status, body));
    }
    assert_eq!(
        (gateway.get_with("/docs/a?b", "range", "bytes=10-").status, server.calls()),
        (416, 2)
    );
    gateway.get("//%64ocs/caf%C3%A9");
    for path in ["/docs/café", "/docs/*"] {
        assert_eq!(
            gateway.admin.post("/purge", serde_json::json!({"path": path})).ok()["purged"],
            1
        );
    }
    let _ = (gateway.get("/docs/a?b"), gateway.get("/docs-old"));
    assert_eq!(server.calls(), 4);
}
