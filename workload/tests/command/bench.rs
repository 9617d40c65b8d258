//! `workload bench` and `workload tax`.

use std::{collections::HashSet, time::Duration};

use serde_json::{Value, json};
use testkit::{Answer, ClosedPort, Process, Signal, Upstream, tempdir};

use crate::rig::{echo, workload};

/// The exit status, and the JSON that is alone on standard output.
pub(crate) fn report(arguments: &str) -> (i32, Value) {
    let output = workload().args(arguments.split(' ')).args(["-o", "json"]).output().unwrap();
    let report = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    (output.status.code().unwrap(), report)
}

pub(crate) fn number(report: &Value, pointer: &str) -> f64 {
    report
        .pointer(pointer)
        .and_then(Value::as_f64)
        .unwrap_or_else(|| panic!("{pointer} in {report}"))
}

#[test]
fn each_request_has_its_own_number_and_random_values() {
    let api = Upstream::start(echo);
    let body = r#"{"id":"T{seq}","n":{random:5-6}}"#;
    let (status, report) = report(&format!(
        "bench {}/a/{{seq}} -n 101 -c 7 --threads 3 -H x-id:{{uuid}} -body {body}",
        api.url()
    ));
    assert_eq!((status, &report["statusCodes"], api.calls()), (0, &json!({"200": 101}), 101));
    assert!(api.connections() <= 7);
    let seen = api.seen();
    let targets: HashSet<_> = seen.iter().map(|seen| seen.target.clone()).collect();
    assert_eq!(targets, (0..101).map(|sequence| format!("/a/{sequence}")).collect());
    assert_eq!(seen.iter().map(|seen| seen.header("x-id")).collect::<HashSet<_>>().len(), 101);
    for seen in &seen {
        let expected = [5, 6].map(|n| format!(r#"{{"id":"T{}","n":{n}}}"#, &seen.target[3..]));
        assert!(seen.method == "POST" && expected.contains(&seen.text()));
    }
}

#[test]
fn each_kind_of_failure_has_its_own_count_and_they_add_up() {
    let api = Upstream::start(|seen| match seen.target[1..].parse::<usize>().unwrap() % 7 {
        0 => Answer::reset(),
        1 => Answer::close(),
        2 => Answer::hang(),
        3 => Answer::raw("nonsense\r\n\r\n").then_close(),
        4 => Answer::raw("HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nhalf").then_close(),
        5 => Answer::status(503),
        _ => Answer::text(200, [0; 1024]),
    });
    let (_, report) = report(&format!("bench {}/{{seq}} -n 21 -c 5 -timeout 1s", api.url()));
    assert_eq!(
        report["errors"],
        json!({"reset": 3, "closed": 3, "timeout": 3, "badReply": 3, "shortBody": 3})
    );
    assert_eq!(report["statusCodes"], json!({"200": 3, "503": 3}));
    assert_eq!(
        ["/totalRequests", "/failedRequests", "/totalKBytes"].map(|field| number(&report, field)),
        [21.0, 18.0, 3.0]
    );
    assert_eq!(api.calls(), 21, "nothing is resent");
}

#[test]
fn refusals_have_no_latency_and_fail_the_test() {
    let port = ClosedPort::hold();
    for threshold in ["", " --threshold rps>0"] {
        let (status, report) = report(&format!("bench {} -n 5{threshold}", port.url()));
        assert_eq!(
            (status, &report["errors"], &report["avgDurationMs"]),
            (1, &json!({"refused": 5}), &Value::Null)
        );
    }
}

#[test]
fn answers_that_never_come_are_timeouts_or_cut_off_and_never_fast() {
    let api = Upstream::start(|_| Answer::hang());
    let (status, timed_out) =
        report(&format!("bench {} -n 4 --timeout 100ms --threshold p50<50ms", api.url()));
    assert_eq!((status, &timed_out["errors"]), (1, &json!({"timeout": 4})));
    assert!(number(&timed_out, "/failedLatency/p50Ms") >= 99.0);
    let (_, cut_off) = report(&format!("bench {} -c 3 -d 500ms --grace 10ms", api.url()));
    assert_eq!(cut_off["errors"], json!({"cutOff": 3}));
}

#[test]
fn a_freeze_shows_in_the_latency_of_every_request_that_was_due() {
    let api =
        Upstream::start(|seen| echo(seen).after(Duration::from_secs((seen.call == 20).into())));
    let (_, report) = report(&format!("bench {} -c 1 -rate 100 -n 200", api.url()));
    // A closed loop would show one slow request in 200.
    assert!(number(&report, "/percentilesMs/p75") >= 400.0, "{report}");
    assert!(
        number(&report, "/lateRequests") >= 90.0 && number(&report, "/totalDurationMs") >= 1990.0
    );
}

#[test]
fn the_reported_rate_is_never_above_the_schedule() {
    let api = Upstream::start(echo);
    for end in ["-n 3", "-d 300ms"] {
        let (_, report) = report(&format!("bench {} -r 10 {end}", api.url()));
        assert!(number(&report, "/requestsPerSecond") < 10.001, "{report}");
    }
}

#[test]
fn a_low_rate_reuses_its_connections() {
    let api = Upstream::start(echo);
    let (_, report) = report(&format!("bench {} -r 20 -n 30 --threads 1", api.url()));
    assert_eq!(report["statusCodes"], json!({"200": 30}));
    assert!(api.connections() < 30, "each request had a connection of its own");
}

#[test]
#[cfg(target_os = "linux")]
fn ten_times_the_requests_take_the_same_memory_and_are_all_counted() {
    let api = Upstream::start(|_| Answer::status(200));
    let mut process = Process::spawn(workload().args(["bench", &api.url(), "-d", "1h"]));
    let peak_kilobytes_after = |requests: usize| {
        process.wait_until("they are sent", |_| api.calls() >= requests);
        crate::rig::peak_kilobytes(&process).unwrap()
    };
    let [few, many] = [6000, 60_000].map(peak_kilobytes_after);
    assert!(many < few + 2048, "{few} kB grew to {many} kB");
    process.signal(Signal::SIGINT);
    assert_eq!(process.wait_for_exit().code(), Some(1));
    assert!(process.output().contains("stopped early"));
    assert!(process.output().contains(&format!("{0} in total, {0} successful", api.calls())));
}

#[test]
fn a_rate_that_cannot_be_kept_is_reported() {
    let api = Upstream::start(|seen| echo(seen).after(Duration::from_millis(100)));
    let overloaded = |threshold| {
        report(&format!("bench {} -c 1 -r 0..400 -d 500ms --threshold {threshold}", api.url()))
    };
    assert_eq!(overloaded("missed<100%").0, 0);
    let (status, report) = overloaded("p99<1h");
    assert!(status == 1 && number(&report, "/missedRequests") >= 90.0);
    assert_eq!(number(&report, "/missedRequests") + number(&report, "/totalRequests"), 100.0);
}

#[test]
fn thresholds_set_the_exit_status() {
    let api = Upstream::start(|seen| Answer::status(if seen.call % 10 == 0 { 500 } else { 200 }));
    let status =
        |thresholds| report(&format!("bench {} -n 100 --threshold {thresholds}", api.url())).0;
    assert_eq!(
        ["p99<1h,errors<=10%,rps>0", "p99<1h,errors<10", "avg<1ns,errors<99", "p99<1h", "errors>0"]
            .map(status),
        [0, 1, 1, 1, 1]
    );
}

#[test]
fn ctrl_c_ends_the_test_with_its_report_and_a_page_that_stands_alone() {
    let (api, folder) = (Upstream::start(echo), tempdir().unwrap());
    let (page, url) = (folder.path().join("report.html"), format!("{}/<kbd>", api.url()));
    let mut process = Process::spawn(
        workload().args(["bench", &url, "-r", "50", "-d", "1h", "--html"]).arg(&page),
    );
    process.wait_until("it is under way", |_| api.calls() > 5);
    process.signal(Signal::SIGINT);
    assert_eq!(process.wait_for_exit().code(), Some(1));
    assert!(process.output().contains("stopped early"));
    assert!(process.output().contains(&format!("{0} in total, {0} successful", api.calls())));
    let page = std::fs::read_to_string(page).unwrap();
    assert_eq!(page.matches("<svg").count(), 3);
    assert!(["<kbd>", "<script", "src=", "href="].iter().all(|mark| !page.contains(mark)));
}

#[test]
fn tax_sends_the_exact_share_of_gets_within_its_ranges() {
    let api = Upstream::start(echo);
    let ranges = "-min-salary 7 -max-salary=7 -min-year 2021 -max-year 2021";
    let (status, report) =
        report(&format!("tax -host {} -n 250 -c 10 -get 70 {ranges} -v", api.url()));
    let count = |method: &str, target: &str, body: &str| {
        api.seen()
            .iter()
            .filter(|seen| (&*seen.method, &*seen.target, &*seen.text()) == (method, target, body))
            .count()
    };
    assert_eq!(count("GET", "/income-salary?salary=7&year=2021", ""), 175);
    assert_eq!(count("POST", "/income-salary", "salary=7&year=2021"), 75);
    assert_eq!((status, number(&report, "/successfulRequests")), (0, 250.0));
    for field in [
        "totalDurationMs",
        "avgDurationMs",
        "minDurationMs",
        "maxDurationMs",
        "requestsPerSecond",
        "totalKBytes",
        "kBytesPerSecond",
    ] {
        assert!(number(&report, &format!("/{field}")) > 0.0);
    }
}

#[test]
fn a_bad_flag_is_named_and_nothing_is_sent() {
    let api = Upstream::start(echo);
    for (arguments, cause) in [
        ("tax -host URL -get 101", "--get"),
        ("tax -host URL -min-year 2030", "-min-year is above"),
        ("bench URL -c 0", "--concurrency"),
        ("bench URL -r 1..5", "needs --duration"),
        ("bench URL/{sq}", "{sq} stands for nothing"),
        ("bench URL --threshold p99<50", "p99<50ms"),
        ("bench URL -H content-length:1", "content-length"),
    ] {
        let output =
            workload().args(arguments.replace("URL", &api.url()).split(' ')).output().unwrap();
        assert!(
            !output.status.success() && String::from_utf8_lossy(&output.stderr).contains(cause),
            "{output:?}"
        );
    }
    assert_eq!(api.calls(), 0);
}

#[test]
fn instant_failures_do_not_flatter_the_latency() {
    let api = Upstream::start(|seen| match seen.call % 3 {
        0 => echo(seen).after(Duration::from_millis(100)),
        _ => Answer::status(500),
    });
    let (status, report) =
        report(&format!("bench {} -n 30 --threshold p50<99ms,errors<100%", api.url()));
    assert!(status == 1 && number(&report, "/minDurationMs") >= 99.0);
    assert_eq!(
        [number(&report, "/failedLatency/count"), number(&report, "/firstByte/count")],
        [20.0, 30.0]
    );
}

#[test]
fn a_slow_response_at_the_end_is_waited_for() {
    let api = Upstream::start(|seen| echo(seen).after(Duration::from_millis(2600)));
    assert_eq!(report(&format!("bench {} -c 1 -d 500ms", api.url())).0, 0);
}

#[test]
fn the_timeout_covers_a_stalled_tls_handshake() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (_, report) =
        report(&format!("bench https://{} -n 1 --timeout 2500ms", silent.local_addr().unwrap()));
    assert!(
        report["errors"] == json!({"timeout": 1}) && number(&report, "/totalDurationMs") >= 2500.0
    );
}

#[test]
#[ignore = "needs openssl"]
fn https_needs_trust_and_its_handshake_is_timed() {
    let certificate = testkit::Certificate::self_signed();
    let bench = format!("bench https://localhost:{} -n 2", crate::rig::serve_tls(&certificate));
    let (status, refused) = report(&bench);
    assert!(status == 1 && refused["failureSamples"].to_string().contains("certificate"));
    for trust in ["--insecure".into(), format!("--ca-file {}", certificate.file().display())] {
        let (status, report) = report(&format!("{bench} {trust}"));
        assert_eq!(
            (status, number(&report, "/tls/count"), number(&report, "/connect/count")),
            (0, 2.0, 2.0)
        );
    }
}

#[test]
fn http2_carries_concurrent_requests_on_one_connection() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        let (socket, _) = listener.accept().unwrap();
        socket.set_nonblocking(true).unwrap();
        actix_rt::System::new().block_on(async {
            let socket = tokio::net::TcpStream::from_std(socket).unwrap();
            let mut connection = h2::server::handshake(socket).await.unwrap();
            while let Some(Ok((_, mut respond))) = connection.accept().await {
                let mut body = respond.send_response(http::Response::new(()), false).unwrap();
                body.send_data(vec![0; 1024].into(), true).unwrap();
            }
        });
    });
    let (status, report) = report(&format!("bench {address} --http2 -n 200 -c 20 --threads 1"));
    assert_eq!(
        (status, number(&report, "/totalKBytes"), number(&report, "/connect/count")),
        (0, 200.0, 1.0)
    );
}

