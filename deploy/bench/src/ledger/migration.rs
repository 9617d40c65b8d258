//! How long a ledger of format 1 takes to migrate.

use std::time::{Duration, Instant};

use sql::{Database, Limits};
use testkit::Postgres;

use super::{Store, bank::assert_audit_finds};
use crate::report::{Goal, Report};
use crate::rig::built;

const POSTINGS: u64 = 1_000_000;
const SQLITE: &str = include_str!("../../../../fund-transfer/migrations/1-ledger.sqlite.sql");
const POSTGRES: &str = include_str!("../../../../fund-transfer/migrations/1-ledger.postgres.sql");

/// Format 1's own tables, filled by SQL: a deposit to each of 1,000 accounts, and then transfers.
fn format_1(store: Store) -> String {
    let (tables, random_id) = match store {
        Store::Sqlite => (SQLITE, "lower(hex(randomblob(16)))"),
        Store::Postgres => (POSTGRES, "md5(CAST(random() AS TEXT))"),
    };
    format!(
        "{tables};
         CREATE TABLE schema_versions (name TEXT PRIMARY KEY, version BIGINT NOT NULL);
         INSERT INTO schema_versions VALUES ('fund-transfer', 1);
         WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {POSTINGS})
         INSERT INTO postings
         SELECT i, {random_id}, CASE WHEN i > 1000 THEN CAST((i + 7) % 1000 AS TEXT) END,
           CAST(i % 1000 AS TEXT), CASE WHEN i > 1000 THEN 150 ELSE 1000000 END, 'USD',
           CASE WHEN i > 1000 THEN 150 ELSE 1000000 END, 'USD', '1', NULL, NULL, 1700000000000 + i * 7
         FROM n;
         INSERT INTO entries
         SELECT coalesce(payer, 'funding:USD'), seq, -source_amount, 'USD' FROM postings
         UNION ALL SELECT payee, seq, target_amount, 'USD' FROM postings ORDER BY 2;
         INSERT INTO balances
         SELECT account, sum(amount), 'USD' FROM entries WHERE account <> 'funding:USD' GROUP BY account;
         UPDATE ledger_head SET posted = {POSTINGS}"
    )
}

pub(crate) fn migration(report: &mut Report, store: Store) {
    let folder = testkit::tempdir().expect("a folder for the data");
    let postgres = matches!(store, Store::Postgres).then(Postgres::start);
    let file = || format!("sqlite://{}/ledger.db", folder.path().display());
    let url = postgres.as_ref().map_or_else(file, Postgres::url);
    let limits = Limits {
        sqlite_page_bytes: 1024,
        sqlite_cache_bytes: 256 << 20,
        ..Limits::job(Duration::from_mins(10))
    };
    actix_web::rt::System::new().block_on(async {
        let database = Database::new(url.parse().expect("an address"), limits);
        database.run(async |db| db.script(&format_1(store)).await).await.expect("a ledger");
        database.finish().await;
    });

    let (mut migrate, started) = (testkit::clean_command(built("fund-transfer")), Instant::now());
    let output = migrate.arg("migrate").env("DATABASE_URL", &url).output().expect("the migration");
    let seconds = started.elapsed().as_secs_f64();
    assert!(output.status.success(), "{output:?}");
    assert_audit_finds(&url, POSTINGS);
    report.figure(
        &format!("A million postings on {store:?}: migration"),
        seconds,
        "s",
        Goal::AtMost(60.0),
    );
}
