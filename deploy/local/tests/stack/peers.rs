//! The stack against other people's programs.

use std::process::Command;

use serde_json::json;
use testkit::{Answer, Process, Signal, Upstream, free_port, tempdir};

use crate::{GATEWAY, stack};

#[test]
#[ignore = "needs Python with httpbin"]
fn the_router_works_against_the_real_httpbin() {
    let port = free_port();
    let options = ["-m", "httpbin.core", "--host", "127.0.0.1", "--port", &port.to_string()];
    let mut httpbin = Process::spawn(Command::new("python3").args(options));
    httpbin.wait_for_port(port);
    let stack = stack(&[("HTTPBIN_URL", &format!("http://127.0.0.1:{port}"))]);
    for (target, values, source) in
        [(json!(-2), [-4, 2], "lookup"), (json!(null), [2, 40], "default")]
    {
        let reply =
            stack.http(GATEWAY).post("/find", json!({"data": [40, 2, -4], "target": target}));
        assert_eq!(
            (&reply.ok()["values"], reply.header("x-target-source")),
            (&json!(values), Some(source))
        );
    }
    assert!(httpbin.output().contains("GET /get?target=-2"));
}

#[test]
#[ignore = "needs schemathesis"]
fn no_answer_is_a_server_error_or_departs_from_the_schema() {
    const CHECKS: &str = "not_a_server_error,status_code_conformance,content_type_conformance,\
                          response_headers_conformance,response_schema_conformance";
    let stack = stack(&[("TOKENS", "100000")]);
    let folder = tempdir().unwrap();
    for port in [8082, 9090, 8083, 4040, 5051, 5056, 5052] {
        let output = Command::new("schemathesis")
            .args(["run", &format!("{}/openapi.json", stack.http(port).url())])
            .args(["--checks", CHECKS, "--seed", "1", "--max-examples", "40"])
            .args(["--phases", "examples,coverage,fuzzing", "--suppress-health-check", "all"])
            .current_dir(folder.path())
            .output()
            .expect("schemathesis on PATH");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    }
}

#[test]
fn one_request_is_one_trace_across_the_gateway_and_the_services_and_in_their_logs() {
    let collector = Upstream::start(|_| Answer::status(200));
    let url = collector.url();
    let mut stack = stack(&[
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &url),
        ("OTEL_EXPORTER_OTLP_HEADERS", "x-tenant=quay"),
        ("LOG_ENCODING", "json"),
    ]);
    // In protobuf, this id is sixteen letters.
    let (trace_id, trace_bytes) = ("5a".repeat(16), "Z".repeat(16));
    stack.run(&["fault", "httpbin", "down"]);
    for _ in 0..6 {
        let request = stack.http(GATEWAY).request("POST", "/find").header("x-request-id", "r-1");
        let request = request.header("traceparent", &format!("00-{trace_id}-1111222233334444-01"));
        request.json(json!({"data": [1, 2], "target": 3})).send().ok();
    }
    stack.launcher.signal(Signal::SIGTERM);
    stack.launcher.wait_for_exit();

    assert_eq!(collector.seen()[0].header("x-tenant"), Some("quay"));
    let exports: Vec<_> = collector.seen().iter().map(testkit::Seen::text).collect();
    for words in [
        ["gateway", "POST /find"],
        ["target-router", "breaker_open"],
        ["target-finder", "POST /target"],
    ] {
        let holds = |export: &String| {
            words.iter().chain([&&*trace_bytes]).all(|word| export.contains(word))
        };
        assert!(exports.iter().any(holds), "{words:?}");
    }
    let output = stack.launcher.output();
    let opened =
        output.lines().find(|line| line.contains("httpbin went from CLOSED to OPEN")).unwrap();
    let opened: serde_json::Value = serde_json::from_str(opened).unwrap();
    assert_eq!((&opened["request_id"], &opened["trace_id"]), (&json!("r-1"), &json!(trace_id)));
}
