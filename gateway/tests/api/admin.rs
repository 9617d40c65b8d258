use serde_json::json;
use testkit::{Answer, Reply, Upstream, wait_until};

use crate::{ALL, Gateway, echo, file};

fn control(gateway: &Gateway, name: &str, action: &str, fields: &[(&str, &str)]) -> Reply {
    let request =
        fields.iter().fold(gateway.admin.request("POST", "/breakers"), |request, (name, value)| {
            request.header(name, value)
        });
    request.json(json!({"name": name, "action": action})).send()
}

#[test]
fn a_breaker_can_be_forced_open_forced_closed_and_reset() {
    let (one, two) = (echo(), echo());
    let gateway = Gateway::before(&[&one, &two], "", ALL);
    let first = format!("up@{}", one.address());
    assert_eq!(
        control(&gateway, &first, "open", &[]).ok(),
        json!([{"name": first, "state": "FORCED_OPEN"}])
    );
    (0..20).for_each(|_| assert_eq!(gateway.get("/").status, 200));
    assert_eq!(one.calls(), 0);
    assert_eq!(gateway.admin.metric("gateway_circuit_breaker_state", &[&first]), Some(3.0));

    two.set(|_| Answer::reset());
    control(&gateway, &format!("up@{}", two.address()), "close", &[]).ok();
    (0..20).for_each(|_| assert_eq!(gateway.get("/").status, 502));
    control(&gateway, "up", "reset", &[]).ok();
    assert_eq!(gateway.get("/").status, 200);
    assert_eq!(gateway.admin.get("/state").ok()["changes"][0]["to"], "CLOSED");
    control(&gateway, "nobody", "open", &[]).assert_problem(404, "no breaker");
}

#[test]
fn controls_refuse_a_foreign_origin_or_host() {
    let server = echo();
    let gateway =
        Gateway::start(&format!("admin_hosts: [ops.test]\n{}", file(&[&server], "", ALL)));
    control(&gateway, "up", "open", &[("origin", "https://evil.test")])
        .assert_problem(403, "Origin");
    control(&gateway, "up", "open", &[("origin", "null")]).assert_problem(403, "Origin");
    control(&gateway, "up", "open", &[("origin", "http://evil.test"), ("host", "evil.test")])
        .assert_problem(403, "Host");
    gateway
        .admin
        .request("GET", "/state")
        .header("host", "evil.test")
        .send()
        .assert_problem(403, "Host");
    assert_eq!(gateway.get("/").status, 200);
    control(&gateway, "up", "reset", &[("origin", "http://ops.test:1"), ("host", "ops.test:1")])
        .ok();
}

#[test]
fn off_loopback_state_is_shown_but_controls_need_a_token() {
    let server = echo();
    let start = |token| {
        Gateway::with_files(
            &format!(
                "listen: 127.0.0.1:0\nadmin: 0.0.0.0:0\nadmin_token: {token}\n{}",
                file(&[&server], "", ALL)
            ),
            &[],
        )
    };
    let without = start("");
    assert_eq!(
        (without.admin.get("/").status, &without.admin.get("/state").ok()["controls"]),
        (200, &json!("off"))
    );
    control(&without, "up", "open", &[("authorization", "Bearer ")])
        .assert_problem(403, "admin_token");
    let with = start("sesame");
    control(&with, "up", "open", &[("authorization", "Bearer sesam")])
        .assert_problem(403, "admin_token");
    with.admin.post("/reload", "").assert_problem(403, "admin_token");
    control(&with, "up", "open", &[("authorization", "Bearer sesame")]).ok();
}

#[test]
fn state_and_metrics_show_traffic_and_the_services_own_breakers() {
    let reporting = |state: &'static str| {
        move |_: &testkit::Seen| {
            Answer::json(200, json!({"breakers": [{"name": "rates", "state": state}]}))
        }
    };
    let server = Upstream::start(reporting("CLOSED"));
    let gateway = Gateway::before(
        &[&server],
        "health_check: {interval: 20ms}",
        "{path: '/items/{id}', upstream: up}",
    );
    let state = || gateway.admin.get("/state").ok();
    let seconds = || state()["upstreams"][0]["seconds"].as_array().unwrap().clone();
    wait_until("its breakers are known", || {
        gateway.replica(0)["own_breakers"][0]["state"] == "CLOSED"
    });
    (0..30).for_each(|number| {
        drop((gateway.get(&format!("/items/{number}")), gateway.get(&format!("/{number}"))))
    });
    wait_until("the calls are plotted", || {
        seconds().iter().filter_map(|second| second["calls"].as_u64()).sum::<u64>() == 30
    });
    server.set(reporting("OPEN"));
    wait_until("the change is listed", || state()["changes"][0]["to"] == "OPEN");

    for endpoint in ["endpoint=\"/items/{id}\"", "endpoint=\"unmatched\""] {
        assert_eq!(gateway.admin.metric("gateway_http_requests_total", &[endpoint]), Some(30.0));
    }
    assert_eq!(
        gateway.admin.metric("gateway_upstream_calls_total", &["success=\"true\""]),
        Some(30.0)
    );
    assert!(gateway.admin.is_ready());
}
