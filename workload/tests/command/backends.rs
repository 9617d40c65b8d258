//! Reading and writing each database.

use std::{fs, path::Path};

use serde_json::{Value, json};
use testkit::{Answer, Process, Upstream, tempdir};

use crate::rig::{Db, Job, echo, id_of, keys, workload};

on_every_backend!(
    each_row_gets_one_result_across_pages,
    own_statements_take_values_as_parameters,
    a_null_or_repeated_key_is_an_error,
    a_refused_result_loses_its_body_and_blocks_no_other,
);

fn each_row_gets_one_result_across_pages(db: Db) {
    let (db, api) = (db.with_items(25), Upstream::start(echo));
    let small = [("PROVIDER_SELECT_BATCH_SIZE", "7"), ("WRITER_INSERT_BATCH_SIZE", "10")];
    let mut job = Job::new(&db, &api, &db)
        .with(&small)
        .with(&[("WRITER_SAVE_TAG", "t"), ("API_EXTRA_PARAMS", "{k: a b}")]);
    job.succeeds();
    let expected: Vec<_> =
        (1..=25).map(|id| format!("{id}|n{id}|200|1|/?k=a%20b&id={id}&name=n{id}|-|t")).collect();
    assert_eq!(
        db.rows("id, name, status, attempts, body, error, tag", "results ORDER BY id"),
        expected
    );
    assert_eq!(keys(&api), db.rows("task_id", "results").into_iter().collect());
    let recent =
        db.pick(["datetime('now', '-5 minutes')", "now() - interval '5 minutes'", "now() - 300"]);
    assert_eq!(db.count(&format!("results WHERE ts > {recent} AND corr_ts = ts")), 25);

    job.succeeds();
    assert_eq!(api.calls(), 25, "a finished run has nothing left to send");
    job.arg("--restart").succeeds();
    assert_eq!((keys(&api).len(), db.count("results")), (50, 50));
}

