use crate::bank::Bank;

on_both_databases!(
    a_wrong_balance_or_a_stray_entry_is_named,
    a_broken_hold_refund_or_state_is_named,
    history_cannot_be_rewritten,
    a_database_from_a_newer_release_is_refused_by_name,
);

fn a_wrong_balance_or_a_stray_entry_is_named(bank: Bank) {
    let service = bank.start();
    service.fund("usd-1", 10);
    service.transfer("T", "usd-1", "inr-2", 1).ok();
    bank.sql("UPDATE balances SET balance = balance + 1 WHERE account = 'inr-2'").unwrap();
    let report = bank.failed_audit();
    assert!(report.contains("account inr-2") && !report.contains("usd-1"), "{report}");

    // An entry that agrees with the wrong balance still has no posting and no other side.
    bank.sql("INSERT INTO entries VALUES ('inr-2', 9, 1, 1035, 0, 0)").unwrap();
    let report = bank.failed_audit();
    assert!(report.contains("account inr-2") && report.contains("currency INR"), "{report}");
}

fn a_broken_hold_refund_or_state_is_named(bank: Bank) {
    let service = bank.start();
    service.fund("usd-1", 100);
    service.hold("open", "usd-1", "usd-2", 10).ok();
    service.hold("taken", "usd-1", "usd-2", 10).ok();
    service.capture("C", "taken", 8).ok();
    service.refund("R", "C", 5).ok();
    service.change("freeze", "F", "usd-2").ok();
    drop(service);
    bank.assert_audit_passes();
    let copy = |seq: u8, of: &str, remaining: &str| {
        format!(
            "INSERT INTO postings (seq, kind, id, client, payer, payee, source_amount, \
               source_currency, target_amount, target_currency, rate, created_at, parent, \
               parent_id, parent_client, remaining) \
             SELECT {seq}, kind, 'copy{seq}', client, payer, payee, source_amount, source_currency, \
               target_amount, target_currency, rate, created_at, parent, parent_id, parent_client, \
               {remaining} FROM postings WHERE id = '{of}'"
        )
    };
    for (damage, finding) in [
        ("UPDATE balances SET held = 0", "account usd-1: its postings leave 1000 minor units held"),
        (
            "UPDATE balances SET open_holds = 0",
            "account usd-2: its postings leave 0 minor units held and 1 holds",
        ),
        ("UPDATE balances SET state = 'open'", "account usd-2: its postings leave it frozen"),
        (
            "UPDATE ledger_head SET next_expiry = 9000000000000000",
            "posting open: the hold expires before",
        ),
        ("UPDATE holds SET amount = 1", "posting open: the hold is open, but"),
        (
            "INSERT INTO holds VALUES (3, 'usd-1', 1, 1)",
            "posting taken: it is in the table of open holds",
        ),
        (
            "INSERT INTO entries VALUES ('usd-1', 50, 0, 1, 0, 0)",
            "running balance is wrong from entry 50",
        ),
        ("DELETE FROM posting_times", "posting F: the index by time does not have it"),
        (&copy(7, "R", "0"), "posting C: its refunds add up to more than it"),
        ("", "account usd-2: posting copy7 came while it was frozen"),
        ("", "account usd-2: posting copy7 took more than was available"),
        ("", "ledger_head counts 6 postings, but there are 7"),
        (&copy(8, "C", "0"), "posting taken: the hold has ended more than once"),
        ("", "posting copy8: it does not fit"),
    ] {
        bank.sql(damage).unwrap();
        let report = bank.failed_audit();
        assert!(report.contains(finding), "{finding}: {report}");
    }
}

fn history_cannot_be_rewritten(bank: Bank) {
    bank.start().fund("usd-1", 10);
    for script in [
        "UPDATE entries SET amount = 1",
        "DELETE FROM entries",
        "UPDATE postings SET rate = '2'",
        "DELETE FROM postings",
    ] {
        assert!(bank.sql(script).unwrap_err().to_string().contains("append-only"), "{script}");
    }
}

fn a_database_from_a_newer_release_is_refused_by_name(bank: Bank) {
    drop(bank.start());
    bank.sql("UPDATE schema_versions SET version = 99").unwrap();
    for args in [&[][..], &["audit"]] {
        let refusal = bank.run(args);
        let said = String::from_utf8_lossy(&refusal.stderr);
        assert!(!refusal.status.success());
        assert!(said.contains("fund-transfer database is at schema version 99"), "{said}");
    }
}

#[test]
fn a_missing_database_does_not_pass() {
    assert_eq!(Bank::on_sqlite().run(&["audit"]).status.code(), Some(2));
}
