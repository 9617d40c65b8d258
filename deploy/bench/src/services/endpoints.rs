//! Processor time for each request: in the service, and in the gateway in front of it.

use std::process::Command;

use serde_json::json;
use testkit::{Stack, at_once};

use crate::report::{Goal, Report, shown};
use crate::rig::usage::cpu_per_request;
use crate::rig::wrk::Wrk;
use crate::rig::{LOAD_CORE, SUBJECT_CORE, median};

const ROUNDS: usize = 3;
const ACCOUNTS: usize = 1000;

struct Endpoint {
    service: &'static str,
    name: &'static str,
    /// A fresh path and, for a POST, body. `@` in a body becomes a value that is never repeated.
    draw: fn() -> (String, String),
    /// How many upstream calls it makes, if it uses no database and so has a goal.
    calls: Option<u8>,
}

fn get(path: impl Into<String>) -> (String, String) {
    (path.into(), String::new())
}

fn post(path: &str, body: impl ToString) -> (String, String) {
    (path.into(), body.to_string())
}

fn salary() -> String {
    format!("{}.{:02}", fastrand::u32(10_000..1_000_000), fastrand::u8(..100))
}

fn search(path: &str, count: usize) -> (String, String) {
    let data: Vec<_> = (0..count).map(|_| fastrand::i64(-1_000_000..1_000_000)).collect();
    post(path, json!({"target": data[0] + data[count - 1], "data": data}))
}

fn account() -> String {
    format!("A{}", fastrand::usize(..ACCOUNTS))
}

fn opening(number: &str) -> (String, String) {
    let account = json!({"accountNumber": number, "accountType": "Savings", "accountName": "Load", "address": "1 Quay"});
    post("/banking/account/createAccount", account)
}

fn transfer(id: &str) -> (String, String) {
    let order = json!({"transactionId": id, "accountFrom": "1001", "accountTo": account(), "amount": "0.01"});
    post("/banking/fundTransfer/newFundTransferRequest", order)
}

fn cash(verb: &str) -> (String, String) {
    post(
        &format!("/banking/fundTransfer/{verb}"),
        json!({"transactionId": "@", "account": "1002", "amount": "0.01"}),
    )
}

fn ledger(rest: impl std::fmt::Display) -> (String, String) {
    get(format!("/banking/fundTransfer/{rest}"))
}

