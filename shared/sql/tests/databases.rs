//! The same claims, on a SQLite file and on a PostgreSQL server.
#![allow(clippy::unwrap_used)]

use std::time::Duration;

use futures_util::{FutureExt, future::join_all};
use sql::{Address, Argument, Database, Error, Limits, Migration, Schema};
use testkit::{PgBouncer, Postgres, tempdir};

const fn step(sql: &'static str) -> Migration {
    Migration { sqlite: sql, postgres: sql }
}
const CREATE: Migration = step("CREATE TABLE notes (id TEXT PRIMARY KEY, size BIGINT)");
static FIRST: Schema = Schema { name: "notes", migrations: &[CREATE] };
static SECOND: Schema =
    Schema { name: "notes", migrations: &[CREATE, step("ALTER TABLE notes ADD COLUMN tag TEXT")] };

fn open(address: &Address, schema: &'static Schema) -> Database {
    Database::new(address.clone(), Limits::SERVICE).with_schema(schema)
}

async fn insert(database: &Database, rows: &[(&str, i64)]) -> Result<(), Error> {
    let select = database.dialect().select_rows("$1", &["TEXT", "BIGINT"]);
    let sql = format!("INSERT INTO notes (id, size) {select}");
    database.run(async |db| db.execute(&sql, &[Argument::json(&rows)?]).await).await
}

async fn migrates_once_keeps_data_and_refuses_the_future(address: Address) {
    let replicas = [(); 6].map(|()| open(&address, &FIRST));
    join_all(replicas.iter().map(Database::ping)).await.into_iter().for_each(Result::unwrap);
    let awkward = "it's \"a\" \\ \u{1f4b8} [1]";
    insert(&replicas[0], &[(awkward, i64::MAX), ("b", 1)]).await.unwrap();
    assert!(matches!(insert(&replicas[0], &[("b", 2)]).await, Err(Error::Refused(_))));

    let listed = address.dialect().is_one_of("$1");
    let sql = format!("SELECT id, size, tag FROM notes WHERE id {listed}");
    let read = |row: &sql::Row| Ok((row.get(0)?, row.get(1)?, row.get(2)?));
    let ids = [Argument::json(&[awkward, "absent"]).unwrap()];
    let rows = open(&address, &SECOND).run(async |db| db.fetch(&sql, &ids, read).await).await;
    assert_eq!(rows.unwrap(), [(awkward.to_owned(), i64::MAX, None::<String>)]);

    let refusal = open(&address, &FIRST).start().await.unwrap_err().to_string();
    assert!(refusal.contains("notes database is at schema version 2"), "{refusal}");
}

#[tokio::test]
async fn sqlite_migrates_once_keeps_data_and_refuses_the_future() {
    let folder = tempdir().unwrap();
    migrates_once_keeps_data_and_refuses_the_future(Address::sqlite(folder.path().join("a b?.db")))
        .await;
}

#[tokio::test]
#[ignore = "needs postgresql"]
async fn postgres_migrates_once_keeps_data_and_refuses_the_future() {
    let server = Postgres::start();
    migrates_once_keeps_data_and_refuses_the_future(server.url().parse().unwrap()).await;
}

#[tokio::test]
async fn sqlite_commits_are_synchronous() {
    let folder = tempdir().unwrap();
    let database = open(&Address::sqlite(folder.path().join("a.db")), &FIRST);
    let level =
        database.run(async |db| db.fetch("PRAGMA synchronous", &[], |r| r.get::<i64>(0)).await);
    assert_eq!(level.await.unwrap(), [2], "2 is FULL");
}

#[tokio::test]
#[ignore = "needs postgresql"]
async fn postgres_commits_are_synchronous_whatever_the_server_prefers() {
    let server = Postgres::start();
    server.query("ALTER DATABASE postgres SET synchronous_commit = off");
    let database = open(&server.url().parse().unwrap(), &FIRST);
    let show = "SHOW synchronous_commit";
    let level = database.run(async |db| db.fetch(show, &[], |row| row.get::<String>(0)).await);
    assert_eq!(level.await.unwrap(), ["on"]);
}

