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
    let opened = http.post(CREATE, account("2001")).ok();
    let id = opened["accountId"].as_str().unwrap();
    assert_eq!(opened, with(with(account("2001"), "accountId", id), "inLedger", false));
    assert_eq!(http.post(CREATE, with(account("2001"), "currency", "inr")).ok(), opened);
    http.post(CREATE, with(account("2001"), "owner", "bob")).assert_code(409, "account_exists");
    http.post(CREATE, with(account("2001"), "currency", "USD")).assert_problem(409, "2001");
    drop(service);
    let (_service, http) = start(&url);
    assert_eq!(find(&http, "2001").ok(), opened);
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
        ("owner", json!(""), 400, "owner"),
        ("owner", json!("bob "), 400, "owner"),
        ("balance", json!(100), 400, "`balance`"),
        ("currency", json!("XAU"), 422, "XAU"),
        ("currency", json!("HRK"), 422, "circulation"),
    ] {
        http.post(CREATE, with(account("1"), field, value)).assert_problem(status, cause);
    }
    http.request("POST", CREATE).body("a=1").send().assert_problem(415, "application/json");
    http.post(&format!("{CREATE}?dryRun=1"), account("1")).assert_problem(400, "`dryRun`");
    http.get(&format!("{LIST}?currency=USD")).assert_problem(400, "`currency`");
    find(&http, "1?fields=name").assert_problem(400, "`fields`");
    assert_eq!(http.get(LIST).ok(), json!([]));
    http.post(CREATE, with(account("1"), "currency", "VES")).ok();
}

fn a_client_opens_reads_and_lists_only_its_own_accounts(url: &str) {
    let (_service, http) = start(url);
    let request = |name: &str, method, path: &str| {
        let scopes = if name == "ops" { "other bank:admin" } else { "bank:administrator" };
        http.request(method, path)
            .header("x-authenticated-as", name)
            .header("x-authenticated-scopes", scopes)
    };
    let open = |name, body: Value| request(name, "POST", CREATE).json(body).send();
    assert_eq!(open("alice", account("1")).ok()["owner"], "alice");
    assert_eq!(open("ops", with(account("2"), "owner", "bob")).ok()["owner"], "bob");
    assert!(open("ops", account("3")).ok()["owner"].is_null());
    open("alice", with(account("4"), "owner", "bob")).assert_code(403, "forbidden");
    open("alice", with(account("4"), "accountId", "format-1")).assert_code(403, "forbidden");
    open("bob", account("1")).assert_code(409, "account_exists");
    let marks = request("alice", "POST", "/internal/markInLedger").json(json!({"accounts": []}));
    marks.send().assert_code(403, "forbidden");

    let read = |name, number| {
        request(name, "GET", &format!("/banking/account/getSpecificAccount/{number}")).send().status
    };
    assert_eq!([1, 2, 3].map(|number| read("alice", number)), [200, 403, 403]);
    assert_eq!([1, 2, 3].map(|number| read("ops", number)), [200; 3]);
    assert_eq!(read("", 3), 403, "a token with no subject is not the operator");
    let listed = |name| request(name, "GET", LIST).send().ok().as_array().unwrap().clone();
    assert_eq!(listed("bob"), [find(&http, "2").ok()]);
    assert_eq!([listed("carol").len(), listed("ops").len()], [0, 3]);
}

#[test]
fn on_sqlite_a_client_opens_reads_and_lists_only_its_own_accounts() {
    let (_folder, url) = sqlite();
    a_client_opens_reads_and_lists_only_its_own_accounts(&url);
}

#[test]
#[ignore = "needs postgresql"]
fn on_postgres_a_client_opens_reads_and_lists_only_its_own_accounts() {
    a_client_opens_reads_and_lists_only_its_own_accounts(&Postgres::start().url());
}

#[test]
fn a_backup_of_a_running_service_opens_whole_and_overwrites_nothing() {
    let (folder, url) = sqlite();
    let (_service, http) = start(&url);
    let opened = http.post(CREATE, account("1")).ok();
    let back_up = |url: &str, file: &str| {
        let mut command =
            testkit::clean_command(std::env::var("CARGO_BIN_EXE_account-service").unwrap());
        let output = command
            .args(["backup", file])
            .env("DATABASE_URL", url)
            .current_dir(&folder)
            .output()
            .unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
    };
    assert_eq!(back_up(&url, "copy.db"), (0, String::new()));
    let (_copy, restored) = start(&url.replace("accounts.db", "copy.db"));
    assert_eq!(find(&restored, "1").ok(), opened);
    for (url, file, cause) in [
        (&*url, "accounts.db", "never overwritten"),
        (&*url, "absent/b.db", "absent/b.db"),
        ("sqlite://mistyped.db", "b.db", "mistyped.db"),
        ("postgres://localhost/bank", "b.db", "pg_dump"),
    ] {
        let (status, said) = back_up(url, file);
        assert!(status == 2 && said.contains(cause), "{said}");
    }
    assert!(!folder.path().join("b.db").exists());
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
    let opened = http.post(CREATE, account("1")).ok();
    server.kill();
    find(&http, "1").assert_problem(503, "database");
    http.post(CREATE, account("2")).assert_problem(503, "same request again");
    server.restart();
    assert_eq!(find(&http, "1").ok(), opened);
}
