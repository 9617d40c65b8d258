//! `workload` beside wrk, hey and k6, all against one nginx.

mod batch;
mod tools;

use std::process::Command;

use tools::Tool;

use crate::report::{Goal, Report, shown};
use crate::rig::median;
use crate::rig::nginx::Nginx;

const ROUNDS: usize = 3;

/// One nginx process that answers `/` with 100 bytes and `/large` with 200 KB.
fn origin() -> Nginx {
    let directives = format!("root .; location = / {{ return 200 '{}'; }}", "x".repeat(100));
    let origin = Nginx::start(Command::new("nginx"), &directives);
    std::fs::write(origin.folder.path().join("large"), [b'x'; 200_000]).expect("a large file");
    origin
}

/// The processor time that each tool spends on a request.
pub(crate) fn cost(report: &mut Report) {
    let origin = origin();
    let (url, tools) = (origin.server.url("/"), [Tool::Workload, Tool::Wrk, Tool::Hey, Tool::K6]);
    let rounds: Vec<_> = (0..ROUNDS).map(|_| tools.map(|tool| tool.run(&url))).collect();
    let figure = |tool: usize, of: fn(&tools::Cost) -> f64| {
        median(rounds.iter().map(|round| of(&round[tool])).collect())
    };
    let (cpu, rate) =
        (|tool| figure(tool, |cost| cost.cpu_micros), |tool| figure(tool, |cost| cost.rate));
    for (peer, most) in [(1, 1.3), (2, 0.5), (3, 0.167)] {
        let name = format!("{:?}", tools[peer]).to_lowercase();
        report.ratio(
            "workload bench: CPU a request",
            cpu(0),
            (&name, cpu(peer)),
            "µs",
            Goal::AtMost(most),
        );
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
    let origin = origin();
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
