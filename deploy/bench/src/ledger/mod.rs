//! Durable transfers through HTTP, beside one PostgreSQL transaction per transfer.

mod bank;
mod baseline;

use bank::{Bank, CONVERTING, ONE_PAYER, SPREAD};
use baseline::Baseline;

use crate::report::{Goal, Report, shown};
use crate::rig::{median, usage, wrk::Summary};

const CONNECTIONS: u32 = 64;
const SECONDS: u32 = 2;
const ROUNDS: usize = 3;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(crate) enum Store {
    Sqlite,
    Postgres,
}

pub(crate) const STORES: [Store; 2] = [Store::Sqlite, Store::Postgres];

fn rate(run: &Summary) -> f64 {
    run.requests as f64 / run.seconds
}

/// The baseline and ours take turns, so that a slow moment of the disk falls on both.
pub(crate) fn speed(report: &mut Report) {
    let baseline = Baseline::start();
    let banks = STORES.map(Bank::start);
    let mut answered = [0; 2];
    // The baseline's best number of clients: more only queue for the same rows.
    let spread = [8, 20, CONNECTIONS].map(|clients| (baseline.rate(clients, false, 1), clients));
    let one_payer = [2, 8].map(|clients| (baseline.rate(clients, true, 1), clients));
    let best =
        |tried: &[(f64, u32)]| tried.iter().max_by(|a, b| a.0.total_cmp(&b.0)).map_or(1, |t| t.1);
    for (case, accounts, connections, clients, rounds, goal) in [
        ("50 accounts", SPREAD, CONNECTIONS, best(&spread), ROUNDS, Some(2.0)),
        ("one payer", ONE_PAYER, CONNECTIONS, best(&one_payer), 1, Some(2.0)),
        ("every one converted", CONVERTING, CONNECTIONS, best(&spread), 1, None),
        ("one connection", SPREAD, 1, 1, 1, None),
    ] {
        let (mut theirs, mut ours) = (Vec::new(), [Vec::new(), Vec::new()]);
        for _ in 0..rounds {
            theirs.push(baseline.rate(clients, accounts == ONE_PAYER, SECONDS));
            for (index, bank) in banks.iter().enumerate() {
                let run = bank.transfer(accounts, connections, SECONDS);
                answered[index] += run.requests;
                ours[index].push(rate(&run));
            }
        }
        let (peer, theirs) = (format!("pgbench -c{clients}"), median(theirs));
        for (store, ours) in STORES.iter().zip(ours.map(median)) {
            let measure = format!("Transfers on {store:?}, {case}");
            match goal {
                Some(goal) => {
                    report.ratio(&measure, ours, (&peer, theirs), "/s", Goal::AtLeast(goal))
                }
                None => report.note(
                    &measure,
                    &shown(ours, "/s"),
                    &format!("{peer} {}", shown(theirs, "/s")),
                ),
            }
        }
    }
    banks.iter().zip(answered).for_each(|(bank, answered)| bank.assert_holds(answered));
}

/// A ledger of a million transfers, in turns with a new one.
pub(crate) fn growth(report: &mut Report, store: Store) {
    let (small, large) = (Bank::start(store), Bank::start(store));
    small.seed(1000);
    let mut stored = 0;
    while stored < 1_000_000 {
        stored += large.transfer(SPREAD, 512, 3).requests;
    }
    let measure = |what: &str| format!("A million transfers on {store:?}: {what}");
    let in_turns = |figure: &dyn Fn(&Bank) -> f64| {
        let (small, large) = (0..ROUNDS).map(|_| (figure(&small), figure(&large))).unzip();
        (median(small), median(large))
    };
    let (before, after) = in_turns(&Bank::page_time);
    report.ratio(&measure("a page"), after, ("with a thousand", before), "ms", Goal::AtMost(1.2));
    let (before, after) = in_turns(&|bank| rate(&bank.transfer(SPREAD, CONNECTIONS, 3)));
    report.ratio(&measure("writes"), after, ("a new ledger", before), "/s", Goal::AtLeast(0.7));
    let peak = usage::megabytes(large.transfers.process.pid(), "VmHWM");
    report.figure(&measure("peak memory"), peak, "MB", Goal::AtMost(100.0));
    large.assert_holds(stored);
}