#[test]
fn a_raw_body_is_sent_byte_for_byte_and_a_warmup_is_not_counted() {
    let (api, folder) = (Upstream::start(echo), tempdir().unwrap());
    let (file, bytes) = (folder.path().join("body"), b"\xef\xbb\xbf\xff\0{seq}\r\n");
    std::fs::write(&file, bytes).unwrap();
    let (_, report) = report(&format!(
        "bench {} -n 3 -r 50 --warmup 500ms --raw --body-file {}",
        api.url(),
        file.display()
    ));
    assert!(number(&report, "/totalRequests") == 3.0 && api.calls() > 3);
    assert!(api.seen().iter().all(|seen| seen.method == "POST" && seen.body == bytes));
}

#[test]
fn the_search_finds_the_highest_rate_that_passes() {
    // It fails the 21st request of a trial, which at 200 ms is sent above 100 a second.
    let api = Upstream::start(|seen| Answer::status(if seen.reuse < 20 { 200 } else { 503 }));
    let (status, report) = report(&format!(
        "bench {} -c 1 --find-max-rate -r 50 -d 200ms --threshold missed<=100%",
        api.url()
    ));
    assert_eq!(
        (status, number(&report, "/search/maxRate"), number(&report, "/failedRequests")),
        (0, 100.0, 0.0)
    );
    assert!(number(&report, "/search/trials/0/p99Ms") > 0.0);
}

#[test]
fn a_test_that_is_stopped_early_fails_in_every_report() {
    for plan in [["-n", "2000"], ["-d", "1h"]] {
        let (api, folder) = (Upstream::start(echo), tempdir().unwrap());
        let junit = folder.path().join("junit.xml");
        let mut command = workload();
        command.args(["bench", &api.url(), "-r", "10", "-o", "json"]).args(plan);
        let mut process = Process::spawn(command.arg("--junit").arg(&junit));
        process.wait_until("it is under way", |_| api.calls() > 1);
        process.signal(Signal::SIGTERM);
        assert_eq!(process.wait_for_exit().code(), Some(1));
        let (json, junit) = (process.output(), std::fs::read_to_string(junit).unwrap());
        assert!(json.contains(r#""stoppedEarly":true"#) && json.contains(r#""passed":false"#));
        assert!(
            junit.contains(r#"failures="1""#) && junit.contains("was stopped early"),
            "{junit}"
        );
    }
}
