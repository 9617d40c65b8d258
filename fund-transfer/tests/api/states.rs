//! Freezing and closing.

use serde_json::Value;

use crate::{bank::Bank, client::was_replayed};

on_both_databases!(
    a_freeze_stops_money_both_ways_on_every_replica,
    only_an_empty_account_with_no_open_hold_closes,
);

fn a_freeze_stops_money_both_ways_on_every_replica(bank: Bank) {
    let (service, other) = (bank.start(), bank.start());
    let frozen = "usd-1-alice";
    [frozen, "usd-2"].iter().for_each(|account| service.fund(account, 100));
    service.hold("H", frozen, "usd-2", 5).ok();
    // So many in a row that this writer relies on what it remembers.
    (0..12).for_each(|id| drop(service.transfer(&id.to_string(), frozen, "usd-2", 1).ok()));
    assert_eq!(other.change("freeze", "F", frozen).ok()["account"], frozen);
    for refused in [
        service.transfer("X", frozen, "usd-2", 1),
        service.transfer("X", "usd-2", frozen, 1),
        service.cash("deposit", "X", frozen, 1),
        service.cash("withdraw", "X", frozen, 1),
        service.hold("X", frozen, "usd-2", 1),
        service.capture("X", "H", 1),
        service.refund("X", "0", 1),
        service.named("alice", "").change("close", "X", frozen),
    ] {
        refused.assert_code(422, "account_frozen");
    }
    assert!(was_replayed(&service.transfer("0", frozen, "usd-2", 1)));
    service.void("V", "H").ok();
    assert_eq!(service.get(&format!("getBalance/{frozen}")).ok()["state"], "frozen");

    other.change("unfreeze", "U", frozen).ok();
    assert!(was_replayed(&other.change("freeze", "F", frozen)), "and it freezes nothing again");
    service.transfer("X", frozen, "usd-2", 1).ok();
    bank.assert_audit_passes();
}

fn only_an_empty_account_with_no_open_hold_closes(bank: Bank) {
    let service = bank.start();
    service.fund("usd-1", 5);
    service.change("close", "C", "usd-1").assert_problem(422, "has money");
    service.hold("H", "usd-1", "usd-2", 5).ok();
    for account in ["usd-1", "usd-2"] {
        service.change("close", "C", account).assert_problem(422, "hold");
    }
    service.capture("P", "H", Value::Null).ok();
    service.change("close", "C", "usd-1").ok();
    assert!(was_replayed(&service.change("close", "C", "usd-1")));
    for refused in [
        service.transfer("X", "usd-2", "usd-1", 1),
        service.refund("X", "P", 1),
        service.change("unfreeze", "X", "usd-1"),
        service.change("close", "X", "usd-1"),
    ] {
        refused.assert_code(422, "account_closed");
    }
    service.change("close", "X", "nobody").assert_code(422, "unknown_account");
    assert_eq!(service.pages("getTxnForAccount/usd-1"), [["P", "fund-usd-1"]]);
    bank.assert_audit_passes();
}
