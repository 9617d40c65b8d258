//! Breaks every part of the stack in turn, under mixed load, and checks every answer.

mod books;
mod faults;
mod growth;
mod requests;
mod traffic;
mod verdict;
mod writes;

use std::time::{Duration, Instant, SystemTime};

use faults::{Fault, World};
use growth::Floors;
use requests::ROUTES;
use testkit::wait_for;
use traffic::{Outcome, Traffic};
use verdict::Outage;

use crate::report::Report;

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
    let requests = traffic::most_requests(length + Duration::from_secs(120));
    books::prepare(&world, seed, requests);
    let traffic = Traffic::start(world.stack.http(8080).url(), seed, requests);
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
    books::check(report, &world, &outcomes);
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
                    .filter(move |outcome| outcome.request.route == route && outcome.began > since)
            };
            ROUTES.iter().all(|route| served(*route).count() >= PROOF_OF_RECOVERY).then_some(since)
        })
    }
}
