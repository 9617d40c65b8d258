//! What happens when bank-rates or account-service misbehaves.

use serde_json::{Value, json};
use testkit::{Answer, wait_until};

use crate::{
    bank::{Bank, Replica, flat_rate},
    client::{BASE, transfer_body, was_replayed},
};

fn breaker(service: &Replica) -> Value {
    service.http.get("/actuator/circuitbreakers").ok()["circuitBreakers"]["bank-rates-service"]
        .clone()
}

#[test]
fn the_breaker_opens_tries_again_by_itself_and_closes() {
    let mut bank = Bank::on_sqlite();
    let service = bank.start_with(&[("BREAKER_OPEN_FOR", "2s")]);
    let health = || service.http.get("/actuator/health").ok();
    let closed = json!({"status": "UP", "components": {"db": {"status": "UP"}, "circuitBreakers": {
        "status": "UP", "details": {"bank-rates-service": {"status": "UP", "details": {
            "state": "CLOSED", "failureRate": "-1.0%", "failureRateThreshold": "50.0%",
            "slowCallRate": "-1.0%", "slowCallRateThreshold": "100.0%", "bufferedCalls": 0,
            "failedCalls": 0, "slowCalls": 0, "slowFailedCalls": 0, "notPermittedCalls": 0}}}}}});
    assert_eq!(health(), closed);
    service.fund("usd-1", 10);
    let fail_thrice = || {
        for _ in 0..3 {
            service.transfer("T", "usd-1", "usd-2", 1).assert_problem(503, "same transactionId");
        }
        assert_eq!(breaker(&service)["state"], "OPEN");
    };
    let half_opens = || wait_until("it is half-open", || breaker(&service)["state"] == "HALF_OPEN");

    bank.rates.stop();
    fail_thrice();
    assert!(service.transfer("T", "usd-1", "usd-2", 1).header("retry-after").is_some());
    let open = health();
    let component = &open["components"]["circuitBreakers"];
    assert_eq!([&open["status"], &component["status"]], ["UP", "UNKNOWN"]);
    assert_eq!(component["details"]["bank-rates-service"]["status"], "CIRCUIT_OPEN");
    half_opens();
    fail_thrice();
    assert_eq!(service.balance("usd-1"), 10);

    bank.rates.resume();
    half_opens();
    for id in ["T", "U", "V"] {
        assert_eq!(service.transfer(id, "usd-1", "usd-2", 1).ok()["amount"], 1);
    }
    assert_eq!(breaker(&service)["state"], "CLOSED");
    let events = "/actuator/circuitbreakerevents";
    let changes = service.http.get(&format!("{events}/bank-rates-service/state_transition")).ok();
    let changes = changes["circuitBreakerEvents"].as_array().unwrap().iter();
    let expected = [
        "CLOSED_TO_OPEN",
        "OPEN_TO_HALF_OPEN",
        "HALF_OPEN_TO_OPEN",
        "OPEN_TO_HALF_OPEN",
        "HALF_OPEN_TO_CLOSED",
    ];
    assert_eq!(changes.map(|event| event["stateTransition"].clone()).collect::<Vec<_>>(), expected);
    assert_eq!(service.http.get(events).ok()["circuitBreakerEvents"][0]["type"], "ERROR");
}

