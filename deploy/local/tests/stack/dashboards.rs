use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use testkit::{Http, Process, Stack, free_port, wait_until};

use crate::{GATEWAY, repository, stack, transfer};

/// Every query of every panel, as Grafana would send it.
fn queries() -> Vec<String> {
    let mut queries = Vec::new();
    for file in fs::read_dir(repository("deploy/grafana/dashboards")).expect("the dashboards") {
        let board: Value =
            serde_json::from_slice(&fs::read(file.expect("a file").path()).expect("a file"))
                .expect("JSON");
        let list = |value: &Value| value.as_array().expect("a list").clone();
        for target in list(&board["panels"]).iter().flat_map(|panel| list(&panel["targets"])) {
            queries
                .push(target["expr"].as_str().expect("a query").replace("$__rate_interval", "1m"));
        }
    }
    queries
}

/// Prometheus with the shipped file for services on the host, moved to this stack's ports.
fn prometheus(stack: &Stack) -> (Process, Http) {
    let shipped = fs::read_to_string(repository("deploy/prometheus/host.yml")).expect("the file");
    let moved = |line: &str| match line.split_once("127.0.0.1:") {
        Some((before, after)) => {
            let port: u16 = after[..4].parse().expect("a port");
            format!("{before}127.0.0.1:{}{}\n", port + stack.offset, &after[4..])
        }
        None => line.replace("5s", "500ms") + "\n",
    };
    let config: String = shipped.lines().map(moved).collect();
    fs::write(stack.folder.path().join("prometheus.yml"), config).expect("a file");
    let port = free_port();
    let mut command = Command::new("prometheus");
    command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=series"]);
    command.arg(format!("--web.listen-address=127.0.0.1:{port}")).current_dir(stack.folder.path());
    let mut process = Process::spawn(&mut command);
    process.wait_for_port(port);
    (process, Http::port(port))
}

/// Successes, failures and refusals of every kind that a panel shows.
fn load(stack: &Stack, round: u32) {
    let gateway = stack.http(GATEWAY);
    for mode in ["healthy", "down"] {
        stack.run(&["fault", "tax", mode]);
        for port in [GATEWAY, 8081] {
            stack.http(port).get("/income-salary?salary=1&year=2022");
        }
    }
    transfer(&gateway, &format!("T{round}")).ok();
    gateway.post("/find", json!({"data": [40, 2]}));
}

#[test]
#[ignore = "needs prometheus"]
fn every_panel_shows_data_from_a_loaded_stack() {
    let stack = stack(&[
        ("TAXAPP_TAXCALCULATOR_CACHETTL", "0s"),
        ("TAXAPP_CIRCUITBREAKER_TIMEOUT", "1"),
        ("TOKENS", "1"),
        ("LOG_LEVEL", "error"),
    ]);
    let (_process, prometheus) = prometheus(&stack);
    let has_data = |query: &String| {
        let request = prometheus.request("POST", "/api/v1/query");
        let request = request.header("content-type", "application/x-www-form-urlencoded");
        let answer = request.body(format!("query={}", client::escape(query))).send();
        let above_zero =
            |series: &Value| series["value"][1].as_str().unwrap().parse::<f64>().unwrap() > 0.0;
        answer.status == 200
            && answer.json()["data"]["result"].as_array().unwrap().iter().any(above_zero)
    };
    let (mut empty, mut round) = (queries(), 0);
    assert!(empty.len() > 20);
    wait_until("every query has data", || {
        round += 1;
        load(&stack, round);
        empty.retain(|query| !has_data(query));
        println!("{} still empty, such as {:?}", empty.len(), empty.first());
        empty.is_empty()
    });
}
