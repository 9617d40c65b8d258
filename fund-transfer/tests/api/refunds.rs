use serde_json::{Value, json};
use testkit::Answer;

use crate::{bank::Bank, client::was_replayed};

on_both_databases!(
    a_null_amount_is_refused_and_moves_nothing,
    refunds_use_their_payments_rate_and_never_exceed_it,
    a_refund_that_the_payee_cannot_cover_is_final_and_counts_for_nothing,
);

fn refunds_use_their_payments_rate_and_never_exceed_it(bank: Bank) {
    let service = bank.start();
    service.fund("inr-1", 100);
    service.transfer("T", "inr-1", "usd-2", 100).ok();
    bank.rates.set(|_| Answer::json(200, json!({"crossRate": 2})));
    let part = service.refund("R1", "T", 40);
    let expected = json!({
        "transactionId": "R1", "type": "refund", "accountFrom": "usd-2", "accountTo": "inr-1",
        "amount": 40, "sourceAmount": 413.8, "fromCurrency": "USD", "toCurrency": "INR",
        "crossRate": 10.345, "originalId": "T", "createdAt": part.ok()["createdAt"],
    });
    assert_eq!(part.ok(), expected);
    assert_eq!(service.refund("R1", "T", "40.0").body, part.body);
    service.refund("R1", "T", Value::Null).assert_code(422, "id_reused");
    assert_eq!(service.get("getTransaction/T").ok()["refunded"], 40);
    service.refund("R2", "T", 60.01).assert_problem(422, "only 60 of T is left");
    for not_a_payment in ["R1", "fund-inr-1", "absent"] {
        service.refund("R2", not_a_payment, 1).assert_code(422, "unknown_transaction");
    }
    assert_eq!(service.refund("R2", "T", Value::Null).ok()["amount"], 60);
    assert!(was_replayed(&service.refund("R2", "T", Value::Null)));
    service.refund("R3", "T", Value::Null).assert_code(422, "amount_exceeds_payment");
    let balances = ["inr-1", "usd-2", "exchange:INR", "exchange:USD"].map(|it| service.balance(it));
    assert_eq!(balances, [100, 0, 0, 0]);
    bank.assert_audit_passes();
}

fn a_refund_that_the_payee_cannot_cover_is_final_and_counts_for_nothing(bank: Bank) {
    let service = bank.start();
    service.fund("usd-1", 10);
    service.transfer("T", "usd-1", "usd-2", 10).ok();
    service.hold("H", "usd-2", "usd-3", 1).ok();
    service.refund("R1", "T", Value::Null).assert_code(422, "insufficient_funds");
    service.void("V", "H").ok();
    let again = service.refund("R1", "T", Value::Null);
    assert!(again.status == 422 && was_replayed(&again));
    assert_eq!(service.refund("R2", "T", Value::Null).ok()["amount"], 10);
    bank.assert_audit_passes();
}

fn a_null_amount_is_refused_and_moves_nothing(bank: Bank) {
    let service = bank.start();
    service.fund("usd-1", 30);
    service.transfer("T", "usd-1", "usd-2", 10).ok();
    service.hold("H", "usd-1", "usd-2", 5).ok();
    for (action, field, id) in [("refund", "originalId", "T"), ("capture", "holdId", "H")] {
        let body = json!({"transactionId": "N", field: id, "amount": null});
        service.post(action, body).assert_problem(400, "amount must not be null");
    }
    assert_eq!(service.balance("usd-2"), 10);
}