fn endpoints() -> Vec<Endpoint> {
    let row = |service, name, calls, draw| Endpoint { service, name, draw, calls };
    vec![
        row("tax-service", "GET /income-salary", Some(0), || {
            get(format!("/income-salary?salary={}&year={}", salary(), fastrand::u16(2019..2027)))
        }),
        row("tax-service", "POST /income-salary", Some(0), || {
            post("/income-salary", format!(r#"{{"salary":{}}}"#, salary()))
        }),
        row("target-finder", "/target, 10 numbers", Some(0), || search("/target", 10)),
        row("target-finder", "/target, 1,000 numbers", None, || search("/target", 1000)),
        row("target-router", "/find, 10 numbers", Some(2), || search("/find", 10)),
        row("target-router", "/find, 1,000 numbers", None, || search("/find", 1000)),
        // The quota leaves nearly every request with one call, for the joke.
        row("joke-service", "/joke", Some(1), || get("/joke")),
        row("bank-rates", "crossRate", Some(0), || {
            let [from, to] = [0; 2].map(|_| fastrand::choice(["USD", "EUR", "INR", "JPY", "GBP"]));
            post("/banking/rates/crossRate", json!({"fromCurrency": from, "toCurrency": to}))
        }),
        row("account-service", "getSpecificAccount", None, || {
            get(format!("/banking/account/getSpecificAccount/{}", account()))
        }),
        row("account-service", "getBankAccounts, 10", None, || {
            get("/banking/account/getBankAccounts?limit=10")
        }),
        row("account-service", "getBankAccounts, 1,000", None, || {
            get("/banking/account/getBankAccounts?limit=1000")
        }),
        row("account-service", "createAccount", None, || opening("@")),
        row("fund-transfer", "getBalance", None, || {
            ledger(format_args!("getBalance/{}", account()))
        }),
        row("fund-transfer", "getTransaction", None, || {
            ledger(format_args!("getTransaction/T{}", account()))
        }),
        row("fund-transfer", "getTxnForAccount, 10", None, || {
            ledger("getTxnForAccount/1001?limit=10")
        }),
        row("fund-transfer", "getTransactions, 1,000", None, || {
            ledger("getTransactions?limit=1000")
        }),
        row("fund-transfer", "newFundTransferRequest", None, || transfer("@")),
        row("fund-transfer", "deposit", None, || cash("deposit")),
        row("fund-transfer", "withdraw", None, || cash("withdraw")),
        row("fund-transfer", "/actuator/health", None, || get("/actuator/health")),
        row("fund-transfer", "/actuator/circuitbreakers", None, || {
            get("/actuator/circuitbreakers")
        }),
        row("fund-transfer", "/actuator/circuitbreakerevents", None, || {
            get("/actuator/circuitbreakerevents")
        }),
        row("gateway", "/overview", Some(4), || get(format!("/overview/{}", account()))),
    ]
}

pub(super) fn run(report: &mut Report, only: &str) {
    let mut chosen = endpoints();
    chosen.retain(|endpoint| {
        format!("endpoints {} {}", endpoint.service, endpoint.name).contains(only)
    });
    if chosen.is_empty() {
        return;
    }
    let stack = super::stack(&[("WORKERS", "1")]);
    fill(&stack);
    let floor = crate::floor::start();
    for endpoint in chosen {
        let round = || {
            let bare = cpu_per_request(floor.process.pid(), || offer(&endpoint, floor.port, true));
            [bare, cost(&stack, endpoint.service, &endpoint), cost(&stack, "gateway", &endpoint)]
        };
        let rounds = [0; ROUNDS].map(|_| round());
        let [bare, direct, gateway] =
            [0, 1, 2].map(|column| median(rounds.map(|round| round[column]).into()));
        let measure = format!(
            "CPU for {} {} (gateway: {})",
            endpoint.service,
            endpoint.name,
            shown(gateway, "µs")
        );
        match endpoint.calls.map(|calls| f64::from(calls + 1)) {
            Some(hops) => report.ratio(
                &measure,
                direct,
                (&format!("{hops} x floor ="), bare * hops),
                "µs",
                Goal::AtMost(1.5),
            ),
            None => {
                report.note(&measure, &shown(direct, "µs"), &format!("floor {}", shown(bare, "µs")))
            }
        }
    }
}

fn fill(stack: &Stack) {
    let gateway = stack.http(8080);
    let send = |(path, body): (String, String)| drop(gateway.post(&path, body).ok());
    for step in [|number| opening(&format!("A{number}")), |number| transfer(&format!("TA{number}"))]
    {
        at_once(20, |first| (first..ACCOUNTS).step_by(20).map(step).for_each(send));
    }
}

/// Gives `subject` a core to itself, and loads it.
fn cost(stack: &Stack, subject: &str, endpoint: &Endpoint) -> f64 {
    let processes = stack.processes();
    for (name, _, pid) in &processes {
        let core = if name == subject { SUBJECT_CORE } else { LOAD_CORE };
        let moved =
            Command::new("taskset").args(["-apc", &core.to_string(), &pid.to_string()]).output();
        moved.expect("taskset on PATH");
    }
    let (_, port, pid) =
        processes.iter().find(|(name, ..)| name == subject).expect("a running service");
    cpu_per_request(*pid, || offer(endpoint, *port, subject == "gateway"))
}

fn offer(endpoint: &Endpoint, port: u16, as_gateway: bool) -> u64 {
    let drawn = (0..200).map(|_| {
        let (path, body) = (endpoint.draw)();
        format!(
            "{{[=[{}]=], [=[{body}]=]}},",
            if path == "/joke" && !as_gateway { "/" } else { &path }
        )
    });
    let script = format!(
        r#"local drawn, sent, json = {{{}}}, 0, {{["Content-Type"] = "application/json"}}
        request = function()
          sent = sent + 1
          local turn = drawn[sent % #drawn + 1]
          if turn[3] then return turn[3] end
          local body, unique = turn[2]:gsub("@", "L{}-" .. sent)
          local text = body == "" and wrk.format("GET", turn[1]) or wrk.format("POST", turn[1], json, body)
          if unique == 0 then turn[3] = text end
          return text
        end"#,
        drawn.collect::<String>(),
        fastrand::u32(..),
    );
    Wrk { script, seconds: 1, ..Wrk::new(format!("http://127.0.0.1:{port}")) }.run_clean().requests
}
