use crate::bank::Bank;

on_both_databases!(
    a_wrong_balance_or_a_stray_entry_is_named,
    history_cannot_be_rewritten,
    a_database_from_a_newer_release_is_refused_by_name,
);

fn failed_audit(bank: &Bank) -> String {
    let audit = bank.run(&["audit"]);
    assert_eq!(audit.status.code(), Some(1), "{audit:?}");
    String::from_utf8(audit.stdout).unwrap()
}

fn a_wrong_balance_or_a_stray_entry_is_named(bank: Bank) {
    let service = bank.start();
    service.fund("usd-1", 10);
    service.transfer("T", "usd-1", "inr-2", 1).ok();
    bank.sql("UPDATE balances SET balance = balance + 1 WHERE account = 'inr-2'").unwrap();
    let report = failed_audit(&bank);
    assert!(report.contains("account inr-2") && !report.contains("usd-1"), "{report}");

    // An entry that agrees with the wrong balance still has no posting and no other side.
    bank.sql("INSERT INTO entries (account, seq, amount, currency) VALUES ('inr-2', 9, 1, 'INR')")
        .unwrap();
    let report = failed_audit(&bank);
    assert!(report.contains("account inr-2") && report.contains("currency INR"), "{report}");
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
