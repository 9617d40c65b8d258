//! The stack in containers. These tests use the stack's real ports, so they run one at a time.

use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;

use serde_json::json;
use testkit::{Http, wait_until};

use crate::deployment::Deployment;
use crate::walkthroughs::tell_jokes_for_three_seconds;
use crate::{GATEWAY, balance, repository, transfer, try_transfer};

/// Not the user's project, whose volumes a test must never remove.
const PROJECT: &str = "breakwater-test";
const SECOND_GATEWAY: u16 = 8180;
const READS: [&str; 4] =
    ["/income-salary?salary=1", "/joke", "/overview/1001", "/banking/account/getBankAccounts"];

pub(crate) struct Compose {
    files: &'static str,
    variables: Vec<(String, String)>,
}

fn succeed(command: &mut Command) -> String {
    let output = command.output().expect("Docker on PATH");
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

fn docker(words: &[&str]) -> String {
    succeed(Command::new("docker").args(words))
}

impl Compose {
    fn with(files: &'static str, variables: &[(&str, &str)]) -> Self {
        let variables = variables.iter().map(|(name, value)| (name.to_string(), value.to_string()));
        let compose = Self { files, variables: variables.collect() };
        compose.run(&["up", "--detach", "--wait"]);
        compose
    }

    fn command(&self, words: &[&str]) -> Command {
        let program = std::env::var("COMPOSE").unwrap_or("docker compose".into());
        let mut program = program.split_whitespace();
        let mut command = Command::new(program.next().expect("a program in COMPOSE"));
        command
            .args(program)
            .args(["--project-name", PROJECT])
            .args(words)
            .current_dir(repository(""));
        command.env("COMPOSE_FILE", self.files).envs(self.variables.clone());
        command
    }

    fn run(&self, words: &[&str]) -> String {
        succeed(&mut self.command(words))
    }
}

impl Drop for Compose {
    fn drop(&mut self) {
        // A test that has failed should not also fail here.
        let _ = self.command(&["down", "--volumes", "--remove-orphans", "--timeout", "2"]).output();
    }
}

impl Deployment for Compose {
    fn up(variables: &[(&str, &str)]) -> Self {
        Self::with("docker-compose.yml", variables)
    }

    fn http(&self, port: u16) -> Http {
        Http::port(port)
    }

    fn switch(&self, verb: &str, service: &str) {
        self.run(&[verb, service]);
        let container = self.run(&["ps", "--all", "--quiet", service]);
        let health = || docker(&["inspect", "--format", "{{.State.Health.Status}}", &container]);
        wait_until("it is healthy", || verb == "stop" || health() == "healthy");
    }

    fn fault(&self, api: &str, mode: &str) {
        self.http(5001).request("PUT", &format!("/faults/{api}/{mode}")).body("").send().ok();
    }
}

#[test]
#[ignore = "needs Docker: make compose-test"]
fn data_survives_down_and_up_and_jokes_survive_redis() {
    let compose = Compose::up(&[]);
    transfer(&compose.http(GATEWAY), "T1").ok();
    compose.run(&["down"]);
    compose.run(&["up", "--detach", "--wait"]);
    assert_eq!(balance(&compose.http(GATEWAY), "1001"), 999_900.0);
    tell_jokes_for_three_seconds(&compose, || drop(compose.run(&["kill", "redis"])));

    wait_until("Prometheus scrapes every service", || {
        let targets = compose.http(9091).get("/api/v1/targets").ok();
        let targets = targets["data"]["activeTargets"].as_array().unwrap().iter();
        targets.filter(|target| target["health"] == "up").count() == 9
    });
}

/// Reads and transfers through both gateways, until told to stop.
#[derive(Default)]
struct Load {
    stop: AtomicBool,
    rounds: AtomicU64,
    transfers: AtomicU64,
}

impl Load {
    /// Gives the reads that failed.
    fn read(&self, gateway: &Http) -> Vec<String> {
        let mut failures = Vec::new();
        while !self.stop.load(SeqCst) {
            for path in READS {
                match gateway.request("GET", path).try_send() {
                    Ok(reply) if reply.status == 200 => {}
                    other => failures.push(format!("{path}: {other:?}")),
                }
            }
            self.rounds.fetch_add(1, SeqCst);
        }
        failures
    }

    fn write(&self, gateway: &Http) {
        while !self.stop.load(SeqCst) {
            pay(gateway, self.transfers.fetch_add(1, SeqCst));
            // The gateway never repeats a POST that may have arrived, so these may fail, but not be wrong.
            for path in ["/target", "/find"] {
                let reply = gateway.post(path, json!({"data": [1, 2], "target": 3}));
                assert!(reply.status >= 500 || reply.ok()["values"] == json!([1, 2]));
            }
        }
    }

    fn wait_for_more(&self) {
        let enough = self.rounds.load(SeqCst) + 40;
        wait_until("more reads have been made", || self.rounds.load(SeqCst) > enough);
    }
}

/// Transfer `number` moves 1 from 1001 to 1003. Whether it was acknowledged.
fn pay(gateway: &Http, number: u64) -> bool {
    try_transfer(gateway, &format!("R{number}"), ["1001", "1003"], 1)
        .is_some_and(|reply| reply.status == 200)
}

fn break_one_replica_in_every_way(compose: &Compose, service: &str, load: &Load) {
    let replicas = compose.run(&["ps", "--quiet", service]);
    let (victim, network) =
        (replicas.lines().next().expect("a replica"), format!("{PROJECT}_default"));
    let faults: [(&[&str], &[&str]); 4] = [
        (&["kill"], &["start"]),
        (&["pause"], &["unpause"]),
        (
            &["network", "disconnect", &network],
            &["network", "connect", "--alias", service, &network],
        ),
        (&["stop"], &["start"]),
    ];
    for (fault, cure) in faults {
        for words in [fault, cure] {
            docker(&[words, &[victim]].concat());
            load.wait_for_more();
        }
    }
}

#[test]
#[ignore = "needs Docker: make compose-test"]
fn with_replicas_no_read_fails_no_money_is_lost_and_one_limit_holds() {
    let roomy = [("TOKENS", "1000000"), ("REQUESTS", "1000000"), ("WORKERS", "1")];
    let compose = Compose::with("docker-compose.yml:deploy/compose/replicas.yml", &roomy);
    let gateways = [GATEWAY, SECOND_GATEWAY].map(Http::port);
    let load = Load::default();
    let failures = thread::scope(|scope| {
        let readers = gateways.each_ref().map(|gateway| scope.spawn(|| load.read(gateway)));
        gateways.iter().for_each(|gateway| drop(scope.spawn(|| load.write(gateway))));
        let faults = scope.spawn(|| {
            let services = "fund-transfer account-service bank-rates tax-service joke-service target-finder target-router";
            services.split(' ').for_each(|service| break_one_replica_in_every_way(&compose, service, &load));
        });
        let outcome = faults.join();
        load.stop.store(true, SeqCst);
        outcome.unwrap();
        readers.map(|reader| reader.join().unwrap()).concat()
    });
    let sent = load.transfers.load(SeqCst);
    println!("{} reads and {sent} transfers", load.rounds.load(SeqCst) * READS.len() as u64);
    assert_eq!(failures, [""; 0]);

    for number in 0..sent {
        wait_until("the id is accepted again", || pay(&gateways[number as usize % 2], number));
    }
    let balances = ["1001", "1003"].map(|account| balance(&gateways[0], account));
    assert_eq!(balances, [1e6 - sent as f64, 1e6 + sent as f64]);
    compose.run(&["exec", "fund-transfer", "program", "audit"]);

    let open = |turn: usize| gateways[turn % 2].post("/banking/account/createAccount", "{}").status;
    assert_eq!((0..40).map(open).filter(|status| *status != 429).count(), 20);
}