#[test]
fn no_money_moves_at_a_doubtful_rate() {
    let bank = Bank::on_sqlite();
    let lenient = [("BREAKER_CONSECUTIVE_FAILURES", "99"), ("BREAKER_MIN_CALLS", "10")];
    let service = bank.start_with(&lenient);
    service.fund("usd-1", 10);
    let bodies =
        [r#"{"crossRate":0}"#, r#"{"crossRate":-1}"#, r#"{"crossRate":2}"#, "{}", "<html>"];
    for body in bodies {
        bank.rates.set(move |_| Answer::text(200, body));
        service.transfer("T", "usd-1", "usd-2", 1).assert_problem(503, "no rate");
    }
    bank.rates.set(|_| Answer::status(404));
    service.transfer("T", "usd-1", "usd-2", 1).assert_problem(503, "no rate");
    assert_eq!(bank.rates.calls(), bodies.len() + 1, "one attempt each");
    assert_eq!(service.balance("usd-1"), 10);
}

#[test]
fn each_transfer_gets_the_rate_of_its_moment() {
    let bank = Bank::on_sqlite();
    let service = bank.start();
    service.fund("usd-1", 10);
    bank.rates.set(|seen| Answer::json(200, json!({"crossRate": seen.call + 2})));
    assert_eq!(service.transfer("T", "usd-1", "inr-2", 1).ok()["amount"], 2);
    assert_eq!(service.transfer("U", "usd-1", "inr-2", 1).ok()["amount"], 3);
    assert_eq!(service.transfer("T", "usd-1", "inr-2", 1).ok()["amount"], 2);
}

#[test]
fn a_replay_needs_neither_neighbour() {
    let mut bank = Bank::on_sqlite();
    let patient = [("UPSTREAM_TIMEOUT", "1h")];
    let service = bank.start_with(&patient);
    service.fund("usd-1", 10);
    let first = service.transfer("T", "usd-1", "inr-2", 1).ok();
    bank.rates.set(|_| Answer::hang());
    assert_eq!(service.transfer("T", "usd-1", "inr-2", 1).ok(), first);

    bank.accounts.stop();
    let restarted = bank.start_with(&patient);
    let again = restarted.transfer("T", "usd-1", "inr-2", 1);
    assert!(was_replayed(&again) && again.ok() == first);
    assert_eq!(restarted.balance("usd-1"), 9);
    restarted.transfer("U", "usd-1", "inr-2", 1).assert_problem(503, "account-service");
}

#[test]
fn no_client_can_open_a_breaker() {
    let bank = Bank::on_sqlite();
    let service = bank.start();
    bank.rates.set(|_| Answer::status(422));
    for _ in 0..12 {
        service.transfer("T", "usd-1", "kwd-2", 1).assert_problem(422, "USD to KWD");
        service.transfer("T", "usd-1", "nobody", 1).assert_problem(422, "nobody");
    }
    bank.rates.set(|seen| flat_rate(seen).after(std::time::Duration::from_millis(600)));
    for payee in ["inr-2", "eur-2", "jpy-2", "gbp-2"] {
        let hasty = service.http.request("POST", &format!("{BASE}/newFundTransferRequest"));
        let reply =
            hasty.header("x-time-left-ms", "200").json(transfer_body("T", "usd-1", payee, 1));
        reply.send().assert_problem(504, "same transactionId");
    }
    let breakers = service.http.get("/health/ready").ok()["breakers"].clone();
    assert_eq!([&breakers[0]["state"], &breakers[1]["state"]], ["CLOSED", "CLOSED"]);
    assert_eq!(breaker(&service)["failedCalls"], 0);
}

#[test]
fn an_account_works_as_soon_as_it_is_opened() {
    let bank = Bank::on_sqlite();
    let service = bank.start();
    service.cash("deposit", "D", "late", 1).assert_problem(422, "no account");
    bank.accounts.set(|_| Answer::json(200, r#"{"currency":"JPY"}"#));
    assert_eq!(service.cash("deposit", "D", "late", 1).ok()["toCurrency"], "JPY");
}

#[test]
fn known_accounts_work_while_account_service_is_down_and_as_soon_as_it_is_back() {
    let mut bank = Bank::on_sqlite();
    let database = bank.url.replace("ledger.db", "accounts.db");
    let (running, accounts) = bank.real_accounts(&database);
    let account =
        json!({"accountNumber": "1", "accountType": "", "accountName": "", "address": ""});
    accounts.post("/banking/account/createAccount", account).ok();
    let service = bank.start_with(&[("BREAKER_OPEN_FOR", "1h")]);
    service.fund("1", 1);
    drop(running);
    for _ in 0..4 {
        service.cash("deposit", "X", "2", 1).assert_code(503, "accounts_unavailable");
    }
    assert!(service.http.get("/health/ready").text().contains(r#""OPEN""#));
    let _running = bank.real_accounts(&database);
    let mut deposits = 0;
    wait_until("it is asked again", || {
        deposits += 1;
        service.cash("deposit", &format!("D{deposits}"), "1", 1).ok();
        service.cash("deposit", "X", "2", 1).status == 422
    });
}
