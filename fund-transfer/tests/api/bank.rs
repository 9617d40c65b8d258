//! A database, scripted neighbours, and real fund-transfer processes on them.

use std::process::{Command, Output};

use chassis::Background;
use serde_json::{Value, json};
use sql::{Database, Limits};
use testkit::{Answer, Http, Postgres, Process, Seen, TempDir, Upstream, free_port, tempdir};

use crate::client::Client;

pub(crate) fn program() -> String {
    std::env::var("CARGO_BIN_EXE_fund-transfer").unwrap()
}

pub(crate) struct Bank {
    pub url: String,
    pub postgres: Option<Postgres>,
    pub accounts: Upstream,
    pub rates: Upstream,
    /// The scripted account-service's, unless a test has started a real one.
    pub accounts_url: String,
    pub folder: TempDir,
}

/// An account exists if its number starts with a currency and a dash, as in `usd-1`. A third part
/// names its owner, as in `usd-1-alice`.
fn account(seen: &Seen) -> Answer {
    let number = seen.target.rsplit('/').next().unwrap();
    match number.split('-').collect::<Vec<_>>()[..] {
        ["instance" | "markInLedger"] => Answer::json(200, json!("only")),
        [currency, _, ref owner @ ..] => Answer::json(
            200,
            json!({"currency": currency.to_uppercase(), "owner": owner.first(),
                   "accountId": number, "inLedger": false}),
        ),
        _ => Answer::status(404),
    }
}

pub(crate) fn flat_rate(seen: &Seen) -> Answer {
    let pair: Value = serde_json::from_slice(&seen.body).unwrap();
    let rate = if pair["fromCurrency"] == pair["toCurrency"] { 1.0 } else { 10.345 };
    Answer::json(200, json!({"crossRate": rate}))
}

impl Bank {
    pub(crate) fn on_sqlite() -> Self {
        let folder = tempdir().unwrap();
        Self::new(format!("sqlite://{}/ledger.db", folder.path().display()), None, folder)
    }

    pub(crate) fn on_postgres() -> Self {
        let server = Postgres::start();
        Self::new(server.url(), Some(server), tempdir().unwrap())
    }

    fn new(url: String, postgres: Option<Postgres>, folder: TempDir) -> Self {
        let (accounts, rates) = (Upstream::start(account), Upstream::start(flat_rate));
        Self { url, postgres, accounts_url: accounts.url(), accounts, rates, folder }
    }

    pub(crate) fn start(&self) -> Replica {
        self.launch(&mut Command::new(program()), free_port())
    }

    pub(crate) fn start_with(&self, variables: &[(&str, &str)]) -> Replica {
        self.launch(Command::new(program()).envs(variables.iter().copied()), free_port())
    }

    pub(crate) fn launch(&self, command: &mut Command, port: u16) -> Replica {
        let mut replica = self.spawn(command, port);
        replica.process.wait_until("it is ready", |_| replica.http.is_ready());
        replica
    }

    /// Returns once it listens, whether or not it is ready.
    pub(crate) fn spawn(&self, command: &mut Command, port: u16) -> Replica {
        command.env("PORT", port.to_string()).env("DATABASE_URL", &self.url).env("WORKERS", "2");
        command.env("ACCOUNT_SERVICE_URL", &self.accounts_url);
        let mut process = Process::spawn(command.env("BANK_RATES_URL", self.rates.url()));
        process.wait_for_port(port);
        let http = Http::port(port);
        Replica { process, operator: Client { http: http.clone(), headers: Vec::new() }, http }
    }

    /// Starts the real account-service, on the same port each time.
    pub(crate) fn real_accounts(&mut self, database: &str) -> (Background, Http) {
        if self.accounts_url == self.accounts.url() {
            self.accounts_url = Http::port(free_port()).url();
        }
        let port = self.accounts_url.rsplit(':').next().unwrap();
        let variables = [("PORT", port), ("DATABASE_URL", database)];
        let service = Background::start(&variables, account_service::start).unwrap();
        let http = Http::new(service.address());
        (service, http)
    }

    /// Runs the program with `args` to its end.
    pub(crate) fn run(&self, args: &[&str]) -> Output {
        let mut command = Command::new(program());
        // Only the real account-service can list its accounts for the audit.
        let is_real = self.accounts_url != self.accounts.url();
        command.env("ACCOUNT_SERVICE_URL", if is_real { &*self.accounts_url } else { "" });
        command.args(args).env("PORT", "0").env("DATABASE_URL", &self.url).output().unwrap()
    }

    #[track_caller]
    pub(crate) fn assert_audit_passes(&self) -> String {
        let audit = self.run(&["audit"]);
        assert!(audit.status.success(), "{audit:?}");
        String::from_utf8(audit.stdout).unwrap()
    }

    #[track_caller]
    pub(crate) fn failed_audit(&self) -> String {
        let audit = self.run(&["audit"]);
        assert_eq!(audit.status.code(), Some(1), "{audit:?}");
        String::from_utf8(audit.stdout).unwrap()
    }

    /// Goes behind the service's back, as an operator might.
    pub(crate) fn sql(&self, script: &str) -> Result<(), sql::Error> {
        let database = Database::new(self.url.parse().unwrap(), Limits::SERVICE);
        actix_web::rt::System::new().block_on(database.run(async |db| db.script(script).await))
    }
}

/// A process, which can also be used as its operator's client.
pub(crate) struct Replica {
    pub process: Process,
    pub http: Http,
    operator: Client,
}

impl std::ops::Deref for Replica {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.operator
    }
}
