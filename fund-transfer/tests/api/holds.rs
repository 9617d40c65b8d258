use serde_json::{Value, json};
use testkit::{Answer, at_once, wait_until};

use crate::{
    bank::Bank,
    client::{each, transfer_body, was_replayed, with},
};

on_both_databases!(
    a_hold_reserves_money_until_it_is_captured_once_or_voided,
    a_hold_across_currencies_fixes_its_rate,
    a_hold_expires_while_no_writer_runs_or_can_write,
    more_holds_than_one_commit_takes_expire_before_a_spend_is_decided,
);

fn a_hold_reserves_money_until_it_is_captured_once_or_voided(bank: Bank) {
    let service = bank.start();
    service.fund("usd-1", 100);
    let hold = service.hold("H", "usd-1", "usd-2", 60);
    let time = |field: &str| hold.ok()[field].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert_eq!(time("expiresAt").duration_since(time("createdAt")).as_hours(), 7 * 24);
    assert_eq!(
        (service.figures("usd-1"), service.balance("usd-2")),
        ([100, 60, 40].map(Value::from), json!(0))
    );
    service.hold("H2", "usd-1", "usd-2", 41).assert_code(422, "insufficient_funds");
    service.cash("withdraw", "W", "usd-1", 41).assert_code(422, "insufficient_funds");
    let lasting = |id, time| {
        service.post("hold", with(transfer_body(id, "usd-1", "usd-2", 60), "expiresIn", time))
    };
    assert_eq!(lasting("H", "168h").body, hold.body);
    lasting("H", "15m").assert_code(422, "id_reused");
    lasting("X", "0s").assert_code(422, "invalid_expiry");
    lasting("X", "soon").assert_problem(400, "expiresIn");

    service.capture("C", "H", 60.01).assert_code(422, "amount_exceeds_hold");
    service.capture("C", "H", 0).assert_code(422, "invalid_amount");
    for not_a_hold in ["H2", "fund-usd-1", "absent"] {
        service.capture("C", not_a_hold, 1).assert_code(422, "unknown_transaction");
    }
    assert_eq!(service.capture("C", "H", 45).ok()["holdId"], "H");
    assert!(was_replayed(&service.capture("C", "H", "45.00")));
    service.capture("C", "H", Value::Null).assert_code(422, "id_reused");
    service.capture("C2", "H", 1).assert_code(422, "hold_captured");
    service.void("V", "H").assert_code(422, "hold_captured");
    assert_eq!(service.figures("usd-1"), [55, 0, 55]);

    service.hold("H3", "usd-1", "usd-2", 55).ok();
    service.void("V", "H3").ok();
    service.capture("C3", "H3", 1).assert_code(422, "hold_voided");
    assert_eq!(service.get("getTransaction/H3").ok()["state"], "voided");
    assert_eq!(service.figures("usd-1"), [55, 0, 55]);
    assert_eq!(service.pages("getTransactions"), [["C", "fund-usd-1"]]);
    assert_eq!(service.pages("getTxnForAccount/usd-2"), [["C"]]);
    bank.assert_audit_passes();
}

fn a_hold_across_currencies_fixes_its_rate(mut bank: Bank) {
    let service = bank.start();
    service.fund("usd-1", 100);
    assert_eq!(service.hold("H", "usd-1", "jpy-2", 100).ok()["amount"], 1034);
    bank.rates.set(|_| Answer::json(200, json!({"crossRate": 2})));
    service.capture("C", "H", 0.01).assert_problem(422, "converts to zero");
    bank.accounts.stop();
    let capture = service.capture("C", "H", 3).ok();
    assert_eq!([&capture["amount"], &capture["crossRate"]], [&json!(31), &json!(10.345)]);
    assert_eq!(service.figures("usd-1"), [97, 0, 97]);
    bank.assert_audit_passes();
}

fn a_hold_expires_while_no_writer_runs_or_can_write(bank: Bank) {
    let mut service = bank.start();
    service.fund("usd-1", 10);
    // Until this is dropped, no expiry can be recorded.
    let (veto, lift) = match bank.postgres {
        Some(_) => (
            "ALTER TABLE postings ADD CONSTRAINT veto CHECK (kind <> 'expiry')",
            "ALTER TABLE postings DROP CONSTRAINT veto",
        ),
        None => (
            "CREATE TRIGGER veto BEFORE INSERT ON postings WHEN new.kind = 'expiry' BEGIN SELECT RAISE(ABORT, 'no'); END",
            "DROP TRIGGER veto",
        ),
    };
    bank.sql(veto).unwrap();
    let hold = service
        .post("hold", with(transfer_body("H", "usd-1", "usd-2", 10), "expiresIn", "300ms"))
        .ok();
    service.process.kill();
    let service = bank.start();
    wait_until("it has run out", || service.get("getTransaction/H").ok()["state"] == "expired");
    let as_of =
        |field: &str| service.figures(&format!("usd-1?asOf={}", hold[field].as_str().unwrap()));
    let assert_figures = || {
        assert_eq!(
            [service.figures("usd-1"), as_of("expiresAt"), as_of("createdAt")],
            [[10, 0, 10], [10, 0, 10], [10, 10, 0]]
        );
    };
    assert_figures();

    bank.sql(lift).unwrap();
    let expiry = service.get("getEvents?after=2&wait=1m").ok();
    assert_eq!([&expiry[0]["type"], &expiry[0]["holdId"]], ["expiry", "H"]);
    assert_eq!(expiry[0]["createdAt"], hold["expiresAt"]);
    assert_figures();
    service.capture("C", "H", 1).assert_code(422, "hold_expired");
    service.cash("withdraw", "W", "usd-1", 10).ok();
    bank.assert_audit_passes();
}

fn more_holds_than_one_commit_takes_expire_before_a_spend_is_decided(bank: Bank) {
    let mut service = bank.start();
    service.fund("usd-1", 2016);
    at_once(32, |client| {
        (0..63).for_each(|turn| {
            drop(service.hold(&format!("{client}-{turn}"), "usd-1", "usd-2", 1).ok())
        });
    });
    service.process.kill();
    // The holds last a week, so the ledger's own clock is put forward.
    bank.sql("UPDATE ledger_head SET last_time = last_time + 700000000").unwrap();
    let service = bank.start();
    service.cash("withdraw", "W", "usd-1", 2016).ok();
    let kinds = each(&service.events("after=2017&limit=1000"), "type");
    assert_eq!(kinds, json!([vec!["expiry"; 2016], vec!["withdrawal"]].concat()));
    bank.assert_audit_passes();
}
