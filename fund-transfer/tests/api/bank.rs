//! A database, scripted neighbours, and real fund-transfer processes on them.

use std::process::{Command, Output};

use serde_json::{Value, json};
use sql::{Database, Limits};
use testkit::{
    Answer, Http, Postgres, Process, Reply, Seen, TempDir, Upstream, free_port, tempdir,
};

pub(crate) const BASE: &str = "/banking/fundTransfer";

pub(crate) fn program() -> String {
    std::env::var("CARGO_BIN_EXE_fund-transfer").unwrap()
}

pub(crate) struct Bank {
    pub url: String,
    pub postgres: Option<Postgres>,
    pub accounts: Upstream,
    pub rates: Upstream,
    _folder: Option<TempDir>,
}

/// An account exists if its number starts with a currency and a dash, as in `usd-1`.
fn account(seen: &Seen) -> Answer {
    match seen.target.rsplit('/').next().unwrap().split_once('-') {
        Some((currency, _)) => Answer::json(200, json!({"currency": currency.to_uppercase()})),
        None => Answer::status(404),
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
        Self::new(format!("sqlite://{}/ledger.db", folder.path().display()), None, Some(folder))
    }

    pub(crate) fn on_postgres() -> Self {
        let server = Postgres::start();
        Self::new(server.url(), Some(server), None)
    }

    fn new(url: String, postgres: Option<Postgres>, _folder: Option<TempDir>) -> Self {
        let (accounts, rates) = (Upstream::start(account), Upstream::start(flat_rate));
        Self { url, postgres, accounts, rates, _folder }
    }

    pub(crate) fn start(&self) -> Replica {
        self.launch(&mut Command::new(program()), free_port())
    }

    pub(crate) fn start_with(&self, variables: &[(&str, &str)]) -> Replica {
        self.launch(Command::new(program()).envs(variables.iter().copied()), free_port())
    }

    pub(crate) fn launch(&self, command: &mut Command, port: u16) -> Replica {
        command.env("PORT", port.to_string()).env("DATABASE_URL", &self.url).env("WORKERS", "2");
        command.env("ACCOUNT_SERVICE_URL", self.accounts.url());
        let mut process = Process::spawn(command.env("BANK_RATES_URL", self.rates.url()));
        let http = Http::port(port);
        process.wait_until("it is ready", |_| http.is_ready());
        Replica { process, http }
    }

    /// Runs the program with `args` to its end.
    pub(crate) fn run(&self, args: &[&str]) -> Output {
        let mut command = Command::new(program());
        command.args(args).env("PORT", "0").env("DATABASE_URL", &self.url).output().unwrap()
    }

    #[track_caller]
    pub(crate) fn assert_audit_passes(&self) -> String {
        let audit = self.run(&["audit"]);
        assert!(audit.status.success(), "{audit:?}");
        String::from_utf8(audit.stdout).unwrap()
    }

    /// Goes behind the service's back, as an operator might.
    pub(crate) fn sql(&self, script: &str) -> Result<(), sql::Error> {
        let database = Database::new(self.url.parse().unwrap(), Limits::SERVICE);
        actix_web::rt::System::new().block_on(database.run(async |db| db.script(script).await))
    }
}

pub(crate) struct Replica {
    pub process: Process,
    pub http: Http,
}

pub(crate) fn transfer_body(id: &str, from: &str, to: &str, amount: impl Into<Value>) -> Value {
    json!({"transactionId": id, "accountFrom": from, "accountTo": to, "amount": amount.into()})
}

impl Replica {
    pub(crate) fn post(&self, action: &str, body: impl ToString) -> Reply {
        self.http.post(&format!("{BASE}/{action}"), body)
    }

    pub(crate) fn get(&self, path: &str) -> Reply {
        self.http.get(&format!("{BASE}/{path}"))
    }

    pub(crate) fn transfer(
        &self,
        id: &str,
        from: &str,
        to: &str,
        amount: impl Into<Value>,
    ) -> Reply {
        self.post("newFundTransferRequest", transfer_body(id, from, to, amount))
    }

    pub(crate) fn cash(
        &self,
        action: &str,
        id: &str,
        account: &str,
        amount: impl Into<Value>,
    ) -> Reply {
        self.post(action, json!({"transactionId": id, "account": account, "amount": amount.into()}))
    }

    pub(crate) fn fund(&self, account: &str, amount: i64) {
        self.cash("deposit", &format!("fund-{account}"), account, amount).ok();
    }

    pub(crate) fn balance(&self, account: &str) -> Value {
        self.get(&format!("getBalance/{account}")).ok()["balance"].clone()
    }

    /// The ids on each page of a list, following its links.
    pub(crate) fn pages(&self, first: &str) -> Vec<Vec<String>> {
        let (mut next, mut pages) = (Some(format!("{BASE}/{first}")), Vec::new());
        while let Some(path) = next {
            let page = self.http.get(&path);
            let id = |row: &Value| row["transactionId"].as_str().unwrap().to_owned();
            pages.push(page.ok().as_array().unwrap().iter().map(id).collect());
            next = page.header("link").map(|link| link[1..link.find('>').unwrap()].to_owned());
        }
        pages
    }
}

pub(crate) fn was_replayed(reply: &Reply) -> bool {
    reply.header("idempotent-replayed") == Some("true")
}
