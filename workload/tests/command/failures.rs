//! Exit status 0 means that every row has a real, whole response.

use std::{
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use testkit::{Answer, Certificate, Seen, Upstream};

use crate::rig::{Db, Job, echo, id_of, keys, serve_tls};

on_every_backend!(
    failed_rows_fail_every_run_until_they_are_retried,
    failures_are_remembered_when_insert_sql_leaves_the_status_out,
);

fn failing_some(seen: &Seen) -> Answer {
    match id_of(seen) {
        3 => Answer::status(503),
        4 => Answer::close(),
        5 => Answer::status(404),
        _ => echo(seen),
    }
}

fn failed_rows_fail_every_run_until_they_are_retried(db: Db) {
    let (db, api) = (db.with_items(20), Upstream::start(failing_some));
    let job = || Job::new(&db, &api, &db).with(&[("API_NUM_RETRIES", "0")]);
    job().fails("(200: 17, 404: 1, 503: 1, closed: 1)");
    job().fails("2 rows failed");
    job().with(&[("WRITER_MAX_FAILED", "9%")]).fails("allows 9%");
    job().with(&[("WRITER_MAX_FAILED", "10%")]).succeeds();
    job().with(&[("WRITER_MAX_FAILED", "2")]).succeeds();
    assert_eq!(api.calls(), 20);

    api.set(echo);
    job().arg("--retry-failed").succeeds();
    job().succeeds();
    assert_eq!((api.calls(), keys(&api).len()), (22, 20));
    let results = db.pick(["results", "results", "results FINAL"]);
    let rows = db.rows("status, count(*)", &format!("{results} GROUP BY status ORDER BY status"));
    assert_eq!(rows, ["200|19", "404|1"]);
}

fn failures_are_remembered_when_insert_sql_leaves_the_status_out(db: Db) {
    let (db, api) = (db.with_items(6), Upstream::start(failing_some));
    let columns = "(id Int64, task_id String) ENGINE = ReplacingMergeTree ORDER BY task_id";
    let plain = "(id INT, task_id TEXT)";
    db.sql(&format!("CREATE TABLE results {}", db.pick([plain, plain, columns])));
    let insert = "INSERT INTO results (id, task_id) VALUES (:id, :task_id)";
    let job = || {
        let job = Job::new(&db, &api, &db).with(&[("API_NUM_RETRIES", "0")]);
        job.with_file("WRITER_INSERT_SQL_PATH", insert)
    };
    job().fails("2 rows failed");
    job().fails("2 rows failed");
    api.set(echo);
    job().arg("--retry-failed").succeeds();
    job().succeeds();
    assert_eq!((api.calls(), db.count(db.pick(["results", "results", "results FINAL"]))), (8, 6));
}

#[test]
fn a_quota_slows_the_run_and_spends_no_retry() {
    let (started, window) = (Instant::now(), Mutex::new((0, 0)));
    let api = Upstream::start(move |seen| {
        let (mut window, second) = (window.lock().unwrap(), started.elapsed().as_secs());
        *window = (second, if window.0 == second { window.1 + 1 } else { 1 });
        if window.1 > 100 { Answer::status(429).header("retry-after", "1") } else { echo(seen) }
    });
    let db = Db::sqlite().with_items(400);
    Job::new(&db, &api, &db).with(&[("API_NUM_RETRIES", "0")]).succeeds();
    assert_eq!(db.count("results WHERE status = 200"), 400);
    assert!(api.calls() < 1000, "{} requests", api.calls());
}

#[test]
fn an_api_that_gives_nothing_but_429_stops_the_run_and_none_is_stored() {
    let (db, api) = (Db::sqlite().with_items(50), Upstream::start(|_| Answer::status(429)));
    let mut job = Job::new(&db, &api, &db).with(&[("API_MAX_THROTTLE_TIME", "300ms")]);
    job.fails("nothing but status 429 for 300ms");
    assert_eq!(db.count("results"), 0);
}

#[test]
fn a_token_that_expires_stops_the_run_and_the_same_command_finishes_it() {
    // Mid-run, among the last rows, and from the start.
    for (rows, valid_for) in [(500, 100), (103, 100), (3, 0)] {
        let db = Db::sqlite().with_items(rows);
        let api = Upstream::start(move |seen| match id_of(seen) > valid_for {
            true => Answer::status(401),
            false => echo(seen),
        });
        let mut job = Job::new(&db, &api, &db);
        job.fails("got status 401");
        assert_eq!(db.count("results"), valid_for);
        assert!(api.calls() < 200);
        api.set(echo);
        job.succeeds();
        assert_eq!(db.count("results WHERE status = 200"), rows);
    }
}

#[test]
fn a_401_for_some_rows_alone_is_their_response() {
    let db = Db::sqlite().with_items(201);
    let api = Upstream::start(|seen| {
        Answer::status(if id_of(seen).is_multiple_of(4) { 401 } else { 200 })
    });
    Job::new(&db, &api, &db).succeeds();
    assert_eq!((db.count("results WHERE status = 401"), api.calls()), (50, 201));
}

#[test]
fn a_body_is_decoded_and_stored_whole_or_its_row_fails() {
    let gzip = |text: String| {
        let mut encoder = transport::Encoder::new(transport::Coding::Gzip, None).unwrap();
        [encoder.write(text.as_bytes(), false).unwrap(), encoder.finish().unwrap()].concat()
    };
    let api = Upstream::start(move |seen| match id_of(seen) {
        1 => Answer::text(200, gzip("é".repeat(40_000))).header("content-encoding", "gzip"),
        2 => {
            Answer::text(200, *b"caf\xe9").header("content-type", "text/plain; charset=ISO-8859-1")
        }
        3 => Answer::text(200, "x".repeat(100_000)),
        4 => Answer::text(200, "x".repeat(100_001)),
        5 => Answer::text(200, gzip("x".repeat(100_001))).header("content-encoding", "gzip"),
        6 => Answer::text(200, "plain").header("content-encoding", "gzip"),
        _ => Answer::text(200, *b"\xff"),
    });
    let db = Db::sqlite().with_items(7);
    Job::new(&db, &api, &db)
        .with(&[("API_MAX_BODY", "100kB")])
        .fails("tooLarge: 2, undecodable: 2");
    let stored =
        db.rows("length(body), substr(body,-1)", "results WHERE error IS NULL ORDER BY id");
    assert_eq!((stored, api.calls()), (vec!["40000|é".into(), "4|é".into(), "100000|x".into()], 7));
}

#[test]
#[cfg(target_os = "linux")]
fn large_rows_and_responses_take_bounded_memory() {
    let db = Db::sqlite().with_items(1200);
    db.sql("UPDATE items SET name = hex(zeroblob(100000)) WHERE id > 900");
    let api = Upstream::start(|_| Answer::text(200, vec![b'x'; 200_000]));
    let settings = [("FETCHER_MAX_WORKERS", "800"), ("API_ENDPOINT", "/{id}")];
    let (mut process, mut peak) = (Job::new(&db, &api, &db).with(&settings).start(), 0);
    let status = testkit::wait_for("the run ends", || {
        peak = crate::rig::peak_kilobytes(&process).unwrap_or(peak);
        process.exit_status()
    });
    assert!(status.success() && (1..200_000).contains(&peak), "{peak} kB");
}

#[test]
#[ignore = "needs openssl"]
fn a_certificate_error_is_named_and_ca_file_or_ssl_cert_file_mends_it() {
    let (certificate, api) = (Certificate::self_signed(), Upstream::start(echo));
    let (port, file) = (serve_tls(&certificate).to_string(), certificate.file());
    let run = |trust: &[(&str, &str)]| {
        let db = Db::sqlite().with_items(1);
        let https = [("API_SCHEME", "https"), ("API_PORT", &port), ("API_NUM_RETRIES", "0")];
        let mut process = Job::new(&db, &api, &db).with(&https).with(trust).start();
        (process.wait_for_exit().success(), process.output())
    };
    let (succeeded, output) = run(&[]);
    assert!(!succeeded && output.contains("invalid peer certificate"), "{output}");
    for variable in ["API_CA_FILE", "SSL_CERT_FILE"] {
        assert!(run(&[(variable, file.to_str().unwrap())]).0, "{variable}");
    }
}

#[test]
fn requests_go_through_the_proxy_that_the_environment_names() {
    let (db, proxy) = (Db::sqlite().with_items(1), Upstream::start(echo));
    let settings = [("API_HOST", "api.test"), ("API_PORT", "81"), ("HTTP_PROXY", &proxy.url())];
    Job::new(&db, &proxy, &db).with(&settings).succeeds();
    assert_eq!(proxy.seen()[0].target, "http://api.test:81/?id=1&name=n1");
}

fn with_oauth2(job: Job, issuer: &Upstream) -> Job {
    job.with(&[
        ("API_AUTH_OAUTH2_TOKEN_URL", &(issuer.url() + "/token")),
        ("API_AUTH_OAUTH2_CLIENT_ID", "job"),
        ("API_AUTH_OAUTH2_CLIENT_SECRET", "s:cret"),
        ("API_AUTH_OAUTH2_SCOPE", "read all"),
    ])
}

fn issuing(lifetime: &'static str) -> Upstream {
    Upstream::start(move |seen| {
        Answer::json(200, format!(r#"{{"access_token":"t{}","expires_in":{lifetime}}}"#, seen.call))
    })
}

#[test]
fn a_token_is_shared_and_replaced_once_after_a_401() {
    let (db, issuer, accepted) =
        (Db::sqlite().with_items(100), issuing("3600"), AtomicUsize::new(0));
    let api = Upstream::start(move |seen| {
        let is_revoked = seen.header("authorization") == Some("Bearer t0")
            && accepted.fetch_add(1, SeqCst) >= 40;
        Answer::status(if is_revoked { 401 } else { 200 })
    });
    with_oauth2(Job::new(&db, &api, &db), &issuer).with(&[("API_NUM_RETRIES", "0")]).succeeds();
    assert_eq!((db.count("results WHERE status = 200"), issuer.calls()), (100, 2));
    let asked = &issuer.seen()[0];
    assert_eq!(asked.text(), "grant_type=client_credentials&scope=read%20all");
    assert_eq!(asked.header("authorization"), Some("Basic am9iOnMlM0FjcmV0"));
}

#[test]
fn a_token_is_replaced_before_it_expires_and_a_refused_client_stops_the_run() {
    let (db, issuer, api) = (Db::sqlite().with_items(4), issuing("\"0.2\""), Upstream::start(echo));
    with_oauth2(Job::new(&db, &api, &db), &issuer).with(&[("FETCHER_RATE", "5")]).succeeds();
    assert!(issuer.calls() >= 3);

    issuer.set(|_| Answer::json(401, r#"{"error":"invalid_client"}"#));
    let mut job = with_oauth2(Job::new(&db, &api, &db), &issuer).arg("--restart");
    job.fails("refused the client: status 401 invalid_client");
    assert_eq!((api.calls(), db.count("results")), (4, 4));
}

#[test]
fn a_row_that_alone_is_always_refused_ends_with_its_429() {
    let db = Db::sqlite().with_items(500);
    let api = Upstream::start(|seen| match id_of(seen) {
        1 => Answer::status(429),
        _ => echo(seen).after(Duration::from_millis(40)),
    });
    Job::new(&db, &api, &db).fails("(200: 499, 429: 1)");
}
