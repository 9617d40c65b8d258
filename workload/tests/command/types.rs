//! Values keep their types from source to request to sink.

use testkit::{Answer, Upstream};

use crate::rig::{Db, Job, echo};

on_every_backend!(picked_fields_and_an_input_named_like_a_result_are_stored);

fn picked_fields_and_an_input_named_like_a_result_are_stored(db: Db) {
    let columns = "(id INT, status TEXT)";
    db.sql(&format!(
        "CREATE TABLE items {}",
        db.pick([columns, columns, "(id Int32, status String) ENGINE = Log"])
    ));
    db.sql("INSERT INTO items VALUES (1, 'new')");
    let api =
        Upstream::start(|_| Answer::json(200, r#"{"address": {"city": "Oslo", "lat": 59.9}}"#));
    let picked = "{city: $.address.city, lat: $.address.lat, zip: $.zip}";
    Job::new(&db, &api, &db).with(&[("WRITER_COLUMNS", picked)]).succeeds();
    assert_eq!(db.rows("input_status, status, city, lat, zip", "results"), ["new|200|Oslo|59.9|-"]);
}

fn posting(db: &Db, api: &Upstream) -> Job {
    let settings =
        [("API_METHOD", "POST"), ("FETCHER_MAX_WORKERS", "1"), ("PROVIDER_SELECT_BATCH_SIZE", "1")];
    Job::new(db, api, db).with(&settings)
}

#[test]
fn sqlite_values_keep_their_storage_class() {
    let (db, api) = (Db::sqlite(), Upstream::start(|_| Answer::text(200, "a\0b")));
    db.sql("CREATE TABLE items (id INTEGER, v)");
    db.sql("INSERT INTO items VALUES (1, '123'), (2, 123), (3, 2.0), (4, NULL)");
    posting(&db, &api).succeeds();
    assert_eq!(
        db.count("items JOIN results USING (id) WHERE quote(items.v) = quote(results.v)"),
        4
    );
    assert_eq!(db.count("results WHERE hex(body) = '610062'"), 4);
}

#[test]
#[ignore = "needs postgresql"]
fn postgres_values_keep_their_types() {
    let (db, api) = (Db::postgres(), Upstream::start(echo));
    db.sql(
        r#"CREATE TABLE items AS SELECT gen_random_uuid() AS id, doc::jsonb, ARRAY['a,b', NULL] AS tags,
           now() AS at, '\x00ff'::bytea AS bytes, 1.10 AS price, ARRAY['"1"'::jsonb] AS docs
           FROM unnest(ARRAY['"123"', '123', 'null', NULL, 'true']) AS doc"#,
    );
    posting(&db, &api).succeeds();
    let columns = "id, doc, tags, at, bytes, price";
    assert_eq!(
        db.count(&format!(
            "(SELECT {columns} FROM items INTERSECT SELECT {columns} FROM results) AS same"
        )),
        5
    );
    assert_eq!(db.count(r#"results WHERE docs = '["1"]'"#), 5);
    assert!(
        api.seen().iter().any(|seen| seen.text().contains(r#""doc":"123","tags":["a,b",null]"#))
    );
}

#[test]
#[ignore = "needs clickhouse-server"]
fn clickhouse_arrays_are_json_and_a_key_with_a_time_zone_pages() {
    let (db, api) = (Db::clickhouse(), Upstream::start(echo));
    db.sql("CREATE TABLE items (id DateTime('Asia/Tokyo'), tags Array(String), day Date, code UUID) ENGINE = Log");
    db.sql("INSERT INTO items SELECT 1800000000 + number, ['a', 'b''c'], today(), generateUUIDv4() FROM numbers(5)");
    posting(&db, &api).succeeds();
    assert!(api.calls() == 5 && api.seen()[0].text().contains(r#""tags":["a","b'c"]"#));
    let [read, stored] = ["items", "results"]
        .map(|table| db.rows("toUInt32(id), tags, day, code", &format!("{table} ORDER BY id")));
    assert_eq!(read, stored);
}

#[test]
#[ignore = "needs clickhouse-server"]
fn clickhouse_never_stores_another_value_than_it_was_given() {
    let (source, sink) = (Db::sqlite(), Db::clickhouse());
    source.sql("CREATE TABLE items (id INTEGER, n, ratio)");
    source.sql("INSERT INTO items VALUES (1, 1, 1), (2, 1.5, 1), (3, 1, 'x'), (4, 1, 1)");
    sink.sql("CREATE TABLE results (n Nullable(Int64), ratio Nullable(Float64), status UInt8, task_id String) ENGINE = Log");
    let api = Upstream::start(|seen| if seen.call == 3 { Answer::close() } else { echo(seen) });
    let insert = "INSERT INTO results VALUES (:n, :ratio, :status, :task_id)";
    let job = Job::new(&source, &api, &sink)
        .with(&[("API_NUM_RETRIES", "0"), ("FETCHER_MAX_WORKERS", "1")]);
    job.with_file("WRITER_INSERT_SQL_PATH", insert).fails("3 results could not be stored");
    assert_eq!(sink.rows("n, ratio, status", "results"), ["1|1|200"]);
}
