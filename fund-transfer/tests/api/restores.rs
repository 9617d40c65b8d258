//! The manual's backup and restore, and what happens when only one database comes back.

use std::{
    fs,
    process::Command,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    thread,
};

use serde_json::{Value, json};
use testkit::{Http, Postgres, at_once, wait_until};

use crate::{
    bank::{Bank, program},
    client::{was_replayed, with},
};

on_both_databases!(
    a_backup_beside_steady_writes_restores_one_moment,
    a_number_that_is_opened_again_gets_none_of_the_old_money,
    an_account_that_the_ledger_has_lost_is_not_shown_as_empty,
);

const CREATE: &str = "/banking/account/createAccount";

fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

fn back_up(bank: &Bank, url: &str) {
    let file = bank.folder.path().join("backup");
    match url.strip_prefix("sqlite://") {
        None => succeed(Postgres::program("pg_dump").args(["-Fc", "-f"]).arg(file).arg(url)),
        Some(_) if url == bank.url => {
            succeed(Command::new(program()).arg("backup").arg(file).env("DATABASE_URL", url))
        }
        // account-service is stopped, and has left its file whole.
        Some(path) => drop(fs::copy(path, file).unwrap()),
    }
}

fn restore(bank: &Bank, url: &str) {
    let file = bank.folder.path().join("backup");
    let Some(path) = url.strip_prefix("sqlite://") else {
        return succeed(
            Postgres::program("pg_restore")
                .args(["--clean", "--if-exists", "-1", "-d", url])
                .arg(file),
        );
    };
    ["-wal", "-shm"].iter().for_each(|part| drop(fs::remove_file(format!("{path}{part}"))));
    // The rename leaves the old file to any connection of this process that has not closed yet.
    fs::rename(file, path).unwrap();
}

fn accounts_database(bank: &Bank) -> String {
    let on_sqlite = || bank.url.replace("ledger.db", "accounts.db");
    bank.postgres.as_ref().map_or_else(on_sqlite, |server| server.create_database("accounts"))
}

fn application(number: &str) -> Value {
    json!({"accountNumber": number, "accountType": "", "accountName": "", "address": ""})
}

fn open(accounts: &Http, number: &str) -> Value {
    accounts.post(CREATE, application(number)).ok()
}

fn a_backup_beside_steady_writes_restores_one_moment(mut bank: Bank) {
    let (_accounts, accounts) = bank.real_accounts(&accounts_database(&bank));
    let service = bank.start();
    ["1", "2"].iter().for_each(|number| drop(open(&accounts, number)));
    service.fund("1", 1_000_000);
    service.transfer("first", "1", "2", 1).ok();
    let (stop, sent, answered) = (AtomicBool::new(false), AtomicUsize::new(0), AtomicUsize::new(0));
    let before_the_backup = thread::scope(|scope| {
        scope.spawn(|| {
            at_once(4, |_| {
                while !stop.load(Relaxed) && sent.load(Relaxed) < 20_000 {
                    service.transfer(&sent.fetch_add(1, Relaxed).to_string(), "1", "2", 1).ok();
                    answered.fetch_add(1, Relaxed);
                }
            })
        });
        wait_until("writes are steady", || answered.load(Relaxed) > 50);
        let before = answered.load(Relaxed);
        back_up(&bank, &bank.url);
        let after = sent.load(Relaxed);
        wait_until("writes go on", || answered.load(Relaxed) > after);
        stop.store(true, Relaxed);
        before
    });
    drop(service);
    restore(&bank, &bank.url);
    assert!(bank.assert_audit_passes().contains("; compared with account-service"));

    let (service, sent) = (bank.start(), sent.into_inner());
    let send_again = |id: usize| was_replayed(&service.transfer(&id.to_string(), "1", "2", 1));
    let kept: usize =
        at_once(8, |first| (first..sent).step_by(8).filter(|id| send_again(*id)).count())
            .iter()
            .sum();
    assert!((before_the_backup..sent).contains(&kept), "{before_the_backup} {kept} {sent}");
    assert_eq!(service.balance("2"), sent + 1);
}

fn a_number_that_is_opened_again_gets_none_of_the_old_money(mut bank: Bank) {
    let database = accounts_database(&bank);
    let (running, accounts) = bank.real_accounts(&database);
    open(&accounts, "kept");
    running.stop();
    back_up(&bank, &database);
    let (running, accounts) = bank.real_accounts(&database);
    let service = bank.start();
    let [_, lost] = ["taken", "lost"].map(|number| open(&accounts, number));
    ["kept", "taken", "lost"].iter().for_each(|number| service.fund(number, 100));
    running.stop();
    restore(&bank, &database);

    // fund-transfer has run throughout, and remembers the first account with this number.
    let (_running, _) = bank.real_accounts(&database);
    let accounts = Http::new(accounts.address());
    open(&accounts, "taken");
    // On a very busy machine its first question to the new account-service can time out.
    wait_until("the restart is noticed", || service.get("getBalance/taken").status != 200);
    for refused in [
        service.cash("withdraw", "W", "taken", 100),
        service.transfer("T", "kept", "taken", 1),
        service.get("getBalance/taken"),
        service.get("getStatement/taken"),
        service.get("getBalance/lost"),
    ] {
        refused.assert_code(409, "ledger_mismatch");
    }
    assert!(
        !accounts.get("/banking/account/getSpecificAccount/taken").ok()["inLedger"]
            .as_bool()
            .unwrap()
    );
    let (report, id) = (bank.failed_audit(), lost["accountId"].as_str().unwrap());
    assert!(
        report.contains("account taken: its balance belongs to") && !report.contains("kept"),
        "{report}"
    );
    assert!(
        report.contains(&format!("account lost: its balance belongs to accountId {id} in USD")),
        "{report}"
    );

    accounts.post(CREATE, with(application("lost"), "accountId", id)).ok();
    service.transfer("T", "lost", "kept", 100).ok();
}

fn an_account_that_the_ledger_has_lost_is_not_shown_as_empty(mut bank: Bank) {
    let (_accounts, accounts) = bank.real_accounts(&accounts_database(&bank));
    let service = bank.start();
    ["kept", "lost", "unused"].iter().for_each(|number| drop(open(&accounts, number)));
    service.fund("kept", 5);
    back_up(&bank, &bank.url);
    service.fund("lost", 7);
    drop(service);

    let missing = bank.url.replace("ledger.db", "missing.db");
    let missing = bank.postgres.as_ref().map_or(missing, |server| server.create_database("empty"));
    let ledger = std::mem::replace(&mut bank.url, missing);
    bank.start().get("getBalance/kept").assert_problem(409, "once kept account kept");
    bank.url = ledger;

    restore(&bank, &bank.url);
    let service = bank.start();
    assert_eq!([service.balance("kept"), service.balance("unused")], [5, 0]);
    service.get("getBalance/lost").assert_code(409, "ledger_mismatch");
    service.cash("deposit", "fund-lost", "lost", 7).assert_code(409, "ledger_mismatch");
    assert!(
        bank.failed_audit()
            .starts_with("account lost: the ledger once kept it, and has lost it\naudit FAILED")
    );

    assert_eq!(
        ["kept", "absent", "lost"].map(|it| bank.run(&["accept-loss", it]).status.code()),
        [2, 2, 0].map(Some)
    );
    service.fund("lost", 7);
    bank.assert_audit_passes();
}
