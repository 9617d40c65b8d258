use std::time::Duration;

use futures_util::TryStreamExt;
use sqlx::{
    AssertSqlSafe, Column, ConnectOptions, Executor, PgConnection, SqlSafeStr, SqliteConnection,
    Statement, TypeInfo,
    sqlite::{SqliteJournalMode, SqliteSynchronous},
};

use crate::{Address, Argument, Dialect, Error, Limits, Row, address::Target};

/// One connection, lent by [`Database::run`](crate::Database::run).
///
/// Statement text comes from the program or its operator; a client's values go in `arguments`.
pub struct Connection(Driver);

enum Driver {
    Sqlite(SqliteConnection),
    Postgres(Box<PgConnection>),
}

/// Expands the same code for both drivers, with `$wrap` as that driver's [`Row`] constructor.
macro_rules! on_either {
    ($this:expr, |$driver:ident, $wrap:pat_param| $body:expr) => {
        match &mut $this.0 {
            Driver::Sqlite($driver) => {
                let $wrap = Row::Sqlite;
                $body
            }
            Driver::Postgres(boxed) => {
                let ($driver, $wrap) = (&mut **boxed, Row::Postgres);
                $body
            }
        }
    };
}

impl Connection {
    pub(crate) async fn open(address: &Address, limits: &Limits) -> Result<Self, Error> {
        match &address.0 {
            Target::Sqlite(options) => {
                let mut options = (**options).clone().disable_statement_logging();
                if limits.create {
                    options = options
                        .create_if_missing(true)
                        .page_size(limits.sqlite_page_bytes)
                        .journal_mode(SqliteJournalMode::Wal);
                }
                let options = options
                    .synchronous(SqliteSynchronous::Full)
                    .busy_timeout(limits.lock_wait)
                    .row_buffer_size(1024)
                    // On macOS a plain fsync stops at the drive's cache.
                    .pragma("fullfsync", "ON")
                    // A page that many commits touch is copied back once per checkpoint.
                    .pragma(
                        "wal_autocheckpoint",
                        ((64 << 20) / limits.sqlite_page_bytes).to_string(),
                    )
                    .pragma("journal_size_limit", "134217728");
                Ok(Self(Driver::Sqlite(options.connect().await?)))
            }
            Target::Postgres(options) => {
                let driver = (**options).clone().disable_statement_logging().connect().await?;
                let mut connection = Self(Driver::Postgres(Box::new(driver)));
                let millis = |limit: Duration| limit.as_millis().min(i32::MAX as u128);
                let settings = format!(
                    "SET synchronous_commit = on; SET lock_timeout = {}; SET statement_timeout = {};
                     SET idle_in_transaction_session_timeout = {}; SET client_min_messages = error;
                     SET default_transaction_isolation = 'read committed'; SET TIME ZONE 'UTC';
                     SET jit = off",
                    millis(limits.lock_wait),
                    millis(limits.call),
                    millis(limits.idle_in_transaction),
                );
                connection.script(&settings).await?;
                if !limits.scans {
                    let indexed = "SET enable_seqscan = off; SET enable_bitmapscan = off; \
                                   SET plan_cache_mode = force_generic_plan";
                    connection.script(indexed).await?;
                }
                Ok(connection)
            }
        }
    }

    /// Which kind of database is at the other end.
    pub fn dialect(&self) -> Dialect {
        match self.0 {
            Driver::Sqlite(_) => Dialect::Sqlite,
            Driver::Postgres(_) => Dialect::Postgres,
        }
    }

    /// Runs one or more statements that take no parameters.
    pub async fn script(&mut self, sql: &str) -> Result<(), Error> {
        on_either!(self, |driver, _| driver.execute(AssertSqlSafe(sql)).await.map(drop))?;
        Ok(())
    }

    /// Runs a statement and hands over each row as it arrives.
    pub async fn for_each(
        &mut self,
        sql: &str,
        arguments: &[Argument<'_>],
        mut each: impl FnMut(Row) -> Result<(), Error>,
    ) -> Result<(), Error> {
        on_either!(self, |driver, wrap| {
            let mut query = sqlx::query(AssertSqlSafe(sql));
            for argument in arguments {
                query = match argument {
                    Argument::Null => query.bind(None::<&str>),
                    Argument::Integer(value) => query.bind(value),
                    Argument::Real(value) => query.bind(value),
                    Argument::Text(value) => query.bind(&**value),
                };
            }
            let mut rows = query.fetch(driver);
            while let Some(row) = rows.try_next().await? {
                each(wrap(row))?;
            }
        });
        Ok(())
    }

    /// Runs a statement and reads each row with `read`.
    pub async fn fetch<T>(
        &mut self,
        sql: &str,
        arguments: &[Argument<'_>],
        read: impl Fn(&Row) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        let mut all = Vec::new();
        self.for_each(sql, arguments, |row| read(&row).map(|value| all.push(value))).await?;
        Ok(all)
    }

    /// Runs a statement for its effect.
    pub async fn execute(&mut self, sql: &str, arguments: &[Argument<'_>]) -> Result<(), Error> {
        self.for_each(sql, arguments, |_| Ok(())).await
    }

    /// The name and type of each column that a query would give, without running it.
    pub async fn describe(&mut self, sql: &str) -> Result<Vec<(String, String)>, Error> {
        on_either!(self, |driver, _| {
            let statement = driver.prepare(AssertSqlSafe(sql).into_sql_str()).await?;
            let columns = statement.columns().iter();
            Ok(columns.map(|it| (it.name().into(), it.type_info().name().into())).collect())
        })
    }

    /// Begins a transaction once no other holds `lock`, in this process or another.
    pub async fn begin_exclusive(&mut self, lock: i64) -> Result<(), Error> {
        match self.dialect() {
            Dialect::Sqlite => self.execute("BEGIN IMMEDIATE", &[]).await,
            Dialect::Postgres => {
                self.script(&format!("BEGIN; SELECT pg_advisory_xact_lock({lock})")).await
            }
        }
    }

    /// Begins a transaction whose reads all see the same moment.
    pub async fn begin_snapshot(&mut self) -> Result<(), Error> {
        match self.dialect() {
            Dialect::Sqlite => self.script("BEGIN").await,
            Dialect::Postgres => {
                self.script("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY").await
            }
        }
    }

    /// Commits, and returns once the commit is on disk.
    pub async fn commit(&mut self) -> Result<(), Error> {
        self.execute("COMMIT", &[]).await
    }
}