fn own_statements_take_values_as_parameters(db: Db) {
    let engine = db.pick(["", "", "ENGINE = MergeTree ORDER BY code"]);
    let (text, slash) = (db.pick(["TEXT", "TEXT", "String"]), db.pick(["\\", "\\", "\\\\"]));
    db.sql(&format!(
        "CREATE TABLE items (code {text}, size {}) {engine}",
        db.pick(["INT", "INT", "Int32"])
    ));
    db.sql(&format!("INSERT INTO items VALUES ('a'' OR 1=1 --', 1), ('b{slash}', 2), ('c :limit $1 é', 3), ('d', 0)"));
    db.sql(&format!("CREATE TABLE results (code {text}, said {text}, task_id {text}) {engine}"));
    let api = Upstream::start(|_| Answer::text(200, "'); drop table items; -- :tag \\"));
    let select = "-- not :this\nSELECT code, size * 2 AS twice FROM items WHERE code > :after AND size > 0 ORDER BY code LIMIT :limit;";
    let insert =
        "INSERT INTO results (code, said, task_id) VALUES (:code, upper(:body), :task_id);";
    let job = Job::new(&db, &api, &db).with(&[
        ("PROVIDER_KEY_COLUMN", "code"),
        ("PROVIDER_SELECT_BATCH_SIZE", "1"),
        ("API_METHOD", "post"),
    ]);
    let mut job = job
        .with_file("PROVIDER_SELECT_SQL_PATH", select)
        .with_file("WRITER_INSERT_SQL_PATH", insert);
    job.succeeds();
    job.succeeds();
    let expected = ["a' OR 1=1 --", "b\\", "c :limit $1 é"]
        .map(|code| format!("{code}|'); DROP TABLE ITEMS; -- :TAG \\"));
    assert_eq!(db.rows("code, said", "results ORDER BY code"), expected);
    assert!(
        api.seen().iter().any(|seen| seen.text() == r#"{"code":"b\\","twice":4}"#)
            && api.calls() == 3
    );
}

fn a_null_or_repeated_key_is_an_error(db: Db) {
    let api = Upstream::start(echo);
    db.sql(&format!(
        "CREATE TABLE items {}",
        db.pick(["(id INT)", "(id INT)", "(id Nullable(Int32)) ENGINE = Log"])
    ));
    db.sql("INSERT INTO items VALUES (1), (2), (3), (3), (4)");
    // Wherever the edge of a page falls.
    for size in ["1", "2", "3", "9"] {
        Job::new(&db, &api, &db)
            .with(&[("PROVIDER_SELECT_BATCH_SIZE", size)])
            .fails("has the value 3 more than once");
    }
    db.sql("INSERT INTO items VALUES (NULL)");
    Job::new(&db, &api, &db).fails("`id` is NULL");
}

fn a_refused_result_loses_its_body_and_blocks_no_other(db: Db) {
    let db = db.with_items(20);
    db.sql(db.pick([
        "CREATE TABLE results (id, body CHECK (body <> 'poison'), error, task_id)",
        "CREATE TABLE results (id INT, body JSONB, error TEXT, task_id TEXT)",
        "CREATE TABLE results (id Int64, body Nullable(String), error Nullable(String), task_id String) ENGINE = Log",
    ]));
    let body = db.pick([":body", ":body", "if(throwIf(ifNull(:body, '') = 'poison'), '', :body)"]);
    let insert = format!(
        "INSERT INTO results (id, body, error, task_id) VALUES (:id, {body}, :error, :task_id)"
    );
    let api = Upstream::start(|seen| {
        Answer::text(200, if id_of(seen).is_multiple_of(9) { "poison" } else { "1" })
    });
    Job::new(&db, &api, &db).with_file("WRITER_INSERT_SQL_PATH", &insert).fails("sinkRefused: 2");
    assert_eq!(
        db.rows("id, body", "results WHERE error LIKE 'the sink refused%' ORDER BY id"),
        ["9|-", "18|-"]
    );
    assert_eq!(db.count("results WHERE body IS NOT NULL AND error IS NULL"), 18);
}

#[test]
#[ignore = "needs postgresql and clickhouse-server"]
fn any_source_feeds_any_sink_with_its_types() {
    let all = [Db::sqlite(), Db::postgres(), Db::clickhouse()];
    for db in &all {
        db.sql(db.pick([
            "CREATE TABLE items (id INTEGER, ratio REAL, day DATE, \"a note\" TEXT, big TEXT)",
            "CREATE TABLE items (id INT8, ratio FLOAT8, day DATE, \"a note\" CHAR(3), big NUMERIC)",
            "CREATE TABLE items (id Int64, ratio Float64, day Date, `a note` Nullable(String), big UInt64) ENGINE = Log",
        ]));
        let big =
            db.pick(["'18446744073709551615'", "18446744073709551615", "18446744073709551615"]);
        db.sql(&format!("INSERT INTO items VALUES (-9007199254740993, 0.1, '2027-01-02', 'é\"é', {big}), (0, 2.5, '2027-01-03', NULL, {big})"));
    }
    for (from, source) in all.iter().enumerate() {
        for sink in &all {
            let (api, table) = (Upstream::start(echo), format!("from{from}"));
            Job::new(source, &api, sink)
                .with(&[
                    ("WRITER_INSERT_TABLE", &table),
                    ("API_METHOD", "PUT"),
                    ("FETCHER_MAX_WORKERS", "1"),
                ])
                .succeeds();
            let sent: Value = serde_json::from_slice(&api.seen()[0].body).unwrap();
            let big = source.pick([json!(u64::MAX.to_string()), json!(u64::MAX), json!(u64::MAX)]);
            assert_eq!(
                sent,
                json!({"id": -9007199254740993_i64, "ratio": 0.1, "day": "2027-01-02", "a note": "é\"é", "big": big})
            );
            let expected = [
                "-9007199254740993|0.1|2027-01-02|é\"é|18446744073709551615",
                "0|2.5|2027-01-03|-|18446744073709551615",
            ];
            assert_eq!(
                sink.rows("id, ratio, day, \"a note\", big", &format!("{table} ORDER BY id")),
                expected
            );
        }
    }
}

#[test]
#[ignore = "needs postgresql"]
fn postgres_pages_by_uuid_and_keeps_the_text_around_a_nul() {
    let (db, api) = (
        Db::postgres(),
        Upstream::start(|seen| Answer::text(200, ["a\0b", "ok"][seen.call.min(1)])),
    );
    db.sql("CREATE TABLE items AS SELECT gen_random_uuid() AS id, true AS flag, '{\"a\": [1]}'::jsonb AS doc FROM generate_series(1, 9)");
    let select = "SELECT * FROM items WHERE id > :after ORDER BY id LIMIT :limit";
    let job = Job::new(&db, &api, &db)
        .with(&[("PROVIDER_SELECT_BATCH_SIZE", "2"), ("API_METHOD", "POST")]);
    job.with_file("PROVIDER_SELECT_SQL_PATH", select).succeeds();
    assert!(api.seen()[0].text().ends_with(r#""flag":true,"doc":{"a": [1]}}"#));
    assert_eq!(
        (db.count("results WHERE flag"), db.count("results WHERE body = 'a\u{fffd}b'")),
        (9, 1)
    );
}

fn a_new_result_table_gets_one_index_after_the_last_was_renamed(db: Db) {
    let (db, api) = (db.with_items(2), Upstream::start(echo));
    let mut job = Job::new(&db, &api, &db);
    job.succeeds();
    db.sql("ALTER TABLE results RENAME TO archive");
    job.succeeds();
    job.succeeds();
    let indexes = match db {
        Db::Sqlite(_) => "pragma_index_list('results') WHERE `unique`",
        _ => "pg_indexes WHERE tablename = 'results' AND indexdef LIKE '%UNIQUE%'",
    };
    assert_eq!((db.count(indexes), db.count("results"), keys(&api).len()), (1, 2, 4));
}

#[test]
fn sqlite_indexes_a_new_result_table_once_after_the_last_was_renamed() {
    a_new_result_table_gets_one_index_after_the_last_was_renamed(Db::sqlite());
}

#[test]
#[ignore = "needs postgresql"]
fn postgres_indexes_a_new_result_table_once_after_the_last_was_renamed() {
    a_new_result_table_gets_one_index_after_the_last_was_renamed(Db::postgres());
}

#[test]
fn sqlite_loses_no_row_whatever_a_loosely_typed_key_holds() {
    for (declared, key, values) in [
        ("", "id", "(0.1), (0.1 + 0.2), (2.5)"),
        ("DATE", "id", "(20270101), (20270102), (20270103)"),
        ("", "id", "(1), (2), ('a')"),
        ("", "CAST(id AS TEXT)", "('+49'), ('a'), ('b')"),
    ] {
        let (db, api) = (Db::sqlite(), Upstream::start(echo));
        db.sql(&format!("CREATE TABLE items (id {declared})"));
        db.sql(&format!("INSERT INTO items VALUES {values}"));
        let select =
            format!("SELECT {key} AS id FROM items WHERE {key} > :after ORDER BY 1 LIMIT :limit");
        Job::new(&db, &api, &db).with_file("PROVIDER_SELECT_SQL_PATH", &select).succeeds();
        assert_eq!((api.calls(), db.count("results")), (3, 3), "{values}");
    }
}

#[test]
fn keys_that_only_the_database_counts_as_equal_are_never_skipped() {
    let (db, api) = (Db::sqlite(), Upstream::start(echo));
    db.sql("CREATE TABLE items (id TEXT COLLATE NOCASE); INSERT INTO items VALUES ('a'), ('A')");
    Job::new(&db, &api, &db).fails("counts as equal");
}

#[test]
fn another_key_column_is_another_run() {
    let (db, api) = (Db::sqlite(), Upstream::start(echo));
    db.sql("CREATE TABLE items AS SELECT 1 AS id, 1 AS code");
    for key in ["id", "code"] {
        Job::new(&db, &api, &db).with(&[("PROVIDER_KEY_COLUMN", key)]).succeeds();
    }
    assert_eq!(keys(&api).len(), 2);
}

#[test]
fn a_mistake_is_named_before_any_request() {
    let (db, api) = (Db::sqlite().with_items(1), Upstream::start(echo));
    db.sql("CREATE TABLE narrow (id, task_id)");
    for (variable, value, cause) in [
        ("API_COLUMNS", "id, nmae", "api.columns: there is no column `nmae`"),
        ("PROVIDER_SELECT_TABLE", "absent", "no such table"),
        ("PROVIDER_KEY_COLUMN", "nr", "no key column `nr` (the columns are id, name)"),
        ("WRITER_INSERT_TABLE", "narrow", "no column `name`"),
        ("WRITER_INSERT_TABLE", "items", "two-table mode needs two"),
        ("API_ENDPOINT", "/{nmae}", "{nmae} stands for nothing"),
        ("PROVIDER_SOURCE_CREDENTIALS_DATABASE", "/absent/in.db", "/absent/in.db"),
    ] {
        Job::new(&db, &api, &db).with(&[(variable, value)]).fails(cause);
    }
    let (select, insert) = ("PROVIDER_SELECT_SQL_PATH", "WRITER_INSERT_SQL_PATH");
    for (variable, sql, cause) in [
        (select, "SELECT * FROM items ORDER BY id", "must page"),
        (select, "SELECT * FROM items WHERE id > :after LIMIT :limit", "must page"),
        (insert, "INSERT INTO results VALUES (:task_id, :nope)", ":nope"),
        (insert, "INSERT INTO results (id) VALUES (:id)", "must store :task_id"),
        (insert, "INSERT INTO narrow VALUES (:id, :task_id)", "must insert into results"),
    ] {
        Job::new(&db, &api, &db).with_file(variable, sql).fails(cause);
    }
    assert_eq!(api.calls(), 0);
}

#[test]
fn the_shipped_example_works_as_it_is() {
    let (folder, api) = (tempdir().unwrap(), Upstream::start(echo));
    fs::create_dir(folder.path().join("example")).unwrap();
    for file in
        ["config.example.yaml", "example/body.json", "example/select.sql", "example/insert.sql"]
    {
        fs::copy(Path::new(env!("CARGO_MANIFEST_DIR")).join(file), folder.path().join(file))
            .unwrap();
    }
    let mut run = workload();
    run.args(["run", "-config"]).arg(folder.path().join("config.example.yaml"));
    let mut process = Process::spawn(run.env("API_PORT", api.address().port().to_string()));
    assert!(process.wait_for_exit().success() && process.output().contains("7 results saved"));
    let fourth = api
        .seen()
        .into_iter()
        .find(|seen| seen.header("x-request-id") == Some("workload-4"))
        .unwrap();
    assert_eq!(
        (&*fourth.target, fourth.text().trim()),
        ("/income-salary", r#"{"salary": 64250.5, "year": 2023}"#)
    );
}

#[test]
#[ignore = "needs clickhouse-server"]
fn a_file_that_sets_every_key_runs_on_clickhouse() {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/every-key/config.yaml");
    let config = workload::Config::load(Some(&file), &Default::default()).unwrap();
    let workload::SinkChoice::Table(sink) = config.sink else { panic!("a table") };
    assert_eq!(sink.location.to_string(), "clickhouse://127.0.0.1:9000/default");

    // Only the ports are moved, since a developer's own server may have 9000.
    let (db, api) = (Db::clickhouse().with_items(30), Upstream::start(echo));
    Job::bare(&db, &api).arg("--config").arg(file.to_str().unwrap()).succeeds();
    assert_eq!(db.count("results FINAL WHERE status = 200 AND tag = 'nightly'"), 30);
    let first = api.seen().into_iter().find(|seen| seen.target == "/items/1?source=batch").unwrap();
    assert_eq!(
        (first.header("x-name"), first.text().trim()),
        (Some("n1"), r#"{"item": 1, "label": "item n1"}"#)
    );
}

#[test]
fn a_finished_run_leaves_every_result_in_the_main_sqlite_file() {
    let (db, copy, api) = (Db::sqlite().with_items(3), Db::sqlite(), Upstream::start(echo));
    Job::new(&db, &api, &db).succeeds();
    let (Db::Sqlite(from), Db::Sqlite(to)) = (&db, &copy) else { unreachable!() };
    fs::copy(from.path().join("data.db"), to.path().join("data.db")).unwrap();
    assert_eq!(copy.count("results"), 3);
}
