use std::time::Duration;

use serde_json::json;
use testkit::{Answer, at_once, wait_until};

use crate::{ASK, healthy, tax};

const NO_CACHE: (&str, &str) = ("TAXAPP_TAXCALCULATOR_CACHETTL", "0s");

#[test]
fn the_fifth_failed_request_opens_the_breaker_until_probes_succeed() {
    let tax = tax(&[NO_CACHE, ("TAXAPP_CIRCUITBREAKER_TIMEOUT", "2")]);
    let state = || tax.http.metric("taxapp_circuit_breaker_state", &[r#"name="tax-api""#]);
    tax.api.set(|_| Answer::status(500));
    for _ in 0..5 {
        tax.http.get(ASK).assert_problem(502, "tax-api answered 500");
    }
    let refused = tax.http.get(ASK);
    refused.assert_problem(503, "circuit breaker is open");
    assert!(matches!(refused.header("retry-after"), Some("1" | "2")));
    assert_eq!((tax.api.calls(), state()), (5 * 4, Some(3.0)));
    assert_eq!(tax.http.get("/health/ready").ok()["breakers"][0]["state"], "OPEN");
    assert_eq!(tax.http.metric("taxapp_circuit_breaker_rejected_total", &[]), Some(1.0));
    assert_eq!(tax.http.metric("taxapp_tax_service_errors_total", &[]), Some(6.0));

    tax.api.set(healthy);
    wait_until("the breaker is half-open", || state() == Some(2.0));
    (0..3).for_each(|_| assert_eq!(tax.http.get(ASK).status, 200));
    assert_eq!(state(), Some(1.0));
}

#[test]
fn with_the_breaker_off_every_request_reaches_the_api() {
    let tax = tax(&[NO_CACHE, ("TAXAPP_CIRCUITBREAKERENABLED", "False")]);
    tax.api.set(|_| Answer::status(500));
    (0..7).for_each(|_| tax.http.get(ASK).assert_problem(502, "500"));
    assert_eq!(tax.api.calls(), 7 * 4);
}

#[test]
fn three_failed_attempts_and_a_good_one_are_one_success() {
    let tax = tax(&[]);
    tax.api.set(|seen| if seen.call < 3 { Answer::status(500) } else { healthy(seen) });
    assert_eq!(tax.http.get(ASK).ok()["tax"], 17739.17);
    assert_eq!(tax.http.metric("taxapp_circuit_breaker_requests_total", &[]), Some(1.0));
}

#[test]
fn an_expired_table_serves_while_the_api_fails_and_is_replaced_when_it_recovers() {
    let tax = tax(&[("TAXAPP_TAXCALCULATOR_CACHETTL", "1ms")]);
    tax.http.get(ASK).ok();
    tax.api.set(|_| Answer::status(500));
    wait_until("a whole fetch has failed", || {
        assert_eq!(tax.http.get(ASK).ok()["tax"], 17739.17);
        tax.api.calls() > 5
    });
    tax.api.set(|_| Answer::json(200, json!({"tax_brackets": [{"min": 0, "rate": 0.5}]})));
    wait_until("the new table serves", || tax.http.get(ASK).ok()["tax"] == 50000);
}

#[test]
fn concurrent_misses_share_one_fetch_that_outlives_an_impatient_caller() {
    let tax = tax(&[]);
    tax.api.set(|seen| healthy(seen).after(Duration::from_secs(1)));
    let impatient = tax.http.request("GET", ASK).header("x-time-left-ms", "30").send();
    assert_eq!((impatient.status, impatient.header("x-fault")), (504, Some("caller")));
    assert_eq!(at_once(20, |_| tax.http.get(ASK).status), [200; 20]);
    assert_eq!(tax.api.calls(), 1);
}

#[test]
fn broken_brackets_are_a_failure_and_never_a_number() {
    let tax = tax(&[]);
    let gap = json!([{"min": 0, "max": 10, "rate": 0.1}, {"min": 20, "rate": 0.2}]);
    for (brackets, cause) in
        [(gap, "gap"), (json!([{"min": 0, "rate": 15}]), "rate"), (json!(7), "unusable")]
    {
        tax.api.set(move |_| Answer::json(200, json!({"tax_brackets": brackets})));
        tax.http.get(ASK).assert_problem(502, cause);
    }
}

#[test]
fn a_404_never_replaces_a_good_table_and_a_proxys_page_is_no_unknown_year() {
    let tax = tax(&[("TAXAPP_TAXCALCULATOR_CACHETTL", "1ms")]);
    tax.http.get(ASK).ok();
    tax.api.set(|_| Answer::json(404, json!({"errors": [{"code": "NOT_FOUND"}]})));
    wait_until("it has been asked again and again", || {
        assert_eq!(tax.http.get(ASK).ok()["tax"], 17739.17);
        tax.api.calls() > 3
    });
    tax.api.set(|_| Answer::status(404).header("content-type", "text/html"));
    tax.http.get("/income-salary?salary=1&year=2021").assert_problem(502, "404");
}

#[test]
fn a_client_that_asks_for_every_year_neither_floods_the_api_nor_delays_a_year_that_exists() {
    let tax = tax(&[]);
    // Until the test lets go, the API answers nothing but 2022.
    let gate = std::sync::Arc::new(std::sync::RwLock::new(()));
    let closed = gate.write().unwrap();
    tax.api.set({
        let gate = gate.clone();
        move |request| {
            let _open = (!request.target.ends_with("2022")).then(|| gate.read().unwrap());
            healthy(request)
        }
    });
    let ask = |year| tax.http.get(&format!("/income-salary?salary=1&year={year}")).status;
    std::thread::scope(|scope| {
        let others = scope.spawn(|| at_once(119, |number| ask(1900 + number)));
        wait_until("the first lookup", || tax.api.calls() > 0);
        assert_eq!(ask(2022), 200);
        assert!(tax.api.calls() <= 3, "{} calls", tax.api.calls());
        drop(closed);
        assert_eq!(others.join().unwrap(), [422; 119]);
    });
}
