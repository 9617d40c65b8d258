//! Headers, redirects, splits, sticky sessions, mirrors and mounting under a prefix.

use std::collections::HashSet;

use testkit::{Answer, Upstream, exchange, wait_until};

use crate::{ALL, Gateway, echo};

fn named(name: &'static str) -> Upstream {
    Upstream::start(move |_| Answer::text(200, name).header("cache-control", "max-age=60"))
}

fn with_two(old: &Upstream, new: &Upstream, routes: &str) -> Gateway {
    let upstreams =
        format!("{{old: {{servers: ['{}']}}, new: {{servers: ['{}']}}}}", old.url(), new.url());
    Gateway::start(&format!("upstreams: {upstreams}\nroutes: [{routes}]"))
}

#[test]
fn headers_are_set_and_removed_both_ways() {
    let server =
        Upstream::start(|_| Answer::status(200).header("server", "old").header("x-frame", "a"));
    let route = "{path: '/shops/{shop}', upstream: up,
        request_headers: {set: {x-shop: '{shop} for {client.ip}', x-lang: '{header.x-absent}'}, remove: [cookie]},
        response_headers: {set: {x-frame: deny}, remove: [server]}}";
    let gateway = Gateway::before(&[&server], "", route);
    let request = gateway.request("GET", "/shops/7").header("cookie", "a=1");
    let reply = request.header("x-shop", "forged").header("x-lang", "forged").send();
    assert_eq!((reply.header("server"), reply.header("x-frame")), (None, Some("deny")));
    let seen = &server.seen()[0];
    assert_eq!(
        ["x-shop", "x-lang", "cookie"].map(|name| seen.header(name)),
        [Some("7 for 127.0.0.1"), None, None]
    );
}

#[test]
fn a_route_can_redirect_respond_or_be_closed_to_an_address() {
    let gateway = Gateway::start(
        "routes:
  - {path: /old/*, redirect: {to: /, status: 301}}
  - {path: /robots.txt, respond: {body: 'Disallow: /'}, allow: 127.0.0.0/8}
  - {path: /office, respond: {}, allow: 10.0.0.0/8}
  - {path: /banned, respond: {}, deny: [127.0.0.1]}",
    );
    let moved = gateway.get("/old/a/b?c");
    assert_eq!((moved.status, moved.header("location")), (301, Some("/a/b?c")));
    let elsewhere = exchange(gateway.address(), "GET /old//other.test HTTP/1.0\r\n\r\n");
    assert!(!elsewhere.contains("location: //"), "{elsewhere}");
    assert_eq!(gateway.get("/robots.txt").text(), "Disallow: /");
    assert_eq!(gateway.get_with("/office", "x-forwarded-for", "10.0.0.1").status, 403);
    assert_eq!(gateway.get("/banned").status, 403);
}

#[test]
fn a_split_follows_its_weights_even_when_cached_and_a_match_overrides_it() {
    let (old, new) = (named("old"), named("new"));
    let routes = "{path: /*, cache: true, split: [{upstream: old, weight: 3}, {upstream: new, weight: 1}]},
        {path: /*, match: {headers: {x-beta: '1'}}, upstream: new}, {path: /*, match: {query: {v: a b}}, upstream: old}";
    let gateway = with_two(&old, &new, routes);
    let canaries = (0..400).filter(|_| gateway.get("/").text() == "new").count();
    assert!((50..150).contains(&canaries), "{canaries}");
    assert_eq!((old.calls(), new.calls()), (1, 1));
    for _ in 0..20 {
        assert_eq!(
            (gateway.get_with("/", "x-beta", "1").text(), gateway.get("/?v=a+b").text()),
            ("new".into(), "old".into())
        );
    }
}

#[test]
fn a_session_stays_on_its_replica_until_that_is_gone() {
    let mut servers = [named("a"), named("b")];
    let gateway = Gateway::before(&servers.each_ref(), "sticky: {cookie: backend}", ALL);
    let first = gateway.get("/");
    let cookie = first.header("set-cookie").unwrap().split(';').next().unwrap();
    assert!(!cookie.contains("127.0.0.1"));
    let names: HashSet<_> =
        (0..30).map(|_| gateway.get_with("/", "cookie", cookie).text()).collect();
    assert_eq!(names, [first.text()].into());
    servers[usize::from(first.text() == "b")].stop();
    let moved = gateway.get_with("/", "cookie", cookie);
    assert!(moved.status == 200 && !moved.header("set-cookie").unwrap().starts_with(cookie));
}

#[test]
fn a_mirror_that_hangs_gets_copies_and_delays_nothing() {
    let (old, new) = (echo(), Upstream::start(|_| Answer::hang()));
    let gateway = with_two(&old, &new, "{path: /*, upstream: old, mirror: {upstream: new}}");
    assert!((0..300).all(|_| gateway.post("/a", "body").status == 200));
    wait_until("the copies", || new.calls() > 0);
    assert_eq!(new.seen()[0].text(), "body");
    assert!(gateway.admin.metric("gateway_mirror_skipped_total", &[]) >= Some(44.0));
}

#[test]
fn redirects_and_cookies_are_mapped_back_under_a_prefix() {
    let server = Upstream::start(|seen| {
        let location = match &*seen.target {
            "/own" => format!("http://{}/login?a", seen.header("host").unwrap()),
            "/other" => "https://other.test/login".into(),
            _ => "/login".into(),
        };
        Answer::status(302)
            .header("location", &location)
            .header("set-cookie", "a=1; Path=/; Secure")
    });
    let gateway = Gateway::before(&[&server], "", "{path: /app/*, upstream: up, rewrite: /}");
    for (path, location) in [
        ("own", "http://shop.test/app/login?a"),
        ("other", "https://other.test/login"),
        ("x", "/app/login"),
    ] {
        let reply = gateway.get_with(&format!("/app/{path}"), "host", "shop.test");
        assert_eq!(reply.header("location"), Some(location));
        assert_eq!(reply.header("set-cookie"), Some("a=1; Path=/app; Secure"));
    }
    assert_eq!(server.seen()[0].header("x-forwarded-prefix"), Some("/app"));
}
