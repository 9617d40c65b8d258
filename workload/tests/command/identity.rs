//! Which run a command continues, and that only one copy does.

use std::{fs, path::Path};

use testkit::{Answer, Signal, Upstream};

use crate::rig::{Db, Job, echo, id_of, keys};

on_every_backend!(a_second_copy_refuses_and_a_crashed_one_blocks_nothing);

fn a_second_copy_refuses_and_a_crashed_one_blocks_nothing(db: Db) {
    let (db, api) = (db.with_items(3), Upstream::start(|_| Answer::hang()));
    let mut job = Job::new(&db, &api, &db);
    let mut first = job.start();
    first.wait_until("it is sending", |_| api.calls() == 3);
    job.fails("another copy of this run is working");
    first.kill();
    api.set(echo);
    job.succeeds();
    assert_eq!((api.calls(), keys(&api).len(), db.count("results")), (6, 3, 3));
}

#[test]
fn another_source_with_the_same_name_is_never_taken_for_done() {
    let (eu, us, sink) = (Db::sqlite().with_items(2), Db::sqlite().with_items(2), Db::sqlite());
    let api = Upstream::start(echo);
    Job::new(&eu, &api, &sink).succeeds();
    Job::new(&us, &api, &sink).fails("belong to a run that read");
    Job::new(&us, &api, &sink).arg("--restart").succeeds();
    for source in [&eu, &us] {
        Job::new(source, &api, &sink).succeeds();
    }
    let moved = Db::sqlite().with_items(3);
    Job::new(&moved, &api, &sink).arg("--source-moved").succeeds();
    Job::new(&moved, &api, &sink).succeeds();
    assert_eq!((api.calls(), sink.count("results")), (5, 5));
}

#[test]
fn a_run_that_was_stored_in_format_1_resumes() {
    let (db, api) = (Db::sqlite(), Upstream::start(echo));
    let Db::Sqlite(folder) = &db else { unreachable!() };
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1/data.sqlite");
    fs::copy(stored, folder.path().join("data.db")).unwrap();
    db.sql("INSERT INTO items VALUES (5, 'n5')");
    Job::new(&db, &api, &db).fails("4 rows were already done, and 1 of them had failed");
    Job::new(&db, &api, &db).arg("--retry-failed").succeeds();
    assert_eq!(api.seen().iter().map(id_of).collect::<Vec<_>>(), [5, 2]);
    let runs =
        db.rows("count(DISTINCT substr(task_id,1,16)), count(*)", "results WHERE status = 200");
    assert_eq!(runs, ["1|5"]);
}

#[test]
fn a_second_signal_exits_at_once() {
    let (db, api) = (Db::sqlite().with_items(1), Upstream::start(|_| Answer::hang()));
    let mut process = Job::new(&db, &api, &db).with(&[("SHUTDOWN_GRACE_PERIOD", "1h")]).start();
    process.wait_until("it is sending", |_| api.calls() == 1);
    process.signal(Signal::SIGINT);
    process.wait_until("it is stopping", |process| process.output().contains("stopping"));
    process.signal(Signal::SIGINT);
    assert_eq!(process.wait_for_exit().code(), Some(130));
}
