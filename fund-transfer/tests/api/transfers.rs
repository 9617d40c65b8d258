use serde_json::json;

use crate::{
    bank::Bank,
    client::{BASE, transfer_body, was_replayed, with},
};

on_both_databases!(
    a_transfer_converts_and_a_replay_moves_money_once,
    an_id_is_not_reused_on_any_endpoint,
    too_little_money_is_final_for_its_id,
    history_is_paged_newest_first,
    the_largest_amounts_stay_exact_and_no_balance_overflows,
    a_system_account_may_outgrow_64_bits,
    metadata_is_bounded_kept_and_part_of_the_request,
);

fn a_transfer_converts_and_a_replay_moves_money_once(bank: Bank) {
    let service = bank.start();
    service.fund("inr-1", 1000);
    let mut request = transfer_body("T1", "inr-1", "usd-2", 100);
    request["beneficiaryName"] = "Zoë \"O'Neil\" \\ 💸".into();
    request["modeOfTransfer"] = "123".into();
    let first = service.post("newFundTransferRequest", &request);
    let expected = json!({
        "transactionId": "T1", "type": "transfer", "accountFrom": "inr-1", "accountTo": "usd-2",
        "amount": 1034.5, "sourceAmount": 100, "fromCurrency": "INR", "toCurrency": "USD",
        "crossRate": 10.345, "beneficiaryName": request["beneficiaryName"], "modeOfTransfer": "123",
        "createdAt": first.ok()["createdAt"].as_str().unwrap(),
    });
    assert_eq!(first.ok(), expected);
    request["amount"] = "100.00".into();
    let again = service.post("newFundTransferRequest", &request);
    assert_eq!((was_replayed(&first), was_replayed(&again)), (false, true));
    assert_eq!(again.body, first.body);
    assert_eq!(service.get("getTransaction/T1").body, first.body);
    assert_eq!(service.cash("withdraw", "W1", "usd-2", "34.5").ok()["type"], "withdrawal");
    let balance = json!({"accountNumber": "usd-2", "currency": "USD", "balance": 1000,
        "held": 0, "available": 1000, "state": "open"});
    assert_eq!(service.get("getBalance/usd-2").ok(), balance);
    assert_eq!(service.balance("inr-1"), 900);
    assert!(bank.assert_audit_passes().contains("3 postings, 8 entries, 2 accounts"));
}

fn an_id_is_not_reused_on_any_endpoint(bank: Bank) {
    let service = bank.start();
    service.cash("deposit", "X", "usd-1", 50).ok();
    for reuse in [
        service.cash("deposit", "X", "usd-1", 51),
        service.cash("deposit", "X", "usd-2", 50),
        service.cash("deposit", "X", "nobody", 50),
        service.cash("withdraw", "X", "usd-1", 50),
        service.transfer("X", "usd-1", "usd-2", 50),
    ] {
        reuse.assert_problem(422, "already used");
    }
    assert_eq!([service.balance("usd-1"), service.balance("usd-2")], [50, 0]);
}

fn too_little_money_is_final_for_its_id(bank: Bank) {
    let service = bank.start();
    service.transfer("T", "usd-1", "usd-2", 5).assert_problem(422, "insufficient funds");
    service.fund("usd-1", 5);
    let again = service.transfer("T", "usd-1", "usd-2", 5);
    again.assert_code(422, "insufficient_funds");
    assert!(was_replayed(&again));
    service.transfer("T", "usd-1", "usd-2", 4).assert_problem(422, "already used");
    service.get("getTransaction/T").assert_problem(404, "refused");
    service.transfer("U", "usd-1", "usd-2", 5).ok();
    assert_eq!(service.pages("getTransactions"), [["U", "fund-usd-1"]]);
}

