//! Durable transfers through HTTP, beside one PostgreSQL transaction per transfer.

mod bank;
mod baseline;
mod load;
mod migration;

use bank::Bank;
use baseline::Baseline;
use load::Load;
pub(crate) use migration::migration;

use crate::report::{Goal, Report, shown};
use crate::rig::{median, usage};

const CONNECTIONS: u32 = 64;
const BATCH_CONNECTIONS: u32 = 8;
const SECONDS: u32 = 2;
const ROUNDS: usize = 3;
pub(crate) const LARGE_LEDGER: u64 = 10_000_000;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(crate) enum Store {
    Sqlite,
    Postgres,
}

pub(crate) const STORES: [Store; 2] = [Store::Sqlite, Store::Postgres];

/// The baseline and ours take turns, so that a slow moment of the disk falls on both.
pub(crate) fn speed(report: &mut Report) {
    let baseline = Baseline::start();
    let banks = STORES.map(Bank::start);
    // The baseline's best number of clients: more only queue for the same rows.
    let spread = [8, 20, CONNECTIONS].map(|clients| (baseline.rate(clients, false, 1), clients));
    let one_payer = [2, 8].map(|clients| (baseline.rate(clients, true, 1), clients));
    let best =
        |tried: &[(f64, u32)]| tried.iter().max_by(|a, b| a.0.total_cmp(&b.0)).map_or(1, |t| t.1);
    for (what, case, load, connections, clients, rounds, goals) in [
        (
            "Transfers",
            "50 accounts",
            Load::Transfers,
            CONNECTIONS,
            best(&spread),
            ROUNDS,
            Some([3.0; 2]),
        ),
        (
            "Transfers",
            "one payer",
            Load::OnePayer,
            CONNECTIONS,
            best(&one_payer),
            1,
            Some([3.0; 2]),
        ),
        (
            "Transfers",
            "every one converted",
            Load::Conversions,
            CONNECTIONS,
            best(&spread),
            1,
            None,
        ),
        ("Transfers", "one connection", Load::Transfers, 1, 1, 1, None),
        (
            "Holds and captures",
            "by the operator",
            Load::Holds,
            CONNECTIONS,
            best(&spread),
            ROUNDS,
            Some([2.0; 2]),
        ),
        (
            "Holds and captures",
            "by an owner",
            Load::OwnersHolds,
            CONNECTIONS,
            best(&spread),
            1,
            Some([2.0; 2]),
        ),
        (
            "Transfers",
            "in batches of 1,000",
            Load::Batches,
            BATCH_CONNECTIONS,
            best(&spread),
            ROUNDS,
            Some([8.0, 6.0]),
        ),
    ] {
        let (mut theirs, mut ours) = (Vec::new(), [Vec::new(), Vec::new()]);
        for _ in 0..rounds {
            theirs.push(baseline.rate(clients, load == Load::OnePayer, SECONDS));
            for (rates, bank) in ours.iter_mut().zip(&banks) {
                rates.push(bank.rate(load, connections, SECONDS));
            }
        }
        let (peer, theirs) = (format!("pgbench -c{clients}"), median(theirs));
        for (store, ours) in STORES.into_iter().zip(ours.map(median)) {
            let measure = format!("{what} on {store:?}, {case}");
            match goals.map(|goals| goals[store as usize]) {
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
    banks.iter().for_each(Bank::assert_holds);
}

/// A ledger of `postings`, in turns with a new one.
pub(crate) fn growth(report: &mut Report, store: Store, postings: u64) {
    let (small, large) = (Bank::start(store), Bank::start(store));
    small.seed(1000);
    while large.answered.get() < postings {
        let rate = large.rate(Load::Batches, BATCH_CONNECTIONS, 10);
        eprintln!("{} postings, at {}", large.answered.get(), shown(rate, "/s"));
    }
    let measure =
        |what: &str| format!("{} million postings on {store:?}: {what}", postings as f64 / 1e6);
    let in_turns = |figure: &dyn Fn(&Bank) -> f64| {
        let (small, large) = (0..ROUNDS).map(|_| (figure(&small), figure(&large))).unzip();
        (median(small), median(large))
    };
    for (what, path) in [
        ("a page of history", "getTxnForAccount/7?limit=20"),
        ("a page of a statement", "getStatement/7?limit=20&from=TIME"),
        ("a balance as of a time", "getBalance/7?asOf=TIME"),
    ] {
        let (before, after) =
            in_turns(&|bank| bank.read_time(&path.replace("TIME", &bank.midpoint())));
        report.ratio(&measure(what), after, ("with a thousand", before), "ms", Goal::AtMost(1.2));
    }
    for (what, load, connections) in
        [("transfers", Load::Transfers, CONNECTIONS), ("batches", Load::Batches, BATCH_CONNECTIONS)]
    {
        let (before, after) = in_turns(&|bank| bank.rate(load, connections, 3));
        report.ratio(&measure(what), after, ("a new ledger", before), "/s", Goal::AtLeast(0.7));
    }
    let peak = usage::megabytes(large.transfers.process.pid(), "VmHWM");
    report.figure(&measure("peak memory"), peak, "MB", Goal::AtMost(100.0));
    large.assert_holds();
}
