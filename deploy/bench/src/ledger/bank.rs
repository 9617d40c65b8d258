//! The three banking services with their default settings, and funded accounts.

use std::process::Command;

use serde_json::json;
use testkit::{Http, Postgres, TempDir};

use super::Store;
use crate::rig::{
    Server, built,
    wrk::{Summary, Wrk},
};

const BASE: &str = "/banking/fundTransfer";

/// Lua that picks `payer` and `payee`. Accounts 0 to 49 hold dollars, and 50 to 74 rupees.
pub(super) const SPREAD: &str =
    "payer = math.random(0, 49); payee = (payer + math.random(49)) % 50";
pub(super) const ONE_PAYER: &str = "payer = 0; payee = math.random(49)";
pub(super) const CONVERTING: &str = "payer = math.random(0, 24); payee = math.random(50, 74)";

pub(super) struct Bank {
    pub(super) transfers: Server,
    _neighbours: [Server; 2],
    ledger_url: String,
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
                "accountName": "Test", "address": "1 Main St", "currency": currency});
            opening.post("/banking/account/createAccount", application).ok();
            let deposit = json!({"transactionId": number, "account": number, "amount": 1e10});
            funding.post(&format!("{BASE}/deposit"), deposit).ok();
        }
        Self {
            transfers,
            _neighbours: [accounts, rates],
            ledger_url,
            _postgres: postgres,
            _folder: folder,
        }
    }

    /// Ids are random, as the baseline's are, which is the worst case for their index.
    pub(super) fn transfer(&self, accounts: &str, connections: u32, seconds: u32) -> Summary {
        let script = format!(
            r#"math.randomseed({seed})
            local function hex() return string.format("%08x", math.random(0, 0x7fffffff)) end
            local headers = {{["content-type"] = "application/json"}}
            request = function()
              local payer, payee; {accounts}
              return wrk.format("POST", nil, headers, string.format(
                '{{"transactionId":"%s","accountFrom":"%d","accountTo":"%d","amount":1.50}}',
                hex() .. hex() .. hex() .. hex(), payer, payee))
            end"#,
            seed = fastrand::u64(..1 << 52),
        );
        let url = self.transfers.url(&format!("{BASE}/newFundTransferRequest"));
        Wrk { url, connections, seconds, script }.run_clean()
    }

    /// Milliseconds for a page of 20 from one account's history.
    pub(super) fn page_time(&self) -> f64 {
        let url = self.transfers.url(&format!("{BASE}/getTxnForAccount/7?limit=20"));
        let pages = Wrk { connections: 1, ..Wrk::new(url) }.run_clean();
        pages.seconds * 1e3 / pages.requests as f64
    }

    /// Stores `count` transfers, in a ring.
    pub(super) fn seed(&self, count: usize) {
        let http = Http::port(self.transfers.port);
        for n in 0..count {
            let transfer = json!({"transactionId": format!("seed-{n}"), "amount": 1,
                "accountFrom": (n % 50).to_string(), "accountTo": ((n + 1) % 50).to_string()});
            http.post(&format!("{BASE}/newFundTransferRequest"), transfer).ok();
        }
    }

    /// A figure counts only if the books balance and hold every transfer that was answered.
    pub(super) fn assert_holds(&self, answered: u64) {
        let mut audit = Command::new(built("fund-transfer"));
        let audit =
            audit.arg("audit").env("DATABASE_URL", &self.ledger_url).output().expect("the audit");
        let printed = String::from_utf8_lossy(&audit.stdout);
        let postings =
            printed.strip_prefix("audit passed: ").and_then(|rest| rest.split(' ').next());
        let postings = postings.and_then(|count| count.parse::<u64>().ok());
        assert!(postings >= Some(answered), "{answered} were answered, but: {audit:?}");
    }
}
