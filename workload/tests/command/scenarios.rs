//! `workload bench --scenario`.

use std::collections::HashSet;

use serde_json::{Value, json};
use testkit::{Answer, Seen, Upstream, tempdir};

use crate::{bench::number, rig::workload};

/// The exit status, and the report or the error.
fn run(scenario: &str, api: &Upstream, arguments: &str) -> (i32, Value) {
    let folder = tempdir().unwrap();
    std::fs::write(folder.path().join("users.csv"), "\u{feff}Name;pin\r\nann \"a\";1\r\nbob;2\r\n")
        .unwrap();
    let file = folder.path().join("shop.yaml");
    std::fs::write(
        &file,
        format!("base_url: ${{SHOP}}/v1\ndata: {{users: users.csv}}\n{scenario}"),
    )
    .unwrap();
    let mut command = workload();
    command
        .args(["bench", "-o", "json", "--scenario"])
        .arg(file)
        .args(arguments.split_whitespace());
    let output = command.env("SHOP", api.url()).env("KEY", "sesame").output().unwrap();
    let error = || json!(String::from_utf8_lossy(&output.stderr));
    (
        output.status.code().unwrap(),
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| error()),
    )
}

fn shop(seen: &Seen) -> Answer {
    let id = seen.call;
    match &*seen.target {
        "/v1/login" => {
            Answer::json(200, json!({"session": {"token": format!("t/{id}"), "id": id}}))
                .header("set-cookie", &format!("sid=s{id}; Path=/"))
                .header("location", &format!("/v1/carts/{id}?full=1"))
        }
        "/v1/missing" => Answer::status(404),
        _ => Answer::json(200, r#"{"ok": true, "items": [{"price": 2.0}]}"#),
    }
}

const SHOP: &str = r#"
headers: {X-Key: "${KEY}"}
flows:
  - name: shop
    weight: 3
    steps:
      - name: login
        path: /login
        json: {user: "{users.name}"}
        capture: {token: $.session.token, id: $.session.id, cart: {header: Location}, sid: {cookie: sid}}
      - name: order
        method: put
        path: "{cart}"
        headers: {Authorization: "Bearer {token}"}
        json: {id: "{id}", note: "for {sid}"}
        check: {status: [200, 201], headers: {content-type: application/json}, body: items, json: {$.ok: true, "$.items[0].price": 2}}
        think: 1ms..3ms
  - steps: [{path: /missing, form: {q: "a&b {seq}"}, check: {status: 404}}]
thresholds: ["p99<1h", "login: p95<1h"]
"#;

#[test]
fn flows_keep_their_weights_rows_captures_and_cookies() {
    let api = Upstream::start(shop);
    let (status, report) = run(SHOP, &api, "-n 40 -c 8 --threads 2");
    let counts = ["/steps/login", "/steps/order", "/steps/POST ~1missing", ""]
        .map(|step| number(&report, &format!("{step}/successfulRequests")));
    assert_eq!((status, counts), (0, [30.0, 30.0, 10.0, 70.0]));
    assert!(!report.to_string().contains("sesame") && report["startedAt"].is_string());

    let seen = api.seen();
    let count = |body: &str| seen.iter().filter(|seen| seen.text() == body).count();
    assert_eq!([count(r#"{"user":"ann \"a\""}"#), count(r#"{"user":"bob"}"#)], [15, 15]);
    let mut carts = HashSet::new();
    for seen in &seen {
        assert_eq!(seen.header("x-key"), Some("sesame"));
        let Some(id) =
            seen.target.strip_prefix("/v1/carts/").and_then(|it| it.strip_suffix("?full=1"))
        else {
            assert_eq!(seen.header("cookie"), None, "each flow starts with an empty jar");
            assert!(seen.target == "/v1/login" || seen.text().starts_with("q=a%26b%20"));
            continue;
        };
        assert_eq!(seen.text(), format!(r#"{{"id":{id},"note":"for s{id}"}}"#));
        assert_eq!(seen.header("authorization"), Some(&*format!("Bearer t/{id}")));
        assert_eq!(seen.header("cookie"), Some(&*format!("sid=s{id}")));
        carts.insert(id);
    }
    assert_eq!(carts.len(), 30);
}

#[test]
fn a_failed_check_fails_its_request_ends_its_flow_and_is_sampled() {
    let api = Upstream::start(shop);
    for (expectation, reason) in [
        ("check: {status: 201}", "status 200, expected one of [201]"),
        ("check: {json: {$.ok: false}}", "$.ok is true"),
        (
            "check: {headers: {content-type: application/js}}",
            "the content-type header is application/json",
        ),
        ("check: {body: [items, none]}", "the body lacks text 2 of check.body"),
        ("capture: {x: $.absent}", "the body has no $.absent"),
    ] {
        let scenario = format!(
            "flows: [{{steps: [{{name: a, path: /, {expectation}}}, {{name: b, path: /}}]}}]"
        );
        let (status, report) = run(&scenario, &api, "-n 3");
        let counts = ["/failedRequests", "/steps/a/failedChecks", "/steps/b/totalRequests"]
            .map(|it| number(&report, it));
        assert_eq!((status, counts), (1, [3.0, 3.0, 0.0]));
        assert_eq!(report["failureSamples"], json!([{"step": "a", "reason": reason}]));
    }
}

#[test]
fn a_steps_errors_threshold_allows_only_that_steps_failures() {
    let api = Upstream::start(shop);
    let flows =
        "flows: [{steps: [{name: a, path: /missing}]}, {steps: [{name: b, path: /missing}]}]";
    let status = |thresholds| run(flows, &api, &format!("-n 4 --threshold {thresholds}")).0;
    assert_eq!(
        ["a:errors<=2", "a:errors<=2,b:errors<=2", "a:errors<2,errors<=4"].map(status),
        [1, 0, 1]
    );
}

#[test]
fn stages_set_how_many_flows_are_due() {
    let api = Upstream::start(shop);
    let stages = "stages: [{duration: 200ms, rate: 0..200}, {duration: 200ms, rate: 100}]";
    let (_, report) =
        run(&format!("{stages}\nflows: [{{steps: [{{path: /}}, {{path: /}}]}}]"), &api, "");
    assert_eq!(number(&report, "/flows") + number(&report, "/missedRequests"), 40.0);
    assert_eq!(number(&report, "/totalRequests"), 2.0 * number(&report, "/flows"));
}

#[test]
fn a_mistake_is_named_before_any_request() {
    let api = Upstream::start(shop);
    for (scenario, cause) in [
        ("flows: [{steps: [{path: '/{users.nme}'}]}]", "this step can use users.Name, users.pin"),
        ("flows: [{steps: [{path: '/{x}', capture: {x: $.x}}]}]", "{x} stands for nothing"),
        ("flows: [{steps: [{path: /, chekc: {}}]}]", "unknown field `chekc`"),
        ("flows: [{steps: [{path: /, capture: {x: token}}]}]", "`token` is not a path"),
        ("flows: [{steps: [{path: /, think: 5}]}]", "think: expected a time"),
        ("flows: [{steps: [{path: /, body: a, json: b}]}]", "only one of"),
        ("flows: [{steps: [{name: a, path: /}]}]\nthresholds: ['b: p99<1s']", "the steps are: a"),
        ("flows: []", "there must be some"),
    ] {
        let (status, error) = run(scenario, &api, "");
        assert!(status == 1 && error.as_str().unwrap().contains(cause), "{error}");
    }
    assert_eq!(api.calls(), 0);
}
