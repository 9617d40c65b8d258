//! Requests that no honest client sends. Under Compose, each service has its memory cap.

use std::io::Write;
use std::net::TcpStream;

use testkit::{Http, at_once, exchange};

use crate::deployment::Deployment;
use crate::{GATEWAY, balance};

/// The tightest cap in docker-compose.yml.
const MEMORY_CAP: f64 = 128e6;

/// Each service's port, the port of its metrics, their prefix, and a route that takes a body.
const SERVICES: [(u16, u16, &str, &str); 8] = [
    (GATEWAY, 8090, "gateway", "/banking/fundTransfer/deposit"),
    (8082, 8082, "taxapp", "/income-salary"),
    (9090, 9090, "joke_service", "/"),
    (8083, 8083, "target_finder", "/target"),
    (4040, 4040, "target_router", "/find"),
    (5051, 5051, "account_service", "/banking/account/createAccount"),
    (5056, 5056, "bank_rates", "/banking/rates/crossRate"),
    (5052, 5052, "fund_transfer", "/banking/fundTransfer/deposit"),
];

fn post(path: &str, fields: &str, body: &str) -> String {
    format!(
        "POST {path} HTTP/1.1\r\nhost: a\r\nconnection: close\r\ncontent-type: application/json\r\n{fields}\r\n\r\n{body}"
    )
}

fn refusable(path: &str) -> Vec<String> {
    let sized = |body: String| post(path, &format!("content-length: {}", body.len()), &body);
    vec![
        post(path, "content-length: 99999999999", "{"),
        sized(format!("{{\"data\":{}", "[".repeat(60_000))),
        sized("{\"a\":".repeat(10_000)),
        sized("{\"amount\":\0\u{1}".into()),
        post(path, "transfer-encoding: chunked", "not a size\r\n"),
        post(path, "content-length: 1\r\ncontent-length: 2", "{}"),
        post(path, &format!("x-large: {}", "a".repeat(1 << 20)), ""),
        "\u{16}\u{3}\u{1} not HTTP\r\n\r\n".into(),
        // A head and a body that stop half-way.
        format!("POST {path} HTTP/1.1\r\nhost"),
        post(path, "content-length: 100\r\nx-time-left-ms: 2000", "{"),
    ]
}

fn batter(http: &Http, path: &str) {
    let stalled = (0..50).map(|_| {
        let mut socket = TcpStream::connect(http.address()).expect("a connection");
        socket
            .write_all(post(path, "content-length: 33000000", "{").as_bytes())
            .expect("a head is taken");
        socket
    });
    let _stalled: Vec<_> = stalled.collect();
    let requests = refusable(path);
    for (answer, request) in
        at_once(requests.len(), |turn| exchange(http.address(), &requests[turn]))
            .iter()
            .zip(&requests)
    {
        // A reset may overtake the refusal of a request that was still being written.
        assert!(
            answer.is_empty() || answer.starts_with("HTTP/1.1 4"),
            "{request:.120?} got {answer:.300}"
        );
    }
    for batch in 0..100 {
        let made_up = |turn| format!("M{batch}X{turn} /p{batch}/{turn} HTTP/1.1\r\nhost: a\r\n");
        let requests =
            (0..100).map(made_up).collect::<Vec<_>>().join("\r\n") + "connection: close\r\n\r\n";
        assert_eq!(exchange(http.address(), requests).matches("HTTP/1.1 404").count(), 100);
    }
}

pub(crate) fn each_service_survives_hostile_requests<D: Deployment>() {
    let stack = D::up(&[("TOKENS", "1000"), ("WORKERS", "2")]);
    at_once(SERVICES.len(), |turn| {
        let (port, metrics_port, prefix, path) = SERVICES[turn];
        batter(&stack.http(port), path);
        let metrics = stack.http(metrics_port);
        // A restart would have lost the count.
        let unknown =
            metrics.metric(&format!("{prefix}_http_requests_total"), &[r#"method="OTHER""#]);
        assert!(unknown >= Some(10_000.0), "{prefix}: {unknown:?}");
        assert!(metrics.get("/metrics").text().lines().count() < 500, "{prefix}");
        let resident = metrics.metric(&format!("{prefix}_process_resident_memory_bytes"), &[]);
        assert!(
            !cfg!(target_os = "linux") || resident.is_some_and(|bytes| bytes < MEMORY_CAP),
            "{prefix}: {resident:?}"
        );
    });
    assert_eq!(balance(&stack.http(GATEWAY), "1001"), 1e6);
}
