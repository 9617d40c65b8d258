//! Breaks every part of the stack in turn, under mixed load, and checks every answer.

mod errand;
mod faults;
mod growth;
mod traffic;
mod verdict;

use std::collections::BTreeMap;
use std::process::Command;
use std::time::{Duration, Instant, SystemTime};

use errand::{ROUTES, cents};
use faults::{Fault, World};
use growth::Floors;
use testkit::{wait_for, wait_until};
use traffic::{Outcome, Traffic};
use verdict::Outage;

use crate::report::{Goal, Report};
use crate::rig::built;

/// Enough right answers in a row on a route to close any breaker behind it, and to warm its caches.
const PROOF_OF_RECOVERY: usize = 15;

struct Drill {
    world: World,
    traffic: Traffic,
    random: fastrand::Rng,
    outcomes: Vec<Outcome>,
    outages: Vec<Outage>,
}

/// One round of every fault takes about four minutes. Later rounds replace no service, so that
/// a leak has time to show.
pub(crate) fn run(report: &mut Report, seconds: u64, seed: u64) {
    let (world, length) = (World::start(), Duration::from_secs(seconds));
    let traffic =
        Traffic::start(world.stack.http(8080).url(), seed, length + Duration::from_secs(120));
    let mut drill = Drill {
        world,
        traffic,
        random: fastrand::Rng::with_seed(seed),
        outcomes: Vec::new(),
        outages: Vec::new(),
    };
    drill.wait_for_recovery();
    let (started, mut faults, mut rounds) = (Instant::now(), drill.world.every_fault(), Vec::new());
    while started.elapsed() < length {
        drill.random.shuffle(&mut faults);
        let mut floors = Floors::default();
        for fault in faults.iter().take_while(|_| started.elapsed() < length) {
            drill.suffer(fault);
            floors.sample(&drill.world.stack);
        }
        rounds.push(floors);
        faults.retain(|fault| !fault.replaces_a_service());
    }

    let Drill { world, traffic, mut outcomes, outages, .. } = drill;
    outcomes.extend(traffic.stop());
    verdict::judge(report, &outcomes, &outages);
    count_the_money(report, &world, &outcomes);
    // The first round replaces processes, the second warms them, and the last is cut short.
    match &rounds[..] {
        [_, _, early, .., late, _] => early.compare(report, late),
        _ => report.note("Growth", "not judged: it needs about 15 minutes", ""),
    }
}

impl Drill {
    fn suffer(&mut self, fault: &Fault) {
        let began = SystemTime::now();
        self.world.inflict(fault);
        // Often longer than the requests' deadline.
        std::thread::sleep(Duration::from_millis(self.random.u64(1500..4500)));
        self.world.mend(fault);
        let mended = SystemTime::now();
        let recovered = self.wait_for_recovery();
        eprintln!(
            "{:?} {}: served again after {} ms",
            fault.harm,
            fault.part,
            recovered.duration_since(mended).unwrap_or_default().as_millis()
        );
        self.outages.push(Outage { fault: fault.clone(), began, mended, recovered });
    }

    /// The time from which every route has given nothing but right answers.
    fn wait_for_recovery(&mut self) -> SystemTime {
        let (mut since, first) = (SystemTime::now(), self.outcomes.len());
        wait_for("every route serves again", || {
            self.outcomes.extend(self.traffic.outcomes.try_iter());
            let recent = &self.outcomes[first..];
            let failures = recent.iter().filter(|outcome| outcome.status != 200);
            since = failures.map(|outcome| outcome.began).fold(since, SystemTime::max);
            let served = |route| {
                recent
                    .iter()
                    .filter(move |outcome| outcome.errand.route == route && outcome.began > since)
            };
            ROUTES.iter().all(|route| served(*route).count() >= PROOF_OF_RECOVERY).then_some(since)
        })
    }
}

/// Sends each unacknowledged id again. An acknowledged one is not, so losing it would show.
fn count_the_money(report: &mut Report, world: &World, outcomes: &[Outcome]) {
    let gateway = world.stack.http(8080);
    let mut tally = BTreeMap::from(["1001", "1002", "1003"].map(|account| (account, 100_000_000)));
    for Outcome { errand, status, .. } in outcomes {
        let Some((payer, payee, debit, credit)) = errand.payment() else { continue };
        let again = errand.request();
        wait_until("the id is accepted", || {
            *status == 200 || errand.is_right(&gateway.post(&again.target, &again.body).text())
        });
        tally.entry(payer).and_modify(|balance| *balance -= debit);
        tally.entry(payee).and_modify(|balance| *balance += credit);
    }
    let balance = |account| {
        cents(&gateway.get(&format!("/banking/fundTransfer/getBalance/{account}")).ok()["balance"])
    };
    let wrong = tally.iter().filter(|(account, tally)| balance(**account) != Some(**tally)).count();
    report.figure(
        "Balances that differ from the client's tally",
        wrong as f64,
        "accounts",
        Goal::AtMost(0.0),
    );

    let audit = Command::new(built("fund-transfer"))
        .arg("audit")
        .env("DATABASE_URL", world.postgres.url())
        .output();
    let audit = audit.expect("the audit runs");
    let said = String::from_utf8_lossy(&audit.stdout).trim().to_owned();
    report.judged("Audit", said, String::new(), ("passes".into(), audit.status.success()));
}