fn history_is_paged_newest_first(bank: Bank) {
    let service = bank.start();
    service.fund("usd-1", 100);
    for (id, from, to) in
        [("a", "1", "2"), ("b", "1", "3"), ("c", "2", "1"), ("d", "3", "2"), ("e", "2", "3")]
    {
        service.transfer(id, &format!("usd-{from}"), &format!("usd-{to}"), 1).ok();
    }
    assert_eq!(service.pages("getTxnForAccount/usd-2?limit=2"), [["e", "d"], ["c", "a"]]);
    assert_eq!(
        service.pages("getTransactions?limit=3"),
        [["e", "d", "c"], ["b", "a", "fund-usd-1"]]
    );
    assert_eq!(service.get("getTxnForAccount/usd-9").ok(), json!([]));
    service.get("getTxnForAccount/nobody").assert_problem(404, "nobody");
    service.get("getTransactions?limit=0").assert_problem(400, "limit");
}

fn the_largest_amounts_stay_exact_and_no_balance_overflows(bank: Bank) {
    let service = bank.start();
    let deposit = r#"{"transactionId":"D","account":"usd-1","amount":9999999999999.99}"#;
    service.post("deposit", deposit).ok();
    // A new version tells the writer that what it remembers is out of date.
    bank.sql("UPDATE ledger_head SET version = 1").unwrap();
    bank.sql(&format!("UPDATE balances SET balance = {} WHERE account = 'usd-1'", i64::MAX - 1))
        .unwrap();
    service.cash("deposit", "E", "usd-1", 0.02).assert_problem(422, "overflow");
    service.cash("deposit", "F", "usd-1", 0.01).ok();
    assert!(service.get("getBalance/usd-1").text().contains(":92233720368547758.07,"));
}

