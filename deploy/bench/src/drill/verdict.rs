//! The rules that every request of a drill is held to.

use std::time::{Duration, SystemTime};

use super::faults::{Fault, Harm};
use super::requests::DEADLINE_MS;
use super::traffic::Outcome;
use crate::report::{Goal, Report};

/// Room for a busy machine to deliver an answer that was given in time.
const SLACK: Duration = Duration::from_millis(300);

/// From a fault until every route served again.
pub(super) struct Outage {
    pub(super) fault: Fault,
    pub(super) began: SystemTime,
    pub(super) mended: SystemTime,
    pub(super) recovered: SystemTime,
}

pub(super) fn judge(report: &mut Report, outcomes: &[Outcome], outages: &[Outage]) {
    let during = |outcome: &Outcome, wanted: &dyn Fn(&Fault) -> bool| {
        let overlaps =
            |outage: &Outage| outage.began <= outcome.ended && outcome.began <= outage.recovered;
        outages.iter().any(|outage| overlaps(outage) && wanted(&outage.fault))
    };
    let failed = |outcome: &Outcome| outcome.status >= 500;
    let excused =
        |outcome: &Outcome| during(outcome, &|fault| outcome.request.route.needs(&fault.part));
    let late = |outcome: &Outcome| {
        let limit = Duration::from_millis(DEADLINE_MS.into()) + SLACK;
        // A frozen gateway cannot keep time.
        outcome.began + limit < outcome.ended
            && !during(outcome, &|fault| fault.part == "gateway" && fault.harm == Harm::Freeze)
    };
    let failures = outcomes.iter().filter(|outcome| failed(outcome)).count();
    let summary =
        format!("{} requests, {} faults, {failures} failed", outcomes.len(), outages.len());
    report.note("Drill", &summary, "");

    let mut none_may = |measure: &str, breaks: &dyn Fn(&Outcome) -> bool| {
        let broken: Vec<_> = outcomes.iter().filter(|outcome| breaks(outcome)).collect();
        for outcome in broken.iter().take(10) {
            let last_fault = outages
                .iter()
                .rfind(|outage| outage.began <= outcome.ended)
                .map(|outage| &outage.fault);
            eprintln!("{outcome:?} after {last_fault:?}");
        }
        report.figure(measure, broken.len() as f64, "requests", Goal::AtMost(0.0));
    };
    none_may("Wrong answers", &|outcome| outcome.complaint.is_some() && !failed(outcome));
    none_may("Failures on a route that did not need the broken part", &|outcome| {
        failed(outcome) && !excused(outcome)
    });
    none_may("Answers after their deadline", &late);

    let recovery =
        |outage: &Outage| outage.recovered.duration_since(outage.mended).unwrap_or_default();
    let slowest = outages.iter().map(recovery).max().unwrap_or_default();
    report.figure(
        "Slowest recovery of every route",
        slowest.as_secs_f64(),
        "s",
        Goal::AtMost(15.0),
    );
}
