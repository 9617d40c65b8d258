//! `workload` beside wrk, h2load, hey and k6, all against one nginx.

mod batch;
mod tools;

use std::process::Command;

use tools::Tool;

use crate::report::{Goal, Report, shown};
use crate::rig::median;
use crate::rig::nginx::Nginx;

const ROUNDS: usize = 3;

/// One nginx process that responds to `/` with 100 bytes and to `/large` with 200 KB, and serves
/// the scenario. It speaks HTTP/2 on `http2_port`.
fn origin(http2_port: u16) -> Nginx {
    let directives = format!(
        r#"listen 127.0.0.1:{http2_port} http2; root .; location = / {{ return 200 '{}'; }}
           location = /login {{ return 200 '{{"session":{{"token":"{}"}}}}'; }}
           location = /items {{ return 200 '{{"items":[{}0],"ok":true}}'; }}"#,
        "x".repeat(100),
        "t".repeat(76),
        "1,".repeat(39),
    );
    let origin = Nginx::start(Command::new("nginx"), &directives);
    std::fs::write(origin.folder.path().join("large"), [b'x'; 200_000]).expect("a large file");
    origin
}

/// The processor time that each tool spends on a request.
pub(crate) fn cost(report: &mut Report) {
    use Tool::{H2load, Hey, K6, K6Scenario, Workload, WorkloadHttp2, WorkloadScenario, Wrk};
    let http2_port = testkit::free_port();
    let origin = origin(http2_port);
    let (url, http2_url) = (origin.server.url("/"), format!("http://127.0.0.1:{http2_port}/"));
    let tools = [Workload, Wrk, Hey, K6, WorkloadScenario, K6Scenario, WorkloadHttp2, H2load];
    let run = |tool: Tool| {
        tool.run(if matches!(tool, WorkloadHttp2 | H2load) { &http2_url } else { &url })
    };
    let rounds: Vec<_> = (0..ROUNDS).map(|_| tools.map(run)).collect();
    let figure = |tool: usize, of: fn(&tools::Cost) -> f64| {
        median(rounds.iter().map(|round| of(&round[tool])).collect())
    };
    let (cpu, rate) =
        (|tool| figure(tool, |cost| cost.cpu_micros), |tool| figure(tool, |cost| cost.rate));
    for (what, ours, (name, peer), most) in [
        ("bench", 0, ("wrk", 1), 1.0),
        ("bench", 0, ("hey", 2), 0.5),
        ("bench", 0, ("k6", 3), 0.167),
        ("bench, three steps", 4, ("k6", 5), 0.2),
        ("bench, three steps", 4, ("plain bench", 0), 2.0),
        ("bench, HTTP/2", 6, ("h2load", 7), 1.5),
    ] {
        let measure = format!("workload {what}: CPU a request");
        report.ratio(&measure, cpu(ours), (name, cpu(peer)), "µs", Goal::AtMost(most));
    }
    let peers = format!("wrk {:.0}, hey {:.0}, k6 {:.0}", rate(1), rate(2), rate(3));
    report.note("workload bench: requests", &shown(rate(0), "/s"), &peers);
    let [few, many] = [20_000, 200_000].map(|count| {
        let mut bench = Command::new(crate::rig::built("workload"));
        batch::watch(bench.args(["bench", &url, "-c", "64", "-n", &count.to_string()]))
            .peak_megabytes
    });
    report.ratio(
        "workload bench: peak memory",
        many,
        ("a tenth of the requests", few),
        "MB",
        Goal::AtMost(1.2),
    );
}

/// `workload run` with default settings, storing every result.
pub(crate) fn batches(report: &mut Report) {
    let origin = origin(testkit::free_port());
    let (port, url) = (origin.server.port, origin.server.url("/"));
    let run = |store, rows| batch::run(store, rows, port, false);
    let (hey, ours): (Vec<_>, Vec<_>) =
        (0..ROUNDS).map(|_| (Tool::Hey.run(&url).rate, run(batch::Store::Sqlite, 100_000))).unzip();
    let (hey, rate) = (median(hey), median(ours.iter().map(|run| 1e5 / run.seconds).collect()));
    report.ratio("workload run: SQLite to SQLite", rate, ("hey", hey), "/s", Goal::AtLeast(1.0));
    for store in [batch::Store::Postgres, batch::Store::ClickHouse] {
        let rate = shown(2e5 / run(store, 200_000).seconds, "/s");
        report.note(
            &format!("workload run: {store:?} to {store:?}"),
            &rate,
            &format!("hey {}", shown(hey, "/s")),
        );
    }
    let (tenth, million) = (
        median(ours.iter().map(|run| run.peak_megabytes).collect()),
        run(batch::Store::Sqlite, 1_000_000),
    );
    let measure = |what: &str| format!("workload run, a million rows: {what}");
    report.ratio(
        &measure("requests"),
        1e6 / million.seconds,
        ("hey", hey),
        "/s",
        Goal::AtLeast(1.0),
    );
    report.figure(&measure("peak memory"), million.peak_megabytes, "MB", Goal::AtMost(150.0));
    report.ratio(
        &measure("peak memory"),
        million.peak_megabytes,
        ("100,000 rows", tenth),
        "MB",
        Goal::AtMost(1.2),
    );
    let large = batch::run(batch::Store::Sqlite, 5000, port, true).peak_megabytes;
    report.figure("workload run, 200 KB answers: peak memory", large, "MB", Goal::AtMost(150.0));
}

/// `workload run` from CSV to JSON Lines, with default settings.
pub(crate) fn files(report: &mut Report) {
    let origin = origin(testkit::free_port());
    let url = origin.server.url("/");
    let round = |_| (Tool::Hey.run(&url).rate, batch::run_files(100_000, &url).peak_megabytes);
    let (hey, few): (Vec<_>, Vec<_>) = (0..ROUNDS).map(round).unzip();
    let many = batch::run_files(10_000_000, &url);
    let measure = |what| format!("workload run, CSV to JSON Lines, ten million rows: {what}");
    let (rate, few) = (1e7 / many.seconds, ("100,000 rows", median(few)));
    report.ratio(&measure("requests"), rate, ("hey", median(hey)), "/s", Goal::AtLeast(2.0));
    report.ratio(&measure("peak memory"), many.peak_megabytes, few, "MB", Goal::AtMost(1.2));
}