fn a_system_account_may_outgrow_64_bits(bank: Bank) {
    let service = bank.start();
    service.fund("jpy-1", 1);
    let nearly_full = "UPDATE ledger_head SET version = 1; \
                       UPDATE balances SET balance = -9223372036854775807 WHERE account = 'funding:JPY'";
    bank.sql(nearly_full).unwrap();
    service.cash("deposit", "D", "jpy-1", "1e15").ok();
    for path in ["getBalance/funding:JPY", "getBalance/funding%3AJPY?asOf=9000-01-01"] {
        assert!(service.get(path).text().contains(r#""balance":-9224372036854775807,"#), "{path}");
    }
}

#[test]
fn an_unknown_field_or_parameter_is_refused_by_name_on_every_route() {
    let bank = Bank::on_sqlite();
    let service = bank.start();
    let document = service.http.get("/openapi.json").ok();
    let routes = document["paths"].as_object().unwrap().iter();
    let routes: Vec<_> =
        routes.filter_map(|(path, it)| Some((path.strip_prefix(BASE)?, it))).collect();
    assert_eq!(routes.len(), 17);
    for (path, methods) in routes {
        let path = path[1..].replace("{accountNumber}", "usd-1").replace("{transactionId}", "T");
        if methods["post"].is_null() {
            service.get(&format!("{path}?since=2020-01-01")).assert_problem(400, "`since`");
        } else {
            service.post(&format!("{path}?dryRun=true"), "{}").assert_problem(400, "`dryRun`");
            service.post(&path, r#"{"dryRun":true}"#).assert_problem(400, "`dryRun`");
        }
    }
    service.get("getTxnForAccount/usd-1?from=2020-01-01").assert_problem(400, "`from`");
}

#[test]
fn a_currency_or_a_rate_that_the_client_expects_must_hold() {
    let bank = Bank::on_sqlite();
    let service = bank.start();
    let deposit = json!({"transactionId": "D", "account": "usd-1", "amount": 10000});
    service
        .post("deposit", with(deposit.clone(), "currency", "JPY"))
        .assert_code(422, "currency_mismatch");
    service
        .post("deposit", with(deposit.clone(), "currency", "ZZZ"))
        .assert_code(422, "unknown_currency");
    assert_eq!(service.balance("usd-1"), 0);
    service.post("deposit", with(deposit.clone(), "currency", "usd")).ok();
    service.post("deposit", with(deposit, "currency", "JPY")).assert_code(422, "id_reused");

    for action in ["newFundTransferRequest", "hold"] {
        let expecting = |field, value: &str| {
            service.post(action, with(transfer_body(action, "usd-1", "inr-2", 1), field, value))
        };
        expecting("crossRate", "10.3").assert_code(422, "rate_mismatch");
        expecting("currency", "INR").assert_code(422, "currency_mismatch");
        assert!(!was_replayed(&expecting("crossRate", "10.3450")));
        assert!(was_replayed(&expecting("crossRate", "10.345")));
    }
    for (action, body) in [
        ("capture", json!({"transactionId": "X", "holdId": "hold"})),
        ("void", json!({"transactionId": "X", "holdId": "hold"})),
        ("refund", json!({"transactionId": "X", "originalId": "newFundTransferRequest"})),
        ("freeze", json!({"transactionId": "X", "account": "usd-1"})),
    ] {
        service.post(action, with(body, "currency", "INR")).assert_code(422, "currency_mismatch");
    }
    assert_eq!(service.figures("usd-1"), [9999, 1, 9998]);
}

fn metadata_is_bounded_kept_and_part_of_the_request(bank: Bank) {
    let service = bank.start();
    let deposit = |metadata: &str| {
        service.post(
            "deposit",
            format!(
                r#"{{"transactionId":"D","account":"usd-1","amount":1,"metadata":{metadata}}}"#
            ),
        )
    };
    let many: serde_json::Map<_, _> = (0..21).map(|key| (key.to_string(), json!(""))).collect();
    let long: serde_json::Map<_, _> =
        (0..9).map(|key| (key.to_string(), json!("x".repeat(256)))).collect();
    for bad in [
        r#"{"a":1}"#,
        r#"{"a":"1","a":"2"}"#,
        r#"{"a":"\u0000"}"#,
        "[]",
        &json!(many).to_string(),
        &json!(long).to_string(),
    ] {
        deposit(bad).assert_problem(400, "metadata");
    }
    let first = deposit(r#"{"b":"\"Zoë\"","a":""}"#);
    assert_eq!(first.ok()["metadata"], json!({"a": "", "b": "\"Zoë\""}));
    assert_eq!(deposit(r#"{"a":"","b":"\"Zoë\""}"#).body, first.body);
    assert_eq!(service.get("getTransaction/D").body, first.body);
    deposit("{}").assert_code(422, "id_reused");
}

#[test]
fn a_bad_request_is_refused_by_its_cause_and_stores_nothing() {
    let bank = Bank::on_sqlite();
    let service = bank.start();
    for (from, to, amount, status, cause) in [
        ("nobody", "usd-2", json!(1), 422, "no account nobody"),
        ("usd-1", "nobody", json!(1), 422, "no account nobody"),
        ("usd-1", "usd-1", json!(1), 422, "same account"),
        ("usd-1", "usd-2", json!(0), 422, "positive"),
        ("usd-1", "usd-2", json!(-1), 422, "positive"),
        ("usd-1", "usd-2", json!("0.001"), 422, "decimals"),
        ("usd-1", "usd-2", json!(1e14), 422, "limit"),
        ("usd-1", "usd-2", json!(1e300), 422, "digits"),
        ("usd-1", "inr-2", json!(1e13), 422, "limit"),
        ("kwd-1", "jpy-2", json!("0.001"), 422, "converts to zero"),
        ("usd-1", "usd-2", json!("1_0"), 400, "amount"),
        ("usd-1", "usd-2", json!(null), 400, "amount"),
        ("funding:USD", "usd-2", json!(1), 400, "accountFrom"),
    ] {
        service.transfer("T", from, to, amount).assert_problem(status, cause);
    }
    service.get("getBalance/savings:USD").assert_problem(404, "account");
    let form = service.http.request("POST", &format!("{BASE}/deposit")).body("amount=1");
    form.send().assert_problem(415, "application/json");
    assert!(!was_replayed(&service.cash("deposit", "T", "usd-1", 1)));
    assert_eq!(service.pages("getTransactions"), [["T"]]);
}
