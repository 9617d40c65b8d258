//! The resilience crate's own benchmark, as rows of the common table.

use std::process::{Command, Stdio};

use crate::report::{Goal, Report};

/// The most that our time may be, as a share of the fastest peer's.
fn goal(row: &str) -> f64 {
    if row.starts_with("limiter") || row == "breaker-mixed/1" { 1.0 } else { 0.5 }
}

pub(crate) fn run(report: &mut Report) {
    let output = Command::new("cargo")
        .args(["bench", "--quiet", "--package", "resilience", "--bench", "peers"])
        .stderr(Stdio::inherit())
        .output()
        .expect("cargo on PATH");
    assert!(output.status.success(), "run this inside the repository");
    let printed = String::from_utf8_lossy(&output.stdout);
    let times: Vec<(&str, &str, f64)> = printed
        .lines()
        .filter_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [row, contender, time, "ns"] => Some((row, contender, time.parse().ok()?)),
            _ => None,
        })
        .collect();
    assert!(!times.is_empty(), "no times in: {printed}");
    for contenders in times.chunk_by(|one, next| one.0 == next.0) {
        let (row, _, ours) = contenders[0];
        let fastest = contenders[1..].iter().min_by(|one, other| one.2.total_cmp(&other.2));
        let (_, peer, theirs) = *fastest.expect("a peer");
        let measure = format!("resilience: {row}");
        report.ratio(&measure, ours, (peer, theirs), "ns", Goal::AtMost(goal(row)));
    }
}
