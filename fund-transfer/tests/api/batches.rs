use serde_json::{Value, json};
use testkit::Answer;

use crate::{
    bank::Bank,
    client::{each, transfer_body, was_replayed, with},
};

on_both_databases!(
    an_atomic_batch_moves_all_or_nothing,
    an_independent_batch_gives_each_transfer_its_own_result,
    a_full_batch_is_safe_to_send_again_and_to_overlap,
);

fn an_atomic_batch_moves_all_or_nothing(bank: Bank) {
    let service = bank.start();
    service.fund("usd-1", 100);
    let (payment, fee) = (transfer_body("P", "usd-1", "inr-2", 100), |id, to, amount| {
        transfer_body(id, "inr-2", to, amount)
    });
    for (second, code) in [
        (fee("F1", "inr-3", 2000), "insufficient_funds"),
        (fee("F2", "nobody", 1), "unknown_account"),
        (fee("F2", "inr-3", 0), "invalid_amount"),
        (fee("P", "inr-3", 1), "id_reused"),
    ] {
        let refused = service.batch(true, &[payment.clone(), second.clone()]);
        refused.assert_code(422, code);
        refused.assert_problem(
            422,
            &format!("transfers[1], {},", second["transactionId"].as_str().unwrap()),
        );
        assert_eq!(["usd-1", "inr-2", "exchange:INR"].map(|it| service.balance(it)), [100, 0, 0]);
    }
    service.fund("inr-2", 5000);
    let delayed = service.batch(true, &[payment.clone(), fee("F1", "inr-3", 2000)]);
    assert!(delayed.status == 422 && was_replayed(&delayed), "{delayed:?}");
    service.hold("H", "usd-1", "usd-2", 1).ok();
    let while_short = service.batch(true, &[payment.clone(), fee("F1", "inr-3", 2000)]);
    assert_eq!(while_short.body, delayed.body, "the payment would now fail first");
    service.void("V", "H").ok();

    let order = [payment, fee("F2", "inr-3", 6000)];
    let (first, again) = (service.batch(true, &order), service.batch(true, &order));
    assert_eq!(each(&first.ok()["results"], "status"), json!([200, 200]));
    assert_eq!((was_replayed(&first), was_replayed(&again)), (false, true));
    assert_eq!([service.balance("inr-2"), service.balance("inr-3")], [34.5, 6000.0]);
    assert!(was_replayed(&service.transfer("P", "usd-1", "inr-2", 100)));
    bank.assert_audit_passes();
}

fn an_independent_batch_gives_each_transfer_its_own_result(bank: Bank) {
    let service = bank.start();
    service.fund("usd-1", 10);
    let transfers = [
        ("a", "usd-2", 6),
        ("b", "nobody", 1),
        ("c", "usd-2", 6),
        ("a", "usd-2", 6),
        ("a", "usd-2", 1),
        ("d", "usd-2", 4),
    ];
    let transfers = transfers.map(|(id, to, amount)| transfer_body(id, "usd-1", to, amount));
    let results = service.batch(false, &transfers).ok()["results"].take();
    assert_eq!(each(&results, "transactionId"), json!(["a", "b", "c", "a", "a", "d"]));
    assert_eq!(each(&results, "status"), json!([200, 422, 422, 200, 422, 200]));
    assert_eq!(
        each(&results, "code"),
        json!([null, "unknown_account", "insufficient_funds", null, "id_reused", null])
    );
    assert_eq!(each(&results, "replayed"), json!([false, false, false, true, false, false]));
    assert_eq!(service.balance("usd-2"), 10);
    bank.assert_audit_passes();
}

fn a_full_batch_is_safe_to_send_again_and_to_overlap(bank: Bank) {
    let service = bank.start();
    service.fund("usd-1", 2000);
    let transfer =
        |id: usize| transfer_body(&id.to_string(), "usd-1", &format!("usd-to{}", id % 100), 1);
    let transfers: Vec<_> = (0..1500).map(transfer).collect();
    let replays = |atomic, transfers: &[Value]| {
        let results = each(&service.batch(atomic, transfers).ok()["results"], "replayed");
        results.as_array().unwrap().iter().filter(|replayed| **replayed == true).count()
    };
    assert_eq!(replays(false, &transfers[..1000]), 0);
    assert_eq!(replays(true, &transfers[500..]), 500);
    assert_eq!(replays(false, &transfers[250..1250]), 1000);
    service.batch(false, &transfers[..1001]).assert_problem(400, "1 to 1000");
    assert_eq!([service.balance("usd-1"), service.balance("usd-to7")], [500, 15]);
    bank.assert_audit_passes();
}

#[test]
fn a_batch_has_one_rate_for_a_pair_and_replays_without_any() {
    let bank = Bank::on_sqlite();
    let service = bank.start();
    service.fund("usd-1", 1000);
    bank.rates.set(|seen| Answer::json(200, json!({"crossRate": seen.call + 2})));
    let transfers: Vec<_> =
        (0..200).map(|id| transfer_body(&id.to_string(), "usd-1", "inr-2", 1)).collect();
    let rates = each(&service.batch(false, &transfers[..199]).ok()["results"], "crossRate");
    assert!(rates.as_array().unwrap().iter().all(|rate| rate.is_number() && *rate == rates[0]));

    bank.rates.set(|_| Answer::status(500));
    assert!(was_replayed(&service.batch(true, &transfers[..199])));
    service.batch(true, &transfers).assert_code(503, "rate_unavailable");
    let results = service.batch(false, &transfers[198..]).ok()["results"].take();
    assert_eq!(each(&results, "status"), json!([200, 503]));
    assert!(results[1]["detail"].as_str().unwrap().contains("same transactionId"));
}

#[test]
fn a_malformed_batch_is_refused_whole_by_its_cause() {
    let bank = Bank::on_sqlite();
    let service = bank.start();
    service.fund("usd-1", 5);
    let good = transfer_body("a", "usd-1", "usd-2", 1);
    service
        .batch(false, &[good.clone(), with(good.clone(), "dryRun", true)])
        .assert_problem(400, "transfers[1].dryRun");
    service.batch(false, &[]).assert_problem(400, "transfers");
    service.post("batch", json!({"transfers": [good]})).assert_problem(400, "atomic");
    service.request("POST", "batch").body("{}").send().assert_problem(415, "application/json");
    assert_eq!(service.balance("usd-1"), 5);
}