#[tokio::test]
#[ignore = "needs postgresql"]
async fn a_server_that_is_absent_restarted_or_frozen_is_used_again_when_it_returns() {
    let mut server = Postgres::start();
    let limits = Limits { call: Duration::from_secs(2), ..Limits::SERVICE };
    let database = Database::new(server.url().parse().unwrap(), limits).with_schema(&FIRST);
    server.kill();
    assert!(!database.start().await.unwrap());
    assert!(database.ping().await.unwrap_err().is_transient());
    server.restart();
    insert(&database, &[("a", 1)]).await.unwrap();
    server.restart();
    insert(&database, &[("b", 1)]).await.unwrap();
    server.freeze();
    assert!(matches!(database.ping().await, Err(Error::TimedOut(_))));
    server.thaw();
    database.ping().await.unwrap();
}

#[tokio::test]
async fn sqlite_gives_the_same_rows_in_place_and_from_another_thread() {
    let folder = tempdir().unwrap();
    let sql = "SELECT 0, 'first' WHERE $2 = ''; \
               WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT $1) \
               SELECT i, nullif($2 || i, '7') FROM n";
    let expected = (1..=5000).map(|number| (number, (number != 7).then(|| number.to_string())));
    let expected: Vec<(i64, _)> = [(0, Some("first".into()))].into_iter().chain(expected).collect();
    for sqlite_in_place in [true, false] {
        let limits = Limits { sqlite_in_place, ..Limits::SERVICE };
        let database = Database::new(Address::sqlite(folder.path().join("a.db")), limits);
        let read = |row: &sql::Row| Ok((row.get(0)?, row.get(1)?));
        let rows = database.run(async |db| db.fetch(sql, &[5000.into(), "".into()], read).await);
        assert_eq!(rows.await.unwrap(), expected);
    }
}

#[tokio::test]
async fn a_sqlite_job_that_is_dropped_stops_and_lets_go_of_its_lock() {
    let folder = tempdir().unwrap();
    let address = Address::sqlite(folder.path().join("a.db"));
    let job =
        Database::new(address.clone(), Limits::job(Duration::from_secs(60))).with_schema(&FIRST);
    job.ping().await.unwrap();
    // Long enough to outlast the other writer's wait for the lock, and no more.
    let long = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n LIMIT 300000000) \
                INSERT INTO notes SELECT 'job', sum(i) FROM n";
    let dropped = job.run(async |db| {
        db.begin_exclusive(0).await?;
        Ok(db.execute(long, &[]).now_or_never().is_none())
    });
    assert!(dropped.await.unwrap());
    insert(&open(&address, &FIRST), &[("other", 1)]).await.unwrap();
}

#[tokio::test]
async fn a_read_only_address_writes_nothing() {
    let folder = tempdir().unwrap();
    let url = format!("sqlite://{}/a.db", folder.path().display());
    open(&url.parse().unwrap(), &FIRST).ping().await.unwrap();
    let reader = Database::new(format!("{url}?mode=ro").parse().unwrap(), Limits::SERVICE);
    reader.ping().await.unwrap();
    assert!(insert(&reader, &[("a", 1)]).await.unwrap_err().to_string().contains("readonly"));
}

async fn columns_become_rows(address: Address) {
    let database = open(&address, &FIRST);
    let sql = format!("INSERT INTO notes {}", database.dialect().rows(1..=2));
    for rows in [&[("it's {a,b}", Some(i64::MIN)), ("NULL", None)][..], &[]] {
        let columns =
            [Argument::texts(rows, |row| Some(row.0)), Argument::integers(rows, |row| row.1)];
        database.run(async |db| db.execute(&sql, &columns).await).await.unwrap();
    }
    let read = |row: &sql::Row| Ok((row.get::<String>(0)?, row.get::<Option<i64>>(1)?));
    let all = "SELECT * FROM notes ORDER BY length(id)";
    let rows = database.run(async |db| db.fetch(all, &[], read).await).await.unwrap();
    assert_eq!(rows, [("NULL".into(), None), ("it's {a,b}".into(), Some(i64::MIN))]);
}

#[tokio::test]
async fn sqlite_columns_become_rows() {
    let folder = tempdir().unwrap();
    columns_become_rows(Address::sqlite(folder.path().join("a.db"))).await;
}

