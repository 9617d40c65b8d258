use std::net::{TcpListener, TcpStream};
use std::process::Command;

use nix::unistd::{Pid, getpgid};
use testkit::{Answer, Signal, Stack, Upstream, tempdir, wait_until};

use crate::{GATEWAY, LAUNCHER, balance, stack, transfer};

fn assert_refused(output: &std::process::Output, cause: &str) {
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && said.contains(cause), "{said}");
}

#[test]
fn no_child_outlives_the_launcher_however_it_ends() {
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGKILL] {
        let mut stack = stack(&[]);
        let processes = stack.processes();
        assert_eq!(processes.len(), 10);
        stack.launcher.signal(signal);
        assert_eq!(stack.launcher.wait_for_exit().success(), signal != Signal::SIGKILL);
        for (name, port, _) in processes {
            wait_until(&format!("{name} is gone"), || {
                TcpStream::connect(("127.0.0.1", port)).is_err()
            });
        }
        assert_refused(&stack.try_run(&["status"]), "is the stack running");
    }
}

#[test]
fn data_survives_a_restart_and_the_demo_accounts_are_funded_once() {
    let mut first = stack(&[]);
    transfer(&first.http(GATEWAY), "T1").ok();
    first.launcher.signal(Signal::SIGINT);
    first.launcher.wait_for_exit();
    let second = Stack::start_in(first.folder, LAUNCHER, &[]);
    let balances = ["1001", "1002", "1003"].map(|account| balance(&second.http(GATEWAY), account));
    assert_eq!(balances, [999_900.0, 1_001_034.5, 1_000_000.0]);
}

#[test]
fn a_bank_that_has_accounts_of_its_own_gets_no_demo_money() {
    let folder = tempdir().unwrap();
    let url = format!("sqlite://{}/real.db", folder.path().display());
    let database = [("DATABASE_URL", &*url)];
    let accounts = chassis::Background::start(&database, account_service::start).unwrap();
    let real = serde_json::json!({"accountNumber": "1002", "accountType": "", "accountName": "", "address": ""});
    testkit::Http::new(accounts.address()).post("/banking/account/createAccount", real).ok();
    drop(accounts);
    let stack = stack(&database);
    assert_eq!(stack.http(GATEWAY).get("/overview/1001").status, 404);
    assert_eq!(balance(&stack.http(GATEWAY), "1002"), 0.0);
}

#[test]
fn a_taken_port_or_a_bad_setting_stops_the_start_and_is_named() {
    let running = stack(&[]);
    let launch = |offset: u16, variable: (&str, &str)| {
        let mut command = Command::new(LAUNCHER);
        let folder = tempdir().unwrap();
        command.args(["--port-offset", &offset.to_string(), "--data-dir"]).arg(folder.path());
        command.env(variable.0, variable.1).output().unwrap()
    };
    let gateway_port = GATEWAY + running.offset;
    assert_refused(
        &launch(running.offset, ("TOKENS", "1")),
        &format!("port {gateway_port}, which gateway needs"),
    );
    assert_refused(&running.try_run(&["--port-offset", "1"]), "another stack is running");

    running.run(&["stop", "bank-rates"]);
    let _squatter = TcpListener::bind(("127.0.0.1", 5056 + running.offset)).unwrap();
    assert_refused(&running.try_run(&["start", "bank-rates"]), "which bank-rates needs");

    // Off the grid that other tests' stacks use, so that none of them can be in the way.
    assert_refused(&launch(running.offset + 64, ("TOKENS", "many")), "TOKENS");
}

#[test]
fn a_second_terminal_stops_and_starts_a_process_and_is_told_the_choices() {
    let stack = stack(&[]);
    assert!(stack.run(&["stop", "target-finder"]).contains("stopped"));
    assert!(stack.pid("target-finder").is_none() && !stack.http(8083).is_ready());
    stack.run(&["start", "target-finder"]);
    assert!(stack.pid("target-finder").is_some() && stack.http(8083).is_ready());
    assert_refused(&stack.try_run(&["stop", "finder"]), "target-finder");
    assert_refused(&stack.try_run(&["fault", "tax", "sad"]), "flaky");
}

#[test]
fn a_config_file_in_the_working_directory_is_not_the_tax_services() {
    let folder = tempdir().unwrap();
    std::fs::write(folder.path().join("config.yaml"), "someone: else's").unwrap();
    let own = folder.path().join(".breakwater/tax-service");
    std::fs::create_dir_all(&own).unwrap();
    std::fs::write(own.join("config.prod.yaml"), "defaultYear: 2024").unwrap();
    let flat = Upstream::start(|_| Answer::text(200, r#"{"tax_brackets":[{"min":0,"rate":0.5}]}"#));
    std::fs::write(
        own.join("config.yaml"),
        format!("taxCalculator: {{baseUrl: '{}'}}", flat.url()),
    )
    .unwrap();
    let stack = Stack::start_in(folder, LAUNCHER, &[]);
    assert_eq!(stack.http(8081).get("/income-salary?salary=1").ok()["year"], 2024);
    assert_eq!(stack.http(8082).get("/income-salary?salary=10").ok()["tax"], 5);
}

#[test]
fn with_the_settings_that_kubernetes_gives_it_every_banking_route_needs_the_key() {
    // The SHA-256 of `open sesame`.
    let hash = "sha256:41ef4bb0b23661e66301aac36066912dac037827b4ae63a7b1165a5aa93ed4eb";
    let stack =
        stack(&[("BANKING_AUTH", "banking"), ("BANKING_API_KEY_HASH", hash), ("DOCS", "off")]);
    let gateway = stack.http(GATEWAY);
    let banking = ["account/getBankAccounts", "rates/crossRate", "fundTransfer/getTransactions"];
    let banking = banking.map(|path| format!("/banking/{path}"));
    for path in banking.iter().map(String::as_str).chain(["/overview/1001", "/actuator/health"]) {
        let with = |key| gateway.request("GET", path).header("x-api-key", key).send().status;
        assert_eq!([gateway.get(path).status, with("open barley")], [401, 401], "{path}");
        assert!([200, 405].contains(&with("open sesame")), "{path}");
    }
    gateway.get("/joke").ok();
    assert_eq!(gateway.get("/docs/transfers.json").status, 404);
}

#[test]
fn a_terminals_ctrl_c_reaches_the_launcher_alone_so_that_it_can_stop_the_gateway_first() {
    let stack = stack(&[]);
    let group = |pid: u32| getpgid(Some(Pid::from_raw(pid as i32))).unwrap();
    for (name, _, pid) in stack.processes() {
        assert_ne!(group(pid), group(stack.launcher.pid()), "{name}");
    }
}
