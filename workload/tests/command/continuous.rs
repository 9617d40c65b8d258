//! One table, read and written for ever.

use std::time::Duration;

use testkit::{Answer, Signal, Upstream};

use crate::rig::{Db, Job, echo, id_of, keys};

on_every_backend!(a_key_is_fetched_when_it_is_due_and_only_then, stale_keys_come_round_again);

fn continuous(db: &Db, api: &Upstream) -> Job {
    let mode = [
        ("RUN_MODE", "continuous"),
        ("WRITER_INSERT_TABLE", "items"),
        ("PROVIDER_SLEEP_TIME", "20ms"),
    ];
    Job::new(db, api, db)
        .with(&mode)
        .with(&[("PROVIDER_SELECT_BATCH_SIZE", "2"), ("API_NUM_RETRIES", "0")])
}

fn a_key_is_fetched_when_it_is_due_and_only_then(db: Db) {
    let db = db.with_items(4);
    let api = Upstream::start(|seen| match id_of(seen) {
        2 => Answer::status(404),
        3 => Answer::hang(),
        // Many rounds pass while this one is in flight.
        4 => echo(seen).after(Duration::from_millis(400)),
        _ => echo(seen),
    });
    let mut job = continuous(&db, &api)
        .with(&[("API_TIMEOUT", "1500ms"), ("CORRECTION_ENABLE_ERRORS", "true")]);
    let mut process = job.start();
    let results = || db.count("items WHERE status > 0");
    process.wait_until("each key has a result", |_| api.calls() >= 4 && results() == 4);

    let hours = |hours: i32| {
        db.pick([
            format!("datetime('now', '{hours} hours')"),
            format!("now() + interval '{hours} hours'"),
            format!("now() + {}", hours * 3600),
        ])
    };
    let between = |from, to| {
        db.rows(
            "id",
            &format!(
                "items WHERE id <> 3 AND corr_ts > {} AND corr_ts < {} ORDER BY id",
                hours(from),
                hours(to)
            ),
        )
    };
    assert_eq!(
        (between(-1, 1), between(-145, -143)),
        (vec!["1".to_owned(), "4".into()], vec!["2".to_owned()])
    );
    assert_eq!(
        db.count(&format!("items WHERE id = 3 AND corr_ts >= ts AND corr_ts < {}", hours(505))),
        1
    );

    // It has been sleeping, and works on: a new key, a stale one, and a stale row of a fresh key.
    db.sql("INSERT INTO items (id, name) VALUES (5, 'new')");
    let old = [(6, 'x', -300), (6, 'y', -200), (1, 'z', -200)];
    let old = old.map(|(id, name, age)| format!("SELECT {id}, '{name}', {}", hours(age)));
    let old = db.pick([
        old.join(" UNION ALL "),
        old.join(" UNION ALL "),
        format!("SELECT * FROM ({})", old.join(" UNION ALL ")),
    ]);
    db.sql(&format!("INSERT INTO items (id, name, corr_ts) {old}"));
    process.wait_until("they are fetched", |_| db.count("items WHERE status > 0 AND id > 4") >= 2);
    process.signal(Signal::SIGTERM);
    assert!(process.wait_for_exit().success());
    assert_eq!((api.calls(), results()), (6, 6));
    assert_eq!(
        db.rows("body", "items WHERE id > 4 AND status > 0 ORDER BY id"),
        ["/?id=5&name=new", "/?id=6&name=y"]
    );
}

fn stale_keys_come_round_again(db: Db) {
    let (db, api) = (db.with_items(3), Upstream::start(echo));
    let mut process = continuous(&db, &api).with(&[("CONTINUOUS_FRESHNESS", "100ms")]).start();
    let times_fetched = |id| api.seen().iter().filter(|seen| id_of(seen) == id).count();
    process.wait_until("each has come round twice", |_| (1..=3).all(|id| times_fetched(id) >= 3));
    process.signal(Signal::SIGTERM);
    assert!(process.wait_for_exit().success());
    assert_eq!([keys(&api).len(), db.count("items WHERE status = 200")], [api.calls(); 2]);
    assert!(
        api.seen().iter().all(|seen| seen.target == format!("/?id={0}&name=n{0}", id_of(seen)))
    );
}

#[test]
fn sqlite_gets_its_fractions_back_as_numbers() {
    let (db, api) = (Db::sqlite(), Upstream::start(echo));
    db.sql("CREATE TABLE items (id, price)");
    db.sql("INSERT INTO items VALUES (1, 0.1 + 0.2), (2, '1.5'), (3, 2.0)");
    let mut process = continuous(&db, &api).start();
    process.wait_until("all are saved", |_| api.calls() == 3 && db.count("items") == 6);
    assert_eq!(db.count("(SELECT DISTINCT id, price, typeof(price) FROM items)"), 3);
}

#[test]
fn a_task_keeps_its_key_through_a_kill() {
    let (db, api) = (Db::sqlite().with_items(1), Upstream::start(|_| Answer::hang()));
    db.sql("ALTER TABLE items ADD COLUMN corr_ts DEFAULT '2001-02-03T04:05:06Z'");
    for calls in [1, 2] {
        continuous(&db, &api).start().wait_until("it is sent", |_| api.calls() == calls);
    }
    assert!(keys(&api).len() == 1 && keys(&api).iter().all(|key| key.ends_with(":1:981173106000")));
}

#[test]
fn a_table_that_cannot_take_a_second_row_for_a_key_fails_the_run() {
    let (db, api) = (Db::sqlite().with_items(2), Upstream::start(echo));
    db.sql("CREATE UNIQUE INDEX one_each ON items (id)");
    continuous(&db, &api).fails("UNIQUE constraint failed: items.id");
}

#[test]
fn an_insert_that_would_never_let_a_key_come_round_is_refused() {
    let (db, api) = (Db::sqlite().with_items(1), Upstream::start(echo));
    let insert = "INSERT INTO items (id, task_id) VALUES (:id, :task_id)";
    continuous(&db, &api).with_file("WRITER_INSERT_SQL_PATH", insert).fails("must store :corr_ts");
}

#[test]
#[ignore = "needs postgresql"]
fn postgres_gets_its_arrays_and_json_back_unchanged() {
    let (db, api) = (Db::postgres(), Upstream::start(echo));
    db.sql("CREATE TABLE items (id INT, grid INT[], tags TEXT[], codes CHAR(2)[], doc JSONB, bits BIT(3))");
    db.sql(
        r#"INSERT INTO items VALUES
           (1, '{{1,2},{3,NULL}}', ARRAY['a,"b\', 'NULL', '[1]', NULL], '{ab}', '"text"', '101'),
           (2, '{}', NULL, NULL, 'true', NULL),
           (3, NULL, NULL, NULL, '{"a": [1]}', NULL)"#,
    );
    let mut process = continuous(&db, &api).start();
    process.wait_until("all are saved", |_| api.calls() == 3 && db.count("items") == 6);
    assert_eq!(
        db.count("(SELECT DISTINCT id, grid, tags, codes, doc, bits FROM items) AS kinds"),
        3
    );
}
