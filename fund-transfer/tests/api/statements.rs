use jiff::Timestamp;
use serde_json::{Value, json};
use testkit::{Reply, wait_until};

use crate::{
    bank::Bank,
    client::{Client, each, next_link, transfer_body, with},
};

on_both_databases!(
    a_statement_has_opening_running_and_closing_balances,
    every_page_of_a_statement_has_the_same_end,
    csv_holds_the_whole_range_and_no_formula,
);

/// The time of a posting, once the clock has moved past it.
fn time_of(reply: Reply) -> String {
    let time = reply.ok()["createdAt"].as_str().unwrap().to_owned();
    let millisecond = time.parse::<Timestamp>().unwrap().as_millisecond();
    wait_until("the clock moves", || Timestamp::now().as_millisecond() > millisecond);
    time
}

fn summary(client: &Client, path: &str) -> Value {
    let statement = client.get(&format!("getStatement/{path}")).ok();
    let [changes, balances] = ["change", "balance"].map(|field| each(&statement["entries"], field));
    json!([statement["openingBalance"], changes, balances, statement["closingBalance"]])
}

fn a_statement_has_opening_running_and_closing_balances(bank: Bank) {
    let service = bank.start();
    let funded = time_of(service.cash("deposit", "D", "usd-1", 100));
    let paid = time_of(service.transfer("T", "usd-1", "inr-2", 30));
    let held = time_of(service.hold("H", "usd-1", "usd-3", 20));
    let captured = time_of(service.capture("C", "H", 15));
    let refunded = time_of(service.refund("R", "T", 10));
    let all = json!([0, [100, -30, -15, 10], [100, 70, 55, 65], 65]);
    for (query, expected) in [
        (String::new(), all.clone()),
        (format!("from={}&to={}", &funded[..10], &refunded[..10]), all),
        (format!("from={paid}&to={refunded}"), json!([100, [-30, -15], [70, 55], 55])),
        (format!("from={held}&to={captured}"), json!([70, [], [], 70])),
        ("to=2020-01-01".into(), json!([0, [], [], 0])),
        ("from=9000-01-01".into(), json!([65, [], [], 65])),
    ] {
        assert_eq!(summary(&service, &format!("usd-1?{query}")), expected, "{query}");
    }
    assert_eq!(
        summary(&service, "exchange:INR"),
        json!([0, [-310.35, 103.45], [-310.35, -206.9], -206.9])
    );
    assert_eq!(summary(&service, "funding:EUR"), json!([0, [], [], 0]));
    assert_eq!(service.balance("funding:USD"), -100);

    let as_of = |time: &str| service.figures(&format!("usd-1?asOf={time}"));
    let figures = ["2020-01-01", &funded, &held, &captured, &refunded[..10]].map(as_of);
    assert_eq!(figures, [[0, 0, 0], [100, 0, 100], [70, 20, 50], [55, 0, 55], [65, 0, 65]]);
    service.get("getBalance/usd-1?asOf=01/02/2027").assert_problem(400, "asOf");
    service
        .get("getStatement/usd-1?from=2027-02-01&to=2027-01-01")
        .assert_problem(400, "`from` is after `to`");
    service.get("getStatement/nobody").assert_code(404, "unknown_account");
}

fn every_page_of_a_statement_has_the_same_end(bank: Bank) {
    let service = bank.start();
    time_of(service.cash("deposit", "early", "usd-1", 100));
    let from = time_of(service.cash("deposit", "0", "usd-1", 1));
    (1..5).for_each(|id| drop(service.cash("deposit", &id.to_string(), "usd-1", 1).ok()));
    let (mut next, mut balances) =
        (Some(format!("getStatement/usd-1?limit=2&from={from}")), Vec::new());
    while let Some(path) = next {
        let page = service.get(&path);
        assert_eq!([&page.ok()["openingBalance"], &page.ok()["closingBalance"]], [100, 105]);
        balances.push(each(&page.ok()["entries"], "balance"));
        service.cash("deposit", &format!("late{}", balances.len()), "usd-1", 50).ok();
        next = next_link(&page);
    }
    assert_eq!(json!(balances), json!([[101, 102], [103, 104], [105]]));
}

fn csv_holds_the_whole_range_and_no_formula(bank: Bank) {
    let service = bank.start();
    service.fund("usd-1", 1000);
    let names = [
        ("=1+1", "'=1+1"),
        (" +1", "' +1"),
        ("@SUM(A1)", "'@SUM(A1)"),
        ("a;=1+1", "a;'=1+1"),
        ("a\r\n-1", "a\r\n'-1"),
        ("Zoë \"Z\", a-b", "Zoë \"Z\", a-b"),
    ];
    let transfer = |id: usize| {
        with(
            transfer_body(&format!("-{id}"), "usd-1", "usd-2", 1.5),
            "beneficiaryName",
            names[id % 6].0,
        )
    };
    service.batch(true, &(0..250).map(transfer).collect::<Vec<_>>()).ok();
    let ask = |query: &str, accept| {
        service
            .request("GET", &format!("getStatement/usd-1{query}"))
            .header("accept", accept)
            .send()
    };

    let file = ask("", "application/json;q=0.5, text/csv");
    assert_eq!(file.header("content-type"), Some("text/csv; charset=utf-8"));
    assert!(
        file.text()
            .starts_with("\u{feff}createdAt,type,transactionId,counterparty,debit,credit,balance,")
    );
    let rows: Vec<_> =
        csv::Reader::from_reader(&*file.body).into_records().map(Result::unwrap).collect();
    let cells = |row: usize| rows[row].iter().skip(1).take(7).collect::<Vec<_>>().join("|");
    assert_eq!(rows.len(), 253);
    assert_eq!(
        [0, 1, 2, 251, 252].map(cells),
        [
            "opening|||||0|USD",
            "deposit|fund-usd-1|||1000|1000|USD",
            "transfer|'-0|usd-2|1.5||998.5|USD",
            "transfer|'-249|usd-2|1.5||625|USD",
            "closing|||||625|USD",
        ]
    );
    assert!(rows[2..8].iter().map(|row| &row[8]).eq(names.map(|name| name.1)));
    ask("?limit=5", "text/csv").assert_problem(400, "limit");
    ask("", "application/pdf").assert_code(406, "not_acceptable");
}
