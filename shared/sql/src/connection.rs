use crate::{
    Address, Argument, Dialect, Error, Limits, Row, address::Target, postgres::Postgres,
    sqlite::Sqlite,
};

/// One connection, lent by [`Database::run`](crate::Database::run).
///
/// Statement text comes from the program or its operator; a client's values go in `arguments`.
pub struct Connection(Driver);

enum Driver {
    Sqlite(Sqlite),
    Postgres(Box<Postgres>),
}

impl Connection {
    pub(crate) async fn open(address: &Address, limits: &Limits) -> Result<Self, Error> {
        Ok(Self(match &address.0 {
            Target::Sqlite(file) => Driver::Sqlite(Sqlite::open(file, *limits).await?),
            Target::Postgres(options) => {
                Driver::Postgres(Box::new(Postgres::open(options, limits).await?))
            }
        }))
    }

    /// See [`Limits::sqlite_in_place`].
    pub(crate) fn run_in_place(&mut self, in_place: bool) {
        if let Driver::Sqlite(sqlite) = &mut self.0 {
            sqlite.in_place = in_place;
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
        match &mut self.0 {
            Driver::Sqlite(sqlite) => sqlite.script(sql).await,
            Driver::Postgres(postgres) => postgres.script(sql).await,
        }
    }

    /// Runs a statement and hands over each row as it arrives.
    pub async fn for_each(
        &mut self,
        sql: &str,
        arguments: &[Argument<'_>],
        each: impl FnMut(&Row<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        match &mut self.0 {
            Driver::Sqlite(sqlite) => sqlite.for_each(sql, arguments, each).await,
            Driver::Postgres(postgres) => postgres.for_each(sql, arguments, each).await,
        }
    }

    /// Runs a statement and reads each row with `read`.
    pub async fn fetch<T>(
        &mut self,
        sql: &str,
        arguments: &[Argument<'_>],
        read: impl Fn(&Row<'_>) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        let mut all = Vec::new();
        self.for_each(sql, arguments, |row| read(row).map(|value| all.push(value))).await?;
        Ok(all)
    }

    /// Runs a statement for its effect.
    pub async fn execute(&mut self, sql: &str, arguments: &[Argument<'_>]) -> Result<(), Error> {
        self.for_each(sql, arguments, |_| Ok(())).await
    }

    /// The name and type of each column that a query would give, without running it.
    pub async fn describe(&mut self, sql: &str) -> Result<Vec<(String, String)>, Error> {
        match &mut self.0 {
            Driver::Sqlite(sqlite) => sqlite.describe(sql).await,
            Driver::Postgres(postgres) => postgres.describe(sql).await,
        }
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
        self.execute("COMMIT", &[]).await?;
        if let Driver::Sqlite(sqlite) = &mut self.0 {
            sqlite.after_commit();
        }
        Ok(())
    }
}
