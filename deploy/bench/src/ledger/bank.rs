//! The three banking services with their default settings, and funded accounts.

use std::{cell::Cell, process::Command};

use serde_json::json;
use testkit::{Http, Postgres, TempDir};

use super::{Store, load::Load};
use crate::rig::{Server, built, wrk::Wrk};

pub(super) const BASE: &str = "/banking/fundTransfer";
/// Owns every account. Accounts 0 to 49 hold dollars, and 50 to 74 rupees.
pub(super) const OWNER: &str = "shop";

pub(super) struct Bank {
    pub(super) transfers: Server,
    _neighbours: [Server; 2],
    ledger_url: String,
    /// How many postings clients have been told of.
    pub(super) answered: Cell<u64>,
    _postgres: Option<Postgres>,
    _folder: TempDir,
}

impl Bank {
    pub(super) fn start(store: Store) -> Self {
        let folder = testkit::tempdir().expect("a folder for the data");
        let postgres = matches!(store, Store::Postgres).then(Postgres::start);
        let url = |name: &str| match &postgres {
            Some(server) => server.create_database(name),
            None => format!("sqlite://{}/{name}.db", folder.path().display()),
        };
        let ledger_url = url("ledger");
        let rates = Server::service(&mut Command::new(built("bank-rates")));
        let accounts = Server::service(
            Command::new(built("account-service")).env("DATABASE_URL", url("accounts")),
        );
        let transfers = Server::service(
            Command::new(built("fund-transfer"))
                .env("DATABASE_URL", &ledger_url)
                .env("BANK_RATES_URL", rates.url(""))
                .env("ACCOUNT_SERVICE_URL", accounts.url("")),
        );
        let (opening, funding) = (Http::port(accounts.port), Http::port(transfers.port));
        for account in 0..75 {
            let (number, currency) =
                (account.to_string(), if account < 50 { "USD" } else { "INR" });
            let application = json!({"accountNumber": number, "accountType": "Savings",
                "accountName": "Test", "address": "1 Main St", "currency": currency, "owner": OWNER});
            opening.post("/banking/account/createAccount", application).ok();
            let deposit = json!({"transactionId": number, "account": number, "amount": 1e10});
            funding.post(&format!("{BASE}/deposit"), deposit).ok();
        }
        Self {
            transfers,
            _neighbours: [accounts, rates],
            ledger_url,
            answered: Cell::new(0),
            _postgres: postgres,
            _folder: folder,
        }
    }

    /// Postings a second.
    pub(super) fn rate(&self, load: Load, connections: u32, seconds: u32) -> f64 {
        let run = Wrk { url: self.transfers.url("/"), connections, seconds, script: load.script() }
            .run_clean();
        let postings = run.requests * load.postings_per_request();
        self.answered.set(self.answered.get() + postings);
        postings as f64 / run.seconds
    }

    /// Milliseconds for one read of `path`.
    pub(super) fn read_time(&self, path: &str) -> f64 {
        let url = self.transfers.url(&format!("{BASE}/{path}"));
        let reads = Wrk { connections: 1, seconds: 1, ..Wrk::new(url) }.run_clean();
        reads.seconds * 1e3 / reads.requests as f64
    }

    /// Stores `count` transfers, in a ring.
    pub(super) fn seed(&self, count: usize) {
        let http = Http::port(self.transfers.port);
        for n in 0..count {
            let transfer = json!({"transactionId": format!("{:032x}", fastrand::u128(..)), "amount": 1.5,
                "accountFrom": (n % 50).to_string(), "accountTo": ((n + 1) % 50).to_string()});
            http.post(&format!("{BASE}/newFundTransferRequest"), transfer).ok();
        }
        self.answered.set(self.answered.get() + count as u64);
    }

    /// The time of the posting in the middle of the ledger.
    pub(super) fn midpoint(&self) -> String {
        let path = format!("{BASE}/getEvents?limit=1&after={}", self.answered.get() / 2);
        let events = Http::port(self.transfers.port).get(&path).ok();
        events[0]["createdAt"].as_str().expect("an event").to_owned()
    }

    /// A figure counts only if the books balance and hold every posting that was answered.
    pub(super) fn assert_holds(&self) {
        assert_audit_finds(&self.ledger_url, self.answered.get());
    }
}

pub(super) fn assert_audit_finds(ledger_url: &str, at_least: u64) {
    let mut audit = testkit::clean_command(built("fund-transfer"));
    let audit = audit.arg("audit").env("DATABASE_URL", ledger_url).output().expect("the audit");
    let printed = String::from_utf8_lossy(&audit.stdout);
    let postings = printed.strip_prefix("audit passed: ").and_then(|rest| rest.split(' ').next());
    let postings = postings.and_then(|count| count.parse::<u64>().ok());
    assert!(postings >= Some(at_least), "{at_least} were answered, but: {audit:?}");
}
