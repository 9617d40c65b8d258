use serde_json::json;
use tax_service::Profile;

use crate::{ASK, tax, tax_as};

#[test]
fn a_query_a_form_and_json_give_the_same_answer() {
    let tax = tax(&[]);
    let expected = concat!(
        r#"{"salary":100000,"tax":17739.17,"effective_rate":0.177,"year":2022,"bands":["#,
        r#"{"min":0,"max":50197,"rate":0.15,"tax":7529.55},"#,
        r#"{"min":50197,"max":100392,"rate":0.205,"tax":10209.62}]}"#,
    );
    let form = tax.http.request("POST", "/income-salary").body("salary=100000.00&year=2022");
    for reply in [
        tax.http.get(ASK),
        form.header("content-type", "application/x-www-form-urlencoded; charset=UTF-8").send(),
        tax.http.post("/income-salary", json!({"salary": 100000, "year": 2022})),
        tax.http.post("/income-salary", json!({"salary": "1e5", "year": "2022"})),
    ] {
        assert_eq!(reply.text(), expected);
    }
    assert_eq!(
        tax.http.metric("taxapp_tax_calculations_total", &[r#"environment="dev""#]),
        Some(4.0)
    );
}

#[test]
fn with_no_year_dev_lets_the_api_choose_and_prod_uses_its_default() {
    for (profile, path, year) in [
        (Profile::Dev, "/tax-calculator/", None),
        (Profile::Prod, "/tax-calculator/tax-year/2022", Some(&json!(2022))),
    ] {
        let tax = tax_as(profile, &[]);
        let answer = tax.http.get("/income-salary?salary=100000&year=").ok();
        assert_eq!((&answer["tax"], answer.get("year")), (&json!(17739.17), year));
        assert_eq!(tax.api.seen()[0].target, path);
    }
}

#[test]
fn the_smallest_and_largest_salaries_are_exact() {
    let tax = tax(&[]);
    let zero = json!({"salary": 0, "tax": 0, "effective_rate": 0, "bands": []});
    assert_eq!(tax.http.get("/income-salary?salary=0").ok(), zero);
    assert_eq!(tax.http.get("/income-salary?salary=0.1").ok()["tax"], 0.02);
    assert!(
        tax.http.get("/income-salary?salary=1e15").text().contains(r#""tax":259999999991717.61,"#)
    );
}

#[test]
fn bad_input_is_named_and_never_reaches_the_api() {
    let tax = tax(&[]);
    for salary in ["", "-1", "NaN", "inf", "1_000", "1,000", "1000000000000000.01", "1e400"] {
        tax.http.get(&format!("/income-salary?salary={salary}")).assert_problem(400, "salary");
    }
    for year in ["1899", "2101", "2022.5", "..%2F", "99999999999"] {
        tax.http.get(&format!("/income-salary?salary=1&year={year}")).assert_problem(400, "year");
    }
    tax.http.get("/income-salary").assert_problem(400, "salary");
    tax.http.post("/income-salary", json!({"salary": true})).assert_problem(400, "salary");
    let xml = tax.http.request("POST", "/income-salary").header("content-type", "text/xml");
    xml.body("<salary/>").send().assert_problem(415, "content type");
    assert_eq!(tax.api.calls(), 0);
}

#[test]
fn a_year_that_the_api_lacks_is_refused_remembered_and_a_success_for_the_breaker() {
    let tax = tax(&[]);
    for _ in 0..6 {
        tax.http.get("/income-salary?salary=1&year=1999").assert_problem(422, "1999");
    }
    tax.http.get("/income-salary?salary=1&year=1999").assert_code(422, "unknown_year");
    assert_eq!(tax.api.calls(), 1);
    let successes =
        tax.http.metric("taxapp_circuit_breaker_requests_total", &[r#"success="true""#]);
    assert_eq!(successes, Some(1.0));
}
