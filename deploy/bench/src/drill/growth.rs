//! Whether memory, descriptors or metric series grow while faults come and go.

use testkit::{Http, Stack};

use crate::report::Report;
use crate::rig::usage::megabytes;

/// The least that each figure has been, for each process. Faults make brief peaks; only a leak
/// lifts the floor.
#[derive(Default)]
pub(super) struct Floors(Vec<(String, [f64; 3])>);

impl Floors {
    pub(super) fn sample(&mut self, stack: &Stack) {
        for (name, port, pid) in stack.processes() {
            let metrics = if name == "gateway" { stack.http(8090) } else { Http::port(port) };
            let descriptors =
                std::fs::read_dir(format!("/proc/{pid}/fd")).expect("a live process").count();
            let series = metrics
                .get("/metrics")
                .text()
                .lines()
                .filter(|line| !line.starts_with('#'))
                .count();
            let now = [megabytes(pid, "VmRSS"), descriptors as f64, series as f64];
            match self.0.iter_mut().find(|(known, _)| *known == name) {
                Some((_, least)) => *least = [0, 1, 2].map(|figure| least[figure].min(now[figure])),
                None => self.0.push((name, now)),
            }
        }
    }

    pub(super) fn compare(&self, report: &mut Report, later: &Self) {
        for ((name, before), (_, after)) in self.0.iter().zip(&later.0) {
            let flat =
                before.iter().zip(after).all(|(before, after)| *after <= before * 1.2 + 10.0);
            let shown = |[memory, descriptors, series]: [f64; 3]| {
                format!("{memory:.0} MB, {descriptors} descriptors, {series} series")
            };
            let goal = ("at most 20% and 10 more".into(), flat);
            report.judged(
                &format!("{name} at the end"),
                shown(*after),
                format!("earlier: {}", shown(*before)),
                goal,
            );
        }
    }
}
