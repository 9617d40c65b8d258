//! Requests, retries, the breaker and pacing.

use std::{
    io::Write,
    time::{Duration, Instant},
};

use testkit::{Answer, Upstream, wait_until};

use crate::rig::{Db, Job, echo, id_of, keys};

#[test]
fn only_failures_that_may_pass_are_retried_and_under_one_key() {
    let db = Db::sqlite().with_items(9);
    let api = Upstream::start(|seen| match id_of(seen) {
        1 => Answer::text(404, "no"),
        2 => Answer::text(503, "busy"),
        3 => Answer::status(400),
        4 => Answer::reset(),
        5 => Answer::hang(),
        6 => Answer::script(|socket| {
            socket.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nhalf")?;
            std::io::copy(socket, &mut std::io::sink()).map(drop)
        }),
        7 => Answer::status(302).header("location", "/?id=1"),
        8 => Answer::text(200, "é".repeat(100_000)),
        _ => Answer::text(200, "abc"),
    });
    let settings = [
        ("API_NUM_RETRIES", "1"),
        ("API_TIMEOUT", "1s"),
        ("FETCHER_TIMEOUT", "200ms"),
        ("CB_ENABLED", "false"),
    ];
    Job::new(&db, &api, &db).with(&settings).fails("4 rows failed");
    let expected = [
        "404|1|2|-",
        "503|2|4|-",
        "400|1|0|-",
        "599|2|-|reset: the connection was reset",
        "599|2|-|timeout: no whole response within 1s",
        "599|2|-|timeout: the body did not end within 200ms",
        "302|1|0|-",
        "200|1|200000|-",
        "200|1|3|-",
    ];
    assert_eq!(
        db.rows("status, attempts, length(CAST(body AS BLOB)), error", "results ORDER BY id"),
        expected
    );
    assert_eq!((api.calls(), keys(&api).len()), (13, 9));
}

#[test]
fn a_value_stays_a_value_in_the_path_a_header_and_the_body() {
    let (db, api) = (Db::sqlite().with_items(2), Upstream::start(echo));
    db.sql("UPDATE items SET name = iif(id = 1, 'a/b?\"' || char(13, 10) || 'x: 1', '..')");
    let shape = [
        ("API_METHOD", "POST"),
        ("API_ENDPOINT", "users/{name}"),
        ("API_HEADERS", "{x-name: '{name}'}"),
    ];
    Job::new(&db, &api, &db)
        .with(&shape)
        .with_file("API_BODY_FILE_PATH", "\u{feff}[{id}, \"{name}\"]")
        .fails("badRequest: 1");
    let [seen] = &api.seen()[..] else { panic!("the row named .. is never sent") };
    assert_eq!(seen.target, "/users/a%2Fb%3F%22%0D%0Ax%3A%201");
    assert_eq!((seen.header("x-name"), seen.header("x")), (Some("a/b?\"%0D%0Ax: 1"), None));
    assert_eq!(seen.text(), r#"[1, "a/b?\"\r\nx: 1"]"#);
    assert_eq!(db.rows("status, attempts", "results WHERE error LIKE 'badRequest%'"), ["599|0"]);
}

#[test]
fn an_empty_value_never_turns_one_resource_into_its_collection() {
    let (db, api) = (Db::sqlite().with_items(3), Upstream::start(echo));
    db.sql("UPDATE items SET name = iif(id = 1, NULL, '') WHERE id < 3");
    let shape = [("API_METHOD", "DELETE"), ("API_ENDPOINT", "/users/{name}/")];
    Job::new(&db, &api, &db).with(&shape).fails("badRequest: 2");
    let [seen] = &api.seen()[..] else { panic!("only the row with a name is sent") };
    assert_eq!(seen.target, "/users/n3/");
    assert_eq!(db.count("results WHERE error LIKE 'badRequest: an empty value%'"), 2);
}

#[test]
fn an_open_breaker_holds_rows_back_and_probes_spend_no_retry() {
    let db = Db::sqlite().with_items(30);
    let api = Upstream::start(|seen| if seen.call < 12 { Answer::status(500) } else { echo(seen) });
    let breaker =
        [("CB_CONSECUTIVE_FAILURE", "2"), ("CB_MAX_REQUESTS", "1"), ("CB_TIMEOUT", "30ms")];
    Job::new(&db, &api, &db)
        .with(&breaker)
        .with(&[("API_NUM_RETRIES", "0"), ("FETCHER_MAX_WORKERS", "1")])
        .fails("it will try again in 30ms");
    assert_eq!(
        db.rows("status, count(*), sum(attempts)", "results GROUP BY status"),
        ["200|28|38", "500|2|2"]
    );
}

#[test]
fn a_row_that_fails_every_probe_still_gets_its_result() {
    let (db, api) = (Db::sqlite().with_items(2), Upstream::start(|_| Answer::status(500)));
    let breaker =
        [("CB_CONSECUTIVE_FAILURE", "1"), ("CB_MAX_REQUESTS", "1"), ("CB_TIMEOUT", "5ms")];
    Job::new(&db, &api, &db)
        .with(&breaker)
        .with(&[("API_NUM_RETRIES", "0"), ("FETCHER_MAX_WORKERS", "1")])
        .fails("2 rows failed");
    assert_eq!(db.rows("status, attempts", "results ORDER BY id"), ["500|1", "500|11"]);
}

#[test]
fn client_errors_never_open_the_breaker() {
    let (db, api) = (Db::sqlite().with_items(50), Upstream::start(|_| Answer::status(404)));
    Job::new(&db, &api, &db).succeeds();
    assert_eq!((db.count("results WHERE status = 404"), api.calls()), (50, 50));
}

#[test]
fn the_rate_and_retry_after_are_never_beaten() {
    let (db, api) = (Db::sqlite().with_items(21), Upstream::start(echo));
    let started = Instant::now();
    Job::new(&db, &api, &db).with(&[("FETCHER_RATE", "40")]).succeeds();
    assert!(started.elapsed() >= Duration::from_millis(500));

    let api = Upstream::start(|seen| {
        if seen.call == 0 { Answer::status(429).header("retry-after", "1") } else { echo(seen) }
    });
    let started = Instant::now();
    Job::new(&db, &api, &db).arg("-restart").succeeds();
    assert!(started.elapsed() >= Duration::from_secs(1) && api.calls() == 22);
}

#[test]
fn a_warmup_starts_with_the_fewest_workers() {
    let (db, api) = (Db::sqlite().with_items(60), Upstream::start(echo));
    let warmup = [
        ("FETCHER_ENABLE_WARMUP", "true"),
        ("FETCHER_MIN_WORKERS", "2"),
        ("FETCHER_DURATION", "1h"),
    ];
    Job::new(&db, &api, &db).with(&warmup).succeeds();
    assert_eq!(api.connections(), 2);
}

#[test]
fn an_idle_connection_is_let_go() {
    let db = Db::sqlite().with_items(8);
    let api = Upstream::start(|seen| if id_of(seen) == 1 { Answer::hang() } else { echo(seen) });
    let _running = Job::new(&db, &api, &db).with(&[("FETCHER_IDLE_TIME", "50ms")]).start();
    wait_until("only the busy one is open", || api.calls() == 8 && api.open_connections() == 1);
}
