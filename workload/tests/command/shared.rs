//! Several workers on one run.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use testkit::{Answer, Signal, Upstream, wait_until};

use crate::rig::{Db, Job, echo, id_of, keys};

fn worker(db: &Db, api: &Upstream, name: &str) -> Job {
    let settings = [("FETCHER_LEASE", "2s"), ("API_HEADERS", &*format!("{{x-worker: {name}}}"))];
    Job::new(db, api, db).with(&settings).arg("--shared")
}

#[test]
#[ignore = "needs postgresql"]
fn workers_send_each_row_once_and_keep_to_one_rate() {
    let (db, times) = (Db::postgres().with_items(600), Arc::new(Mutex::new(Vec::new())));
    let noted = times.clone();
    let api = Upstream::start(move |seen| {
        noted.lock().unwrap().push(Instant::now());
        Answer::status(if id_of(seen) == 7 { 500 } else { 200 })
    });
    let settings = [("FETCHER_RATE", "200"), ("API_NUM_RETRIES", "0"), ("FETCHER_LEASE", "1m")];
    let workers = ["a", "b", "c"].map(|name| worker(&db, &api, name).with(&settings).start());
    for mut worker in workers {
        assert!(!worker.wait_for_exit().success() && worker.output().contains("1 rows failed"));
    }
    assert_eq!((api.calls(), keys(&api).len(), db.count("results")), (600, 600, 600));
    let seen = api.seen();
    assert!(seen.iter().map(|seen| seen.header("x-worker")).collect::<HashSet<_>>().len() > 1);
    let times = times.lock().unwrap();
    assert!(times[599] - times[0] > Duration::from_millis(2500), "three rates would take 1 s");
    assert_eq!(db.count("workload_claims"), 0);
}

#[test]
#[ignore = "needs postgresql"]
fn the_rows_of_a_killed_or_frozen_worker_end_with_one_result() {
    let db = Db::postgres().with_items(300);
    let api = Upstream::start(|seen| match seen.header("x-worker") {
        Some("healthy") => echo(seen),
        _ => echo(seen).after(Duration::from_millis(500)),
    });
    let has_sent = |name| api.seen().iter().any(|seen| seen.header("x-worker") == Some(name));
    let [mut killed, mut frozen] = ["killed", "frozen"].map(|name| worker(&db, &api, name).start());
    wait_until("both have rows", || has_sent("killed") && has_sent("frozen"));
    killed.kill();
    frozen.signal(Signal::SIGSTOP);
    Job::new(&db, &api, &db).fails("another copy");
    worker(&db, &api, "healthy").succeeds();
    assert_eq!(db.count("results"), 300);

    frozen.signal(Signal::SIGCONT);
    assert!(frozen.wait_for_exit().success());
    assert_eq!(db.rows("count(*), count(DISTINCT id)", "results"), ["300|300"]);
    assert!(keys(&api).len() == 300 && api.calls() < 340);
}
