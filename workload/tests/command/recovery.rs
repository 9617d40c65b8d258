//! Kills, stops and outages lose no row and double none.

use std::{collections::HashSet, time::Duration};

use testkit::{Answer, Signal, Upstream, wait_until};

use crate::rig::{Db, Job, echo, id_of, keys};

on_every_backend!(after_kills_every_row_has_one_result_and_saved_ones_are_not_resent);

fn after_kills_every_row_has_one_result_and_saved_ones_are_not_resent(db: Db) {
    const ROWS: usize = 1500;
    let db = db.with_items(ROWS);
    // Uneven delays make results finish out of order.
    let api =
        Upstream::start(|seen| echo(seen).after(Duration::from_millis(id_of(seen) as u64 % 7)));
    let sizes = [("PROVIDER_SELECT_BATCH_SIZE", "400"), ("WRITER_INSERT_BATCH_SIZE", "50")];
    let mut job = Job::new(&db, &api, &db).with(&sizes);
    let mut saved_by_call = Vec::new();
    for _ in 0..4 {
        let (mut process, goal) = (job.start(), api.calls() + 250);
        process.wait_until("it has made progress", |_| api.calls() >= goal);
        process.kill();
        wait_until("its last requests have arrived", || api.open_connections() == 0);
        saved_by_call
            .push((api.calls(), db.rows("id", "results").into_iter().collect::<HashSet<_>>()));
    }
    job.succeeds();
    let results = db.pick(["results", "results", "results FINAL"]);
    assert_eq!(db.rows("count(*), count(DISTINCT id)", results), [format!("{ROWS}|{ROWS}")]);
    assert_eq!(keys(&api).len(), ROWS, "a resent request keeps its key");
    let seen = api.seen();
    for (calls, saved) in saved_by_call {
        assert!(
            !saved.is_empty()
                && seen[calls..].iter().all(|seen| !saved.contains(&id_of(seen).to_string()))
        );
    }
}

#[test]
fn a_stop_finishes_and_saves_what_is_in_flight() {
    for signal in [Signal::SIGTERM, Signal::SIGINT] {
        let db = Db::sqlite().with_items(200);
        let api = Upstream::start(|seen| echo(seen).after(Duration::from_millis(300)));
        let mut job = Job::new(&db, &api, &db);
        let mut process = job.start();
        process.wait_until("requests are in flight", |_| api.calls() >= 8);
        process.signal(signal);
        assert!(!process.wait_for_exit().success() && process.output().contains("was stopped"));
        assert!(db.count("results") == api.calls() && api.calls() < 200);
        api.set(echo);
        job.succeeds();
        assert_eq!((db.count("results"), api.calls()), (200, 200));
    }
}

#[test]
fn results_are_saved_by_time_and_a_hung_request_does_not_outlast_the_grace_period() {
    let db = Db::sqlite().with_items(5);
    let api = Upstream::start(|seen| if id_of(seen) == 3 { Answer::hang() } else { echo(seen) });
    let mut process = Job::new(&db, &api, &db).with(&[("SHUTDOWN_GRACE_PERIOD", "50ms")]).start();
    process.wait_until("the others are saved", |_| api.calls() == 5 && db.count("results") == 4);
    process.signal(Signal::SIGTERM);
    assert_eq!(process.wait_for_exit().code(), Some(1));
    assert_eq!(db.count("results"), 4);
}

fn restart(db: &mut Db, up: bool) {
    match (db, up) {
        (Db::Postgres(server), false) => server.kill(),
        (Db::Postgres(server), true) => server.restart(),
        (Db::ClickHouse(server), false) => server.kill(),
        (Db::ClickHouse(server), true) => server.restart(),
        (Db::Sqlite(_), _) => unreachable!("a file does not stop"),
    }
}

fn the_run_waits_for_a_sink_that_stops(mut sink: Db) {
    let source = Db::sqlite().with_items(1000);
    let api = Upstream::start(|seen| echo(seen).after(Duration::from_millis(5)));
    let mut process =
        Job::new(&source, &api, &sink).with(&[("WRITER_INSERT_BATCH_SIZE", "40")]).start();
    process.wait_until("it has made progress", |_| api.calls() >= 200);
    restart(&mut sink, false);
    // The fourth failure comes after some three seconds of backoff, and the fifth try after six.
    process.wait_until("it has waited", |process| {
        process.output().matches("waiting for the sink").count() >= 4
    });
    assert!(api.calls() < 1000, "work is held back");
    restart(&mut sink, true);
    assert!(process.wait_for_exit().success());
    assert_eq!(sink.rows("count(*), count(DISTINCT id)", "results"), ["1000|1000"]);
    assert_eq!(api.calls(), 1000);
}

#[test]
#[ignore = "needs postgresql"]
fn the_run_waits_for_postgres() {
    the_run_waits_for_a_sink_that_stops(Db::postgres());
}

#[test]
#[ignore = "needs clickhouse-server"]
fn the_run_waits_for_clickhouse() {
    the_run_waits_for_a_sink_that_stops(Db::clickhouse());
}

#[test]
#[ignore = "needs postgresql"]
fn a_stop_that_cannot_save_and_a_source_that_stays_down_fail_the_run() {
    let (file, mut server) = (Db::sqlite().with_items(1000), Db::postgres());
    let api = Upstream::start(|seen| echo(seen).after(Duration::from_millis(50)));
    let mut process =
        Job::new(&file, &api, &server).with(&[("SHUTDOWN_DB_SAVE_TIMEOUT", "100ms")]).start();
    process.wait_until("it has begun", |_| api.calls() > 0);
    restart(&mut server, false);
    process.signal(Signal::SIGTERM);
    assert!(!process.wait_for_exit().success() && process.output().contains("were not saved"));
    Job::new(&server, &api, &file)
        .with(&[("PROVIDER_SELECT_RETRIES", "1")])
        .fails("cannot be reached");
}
