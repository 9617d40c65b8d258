//! Databases that the programs of format 1 wrote. `format-1/write.sh` shows how.

use std::{fs, path::PathBuf};

use serde_json::{Value, json};
use testkit::wait_until;

use crate::{
    bank::Bank,
    client::{each, was_replayed},
};

on_both_databases!(format_1_opens_whole);

fn fixture(name: &str) -> PathBuf {
    [&std::env::var("CARGO_MANIFEST_DIR").unwrap(), "tests/format-1", name].iter().collect()
}

/// Gives the URL of the accounts, and the requests that were made with their responses.
fn load(bank: &Bank) -> (String, Vec<Value>) {
    let (accounts, log) = if bank.postgres.is_some() {
        bank.sql(&fs::read_to_string(fixture("postgres.sql")).unwrap()).unwrap();
        (bank.url.clone(), "postgres.jsonl")
    } else {
        for file in ["ledger.db", "accounts.db"] {
            fs::copy(fixture(file), bank.folder.path().join(file)).unwrap();
        }
        (bank.url.replace("ledger.db", "accounts.db"), "sqlite.jsonl")
    };
    let log = fs::read_to_string(fixture(log)).unwrap();
    (accounts, log.lines().map(|line| line.parse().unwrap()).collect())
}

fn instant(time: &Value) -> Option<jiff::Timestamp> {
    time.as_str()?.parse().ok()
}

fn format_1_opens_whole(mut bank: Bank) {
    let (accounts_url, log) = load(&bank);
    assert!(String::from_utf8_lossy(&bank.run(&["audit"]).stderr).contains("it is in format 1"));
    let (_accounts, accounts) = bank.real_accounts(&accounts_url);
    let service = bank.start();
    let listed = || accounts.get("/banking/account/getBankAccounts").ok();
    assert_eq!(each(&listed(), "accountName"), json!(vec!["Zoë O'Neil"; 5]));
    assert_eq!(each(&listed(), "accountType"), json!(vec!["Savings"; 5]));
    let marks = json!([true, true, true, true, false]);
    wait_until("the funded accounts are marked", || each(&listed(), "inLedger") == marks);
    assert!(bank.assert_audit_passes().contains("6 postings, 18 entries, 4 accounts; compared"));

    // A client that sent a request through the gateway before the upgrade has a name after it.
    let key = service.named("client", "bank:admin");
    (0..12).for_each(|id| drop(key.cash("deposit", &format!("new{id}"), "1005", 1).ok()));
    for (client, made) in
        [&key, &service].into_iter().flat_map(|it| log.iter().map(move |made| (it, made)))
    {
        let again = client.post(made["action"].as_str().unwrap(), &made["request"]);
        let (mut first, mut second) = (made["response"].clone(), again.json());
        assert_eq!(instant(&first["createdAt"].take()), instant(&second["createdAt"].take()));
        second.as_object_mut().unwrap().remove("code");
        assert_eq!((was_replayed(&again), second), (true, first));
    }
    assert!(!was_replayed(&service.cash("deposit", "new0", "1005", 1)));
    service.named("alice", "").get("getTransaction/T1").assert_code(404, "unknown_transaction");

    let balances = ["1001", "1002", "1003", "1004", "funding:KWD", "exchange:USD"]
        .map(|it| service.balance(it));
    assert_eq!(json!(balances), json!([897, 30, 1, 1000000001034.499, -999999999999.999, -30.97]));
    let statement = service.get("getStatement/1002").ok();
    assert_eq!(each(&statement["entries"], "balance"), json!([31.04, 30.97, 30]));
    let as_of =
        |step: usize| format!("1001?asOf={}", log[step]["response"]["createdAt"].as_str().unwrap());
    assert_eq!([0, 2, 5, 6].map(|step| service.balance(&as_of(step))), [1000, 997, 997, 897]);
    assert_eq!(
        each(&service.get("getEvents?limit=6").ok(), "transactionId"),
        json!(["D1", "D2", "T1", "T2", "W1", "T4"])
    );

    // Format 1 rounded this payment up, and its refund takes back all that it gave.
    assert_eq!(key.refund("R", "T2", Value::Null).ok()["sourceAmount"], 1);
    bank.assert_audit_passes();
}