#[tokio::test]
#[ignore = "needs postgresql and pgbouncer"]
async fn stock_pgbouncer_works_and_its_refusal_of_a_password_is_final() {
    let server = Postgres::start();
    let pool = PgBouncer::before(&server);
    migrates_once_keeps_data_and_refuses_the_future(pool.url("secret").parse().unwrap()).await;
    server.query("DROP TABLE notes, schema_versions");
    columns_become_rows(pool.url("secret").parse().unwrap()).await;
    assert_start_fails(&pool.url("wrong"), "authentication failed").await;
}

async fn assert_start_fails(url: &str, cause: &str) {
    let refusal = open(&url.parse().unwrap(), &FIRST).start().await.unwrap_err().to_string();
    assert!(refusal.contains(cause), "{url}: {refusal}");
}

#[tokio::test]
#[ignore = "needs postgresql"]
async fn a_role_that_may_only_read_and_write_uses_a_migrated_database() {
    let mut server = Postgres::start();
    server.create_role("app", "secret");
    let url = |password| format!("postgres://app:{password}@127.0.0.1:{}/postgres", server.port());
    assert_start_fails(&url("wrong"), "password authentication failed").await;
    assert_start_fails(&url("secret"), "cannot be migrated to version 1").await;
    open(&server.url().parse().unwrap(), &FIRST).ping().await.unwrap();
    server.query("GRANT SELECT, INSERT ON ALL TABLES IN SCHEMA public TO app");
    insert(&open(&url("secret").parse().unwrap(), &FIRST), &[("a", 1)]).await.unwrap();
}

#[tokio::test]
#[ignore = "needs postgresql and openssl"]
async fn a_server_is_verified_against_the_root_certificate_that_is_named() {
    let mut server = Postgres::start();
    let [authority, stranger] = server.serve_tls().map(|file| file.display().to_string());
    let url = |query: &str| format!("postgres://postgres@localhost:{}/?{query}", server.port());
    for mode in ["require", "verify-ca", "verify-full"] {
        let trusting = |file: &str| url(&format!("sslmode={mode}&sslrootcert={file}"));
        open(&trusting(&authority).parse().unwrap(), &FIRST).ping().await.unwrap();
        assert_start_fails(&trusting(&stranger), "UnknownIssuer").await;
        assert_start_fails(&trusting("absent.pem"), "absent.pem").await;
    }
    assert_start_fails(&url("sslmode=verify-full"), "UnknownIssuer").await;
    open(&url("sslmode=require").parse().unwrap(), &FIRST).ping().await.unwrap();
}

#[tokio::test]
#[ignore = "needs postgresql"]
async fn a_migration_may_outlast_the_limit_on_a_call() {
    static SLOW: Schema = Schema { name: "slow", migrations: &[step("SELECT pg_sleep(2.5)")] };
    let server = Postgres::start();
    let limits = Limits { call: Duration::from_secs(2), ..Limits::SERVICE };
    Database::new(server.url().parse().unwrap(), limits).with_schema(&SLOW).ping().await.unwrap();
}

#[tokio::test]
async fn sqlite_keeps_its_log_bounded_with_checkpoints_in_the_background() {
    let folder = tempdir().unwrap();
    let address = Address::sqlite(folder.path().join("a.db"));
    let limits =
        Limits { sqlite_background_checkpoints: true, ..Limits::job(Duration::from_secs(60)) };
    let database = Database::new(address.clone(), limits).with_schema(&FIRST);
    database.run(async |db| db.script("CREATE TABLE large (turn, data)").await).await.unwrap();
    for turn in 0..60 {
        let write = async |db: &mut sql::Connection| {
            db.script("BEGIN; DELETE FROM large").await?;
            db.execute("INSERT INTO large VALUES ($1, zeroblob(4000000))", &[turn.into()]).await?;
            db.commit().await
        };
        database.run(write).await.unwrap();
    }
    let logged = std::fs::metadata(folder.path().join("a.db-wal")).unwrap().len();
    assert!(logged < 210_000_000, "240 MB were written, and the log has {logged} bytes");
    let read = async |db: &mut sql::Connection| {
        db.fetch("SELECT turn FROM large", &[], |row| row.get::<i64>(0)).await
    };
    assert_eq!(open(&address, &FIRST).run(read).await.unwrap(), [59]);
}
