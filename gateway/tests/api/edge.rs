//! What a gateway does for browsers: TLS, CORS and the API documents.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;

use serde_json::json;
use testkit::{Answer, Upstream, wait_until};

use crate::{ALL, Gateway, LISTENERS, echo, file};

#[test]
fn tls_works_in_and_out_and_a_reload_renews_the_certificate() {
    let [first, second] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap());
    let server = echo();
    let yaml =
        format!("tls: {{cert_file: cert.pem, key_file: key.pem}}\n{}", file(&[&server], "", ALL));
    let inner = Gateway::with_files(
        &format!("{LISTENERS}{yaml}"),
        &[("cert.pem", &first.cert.pem()), ("key.pem", &first.signing_key.serialize_pem())],
    );
    let outer = |trusted: &str| {
        let upstream = format!(
            "{{servers: ['https://localhost:{}'], ca_file: ca.pem}}",
            inner.address().port()
        );
        Gateway::with_files(
            &format!("{LISTENERS}upstreams: {{up: {upstream}}}\nroutes: [{ALL}]"),
            &[("ca.pem", trusted)],
        )
    };
    assert_eq!(
        outer(&first.cert.pem()).request("POST", "/a").body(vec![1; 1 << 20]).send().text(),
        "/a"
    );
    assert_eq!(
        (server.seen()[0].header("x-forwarded-proto"), server.seen()[0].body.len()),
        (Some("https"), 1 << 20)
    );
    let later = outer(&second.cert.pem());
    later.get("/").assert_problem(502, "could not be reached");

    std::fs::write(inner.folder.path().join("cert.pem"), second.cert.pem()).unwrap();
    inner.reload(&yaml).assert_problem(422, "tls.key_file");
    std::fs::write(inner.folder.path().join("key.pem"), second.signing_key.serialize_pem())
        .unwrap();
    assert_eq!((inner.reload(&yaml).status, later.get("/").status), (204, 200));
}

#[test]
fn cors_answers_preflights_and_permits_only_listed_origins() {
    let server =
        Upstream::start(|_| Answer::status(200).header("access-control-allow-origin", "*"));
    let routes = "{path: /a, methods: [PUT], upstream: up, rate_limit: {per_hour: 1}}, {path: /own, upstream: up, cors: false}";
    let gateway = Gateway::start(&format!(
        "cors: {{origins: ['https://Shop.test/'], credentials: true}}\n{}",
        file(&[&server], "", routes)
    ));
    let from = |origin: &str, method: &str| {
        gateway.request(method, "/a").header("origin", origin).body("")
    };
    let preflight = |origin| {
        from(origin, "OPTIONS")
            .header("access-control-request-method", "PUT")
            .header("access-control-request-headers", "x-a")
            .send()
    };

    let allowed = preflight("https://shop.test");
    let fields = ["origin", "methods", "headers", "credentials"]
        .map(|field| allowed.header(&format!("access-control-allow-{field}")));
    assert_eq!(
        (allowed.status, fields),
        (204, ["https://shop.test", "PUT", "x-a", "true"].map(Some))
    );
    assert_eq!(
        (
            preflight("https://shop.test.evil.test").header("access-control-allow-origin"),
            server.calls()
        ),
        (None, 0)
    );

    let foreign = from("https://evil.test", "PUT").send();
    assert_eq!(
        (foreign.header("access-control-allow-origin"), foreign.header("vary")),
        (None, Some("Origin"))
    );
    let refused = from("https://shop.test", "PUT").send();
    assert_eq!(
        (refused.status, refused.header("access-control-allow-origin")),
        (429, Some("https://shop.test"))
    );
    assert_eq!(gateway.get("/own").header("access-control-allow-origin"), Some("*"));
}

#[test]
fn the_upstreams_documents_are_browsable_with_the_gateways_paths() {
    let server = Upstream::start(|_| {
        Answer::json(200, json!({"paths": {"/": {}, "/v1/items": {}, "/same": {}}}))
    });
    let routes =
        "{path: /joke, upstream: up, rewrite: /}, {path: /shop/*, upstream: up, rewrite: /v1}";
    let gateway = Gateway::start(&format!(
        "docs: /docs\n{}",
        file(&[&server], "openapi: /openapi.json", routes)
    ));
    assert_eq!(gateway.get("/docs").header("location"), Some("./docs/"));
    assert!(gateway.get("/docs/").text().contains("swagger-ui"));
    assert!(gateway.get("/docs/swagger-initializer.js").text().contains("up.json"));
    assert_eq!(
        gateway.get("/docs/up.json").ok()["paths"],
        json!({"/joke": {}, "/shop/items": {}, "/same": {}})
    );
    gateway.get("/docs/other.json").assert_problem(404, "no such document");
}

#[test]
fn callers_who_never_begin_a_handshake_keep_nobody_waiting() {
    let (server, own) =
        (echo(), rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap());
    let gateway = Gateway::with_files(
        &format!(
            "{LISTENERS}tls: {{cert_file: cert.pem, key_file: key.pem}}\n{}",
            file(&[&server], "", ALL)
        ),
        &[("cert.pem", &own.cert.pem()), ("key.pem", &own.signing_key.serialize_pem())],
    );
    let connect = || TcpStream::connect(gateway.address()).unwrap();
    wait_until("a caller is dealt with before the silent ones have timed out", || {
        let (silent, mut next) = ([(); 600].map(|()| connect()), connect());
        next.write_all(b"this is not TLS").unwrap();
        let _ = next.read(&mut [0]);
        silent[0].set_nonblocking(true).unwrap();
        silent[0].peek(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    });
}

#[test]
fn an_apps_own_scheme_can_be_a_cors_origin() {
    let gateway = Gateway::start(
        "cors: {origins: ['capacitor://localhost']}\nroutes: [{path: /, respond: {}}]",
    );
    let reply = gateway.get_with("/", "origin", "capacitor://localhost");
    assert_eq!(reply.header("access-control-allow-origin"), Some("capacitor://localhost"));
}
