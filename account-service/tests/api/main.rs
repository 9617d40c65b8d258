#![allow(clippy::unwrap_used)]

use chassis::Background;
use serde_json::{Value, json};
use testkit::{Http, Postgres, TempDir, at_once, tempdir};

const CREATE: &str = "/banking/account/createAccount";
const LIST: &str = "/banking/account/getBankAccounts";

fn start(database: &str) -> (Background, Http) {
    let service = Background::start(&[("DATABASE_URL", database)], account_service::start).unwrap();
    let http = Http::new(service.address());
    (service, http)
}

fn sqlite() -> (TempDir, String) {
    let folder = tempdir().unwrap();
    let url = format!("sqlite://{}/accounts.db", folder.path().display());
    (folder, url)
}

fn account(number: &str) -> Value {
    json!({"accountNumber": number, "accountType": "Savings", "accountName": "Zoë O'Neil; --",
           "address": "1 Main St", "currency": "INR"})
}

fn with(mut account: Value, field: &str, value: impl Into<Value>) -> Value {
    account[field] = value.into();
    account
}

fn find(http: &Http, number: &str) -> testkit::Reply {
    http.get(&format!("/banking/account/getSpecificAccount/{number}"))
}

#[test]
fn an_account_is_opened_once_and_outlives_a_restart() {
    let (_folder, url) = sqlite();
    let (service, http) = start(&url);
    assert_eq!(http.post(CREATE, account("2001")).ok(), account("2001"));
    assert_eq!(http.post(CREATE, with(account("2001"), "currency", "inr")).ok(), account("2001"));
    http.post(CREATE, with(account("2001"), "currency", "USD")).assert_problem(409, "2001");
    drop(service);
    let (_service, http) = start(&url);
    assert_eq!(find(&http, "2001").ok(), account("2001"));
    find(&http, "2002").assert_problem(404, "2002");
    find(&http, "a%00b").assert_problem(404, "no such account");
}

#[test]
fn the_currency_is_dollars_unless_given() {
    let (_folder, url) = sqlite();
    let (_service, http) = start(&url);
    let mut application = account("1");
    application.as_object_mut().unwrap().remove("currency");
    assert_eq!(http.post(CREATE, application).ok()["currency"], "USD");
}

#[test]
fn a_bad_application_is_refused_by_name_and_stores_nothing() {
    let (_folder, url) = sqlite();
    let (_service, http) = start(&url);
    for (field, value, status, cause) in [
        ("accountNumber", json!("funding:USD"), 400, "accountNumber"),
        ("accountNumber", json!("9".repeat(65)), 400, "accountNumber"),
        ("accountName", json!("a\0b"), 400, "accountName"),
        ("address", json!("x".repeat(257)), 400, "address"),
        ("accountType", json!(null), 400, "accountType"),
        ("currency", json!("XAU"), 422, "XAU"),
        ("currency", json!("HRK"), 422, "circulation"),
    ] {
        http.post(CREATE, with(account("1"), field, value)).assert_problem(status, cause);
    }
    http.request("POST", CREATE).body("a=1").send().assert_problem(415, "application/json");
    assert_eq!(http.get(LIST).ok(), json!([]));
}

fn pages_hold_each_account_once(url: &str) {
    let (_service, http) = start(url);
    for number in ["b", "A", "_", "10", "9", "a"] {
        http.post(CREATE, account(number)).ok();
    }
    let (mut next, mut pages) = (Some(format!("{LIST}?limit=3")), Vec::new());
    while let Some(path) = next {
        let page = http.get(&path);
        let numbers =
            page.ok().as_array().unwrap().iter().map(|a| a["accountNumber"].clone()).collect();
        pages.push(Value::Array(numbers));
        next = page.header("link").map(|link| link[1..link.find('>').unwrap()].to_owned());
    }
    assert_eq!(pages, [json!(["10", "9", "A"]), json!(["_", "a", "b"])]);
    http.get(&format!("{LIST}?limit=1001")).assert_problem(400, "limit");
}

#[test]
fn sqlite_pages_hold_each_account_once() {
    let (_folder, url) = sqlite();
    pages_hold_each_account_once(&url);
}

#[test]
#[ignore = "needs postgresql"]
fn postgres_pages_hold_each_account_once() {
    pages_hold_each_account_once(&Postgres::start().url());
}

#[test]
#[ignore = "needs postgresql"]
fn replicas_that_start_together_let_one_of_many_rivals_have_a_number() {
    let server = Postgres::start();
    let replicas = at_once(3, |_| start(&server.url()));
    let statuses = at_once(12, |rival| {
        replicas[rival % 3].1.post(CREATE, with(account("7"), "address", rival.to_string())).status
    });
    let count = |status| statuses.iter().filter(|seen| **seen == status).count();
    assert_eq!((count(200), count(409)), (1, 11));
}

fn applications_that_arrive_together_each_get_their_own_verdict(url: &str) {
    let (_service, http) = start(url);
    let statuses = at_once(60, |rival| {
        let application = account(&(rival % 20).to_string());
        http.post(CREATE, with(application, "address", rival.to_string())).status
    });
    let count = |status| statuses.iter().filter(|seen| **seen == status).count();
    assert_eq!((count(200), count(409)), (20, 40));
    for stored in http.get(LIST).ok().as_array().unwrap() {
        assert_eq!(statuses[stored["address"].as_str().unwrap().parse::<usize>().unwrap()], 200);
    }
}

#[test]
fn on_sqlite_applications_that_arrive_together_each_get_their_own_verdict() {
    let (_folder, url) = sqlite();
    applications_that_arrive_together_each_get_their_own_verdict(&url);
}

#[test]
#[ignore = "needs postgresql"]
fn on_postgres_applications_that_arrive_together_each_get_their_own_verdict() {
    applications_that_arrive_together_each_get_their_own_verdict(&Postgres::start().url());
}

#[test]
#[ignore = "needs postgresql"]
fn a_database_that_is_down_is_503_until_it_returns() {
    let mut server = Postgres::start();
    let (_service, http) = start(&server.url());
    http.post(CREATE, account("1")).ok();
    server.kill();
    find(&http, "1").assert_problem(503, "database");
    http.post(CREATE, account("2")).assert_problem(503, "same request again");
    server.restart();
    assert_eq!(find(&http, "1").ok(), account("1"));
}
