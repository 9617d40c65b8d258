//! The few things that a source and a sink need of a database.

use sql::Address;

use super::{
    Location,
    call::{Insert, Parameter, Query},
    clickhouse::ClickHouse,
    flavor::{Described, Flavor},
    relational::Relational,
    statement::Statement,
};
use crate::{Kind, Value, run::StoreError};

pub(super) enum Backend {
    Relational(Relational),
    ClickHouse(ClickHouse),
}

macro_rules! on_either {
    ($this:expr, $call:ident($($argument:expr),*)) => {
        match $this {
            Backend::Relational(database) => database.$call($($argument),*).await,
            Backend::ClickHouse(database) => database.$call($($argument),*).await,
        }
    };
}

impl Backend {
    /// Only a sink creates a missing SQLite file.
    pub(super) fn new(location: &Location, create: bool) -> Self {
        let address = match location {
            Location::Sqlite(file) => Address::sqlite(file),
            Location::Postgres(server) => server.postgres_address(),
            Location::ClickHouse(server) => {
                return Self::ClickHouse(ClickHouse::new(server.clone()));
            }
        };
        Self::Relational(Relational::new(address, create))
    }

    pub(super) fn flavor(&self) -> Flavor {
        match self {
            Self::Relational(database) => database.flavor(),
            Self::ClickHouse(_) => Flavor::ClickHouse,
        }
    }

    pub(super) async fn execute(&self, sql: &str) -> Result<(), StoreError> {
        on_either!(self, execute(sql))
    }

    /// For a table that could not be read. This fails if that had another cause than its absence.
    pub(super) async fn create(
        &self,
        table: &str,
        columns: &[Described],
        key: &str,
    ) -> Result<(), StoreError> {
        let flavor = self.flavor();
        let columns =
            columns.iter().map(|it| format!("{} {}", flavor.quote(&it.name), it.type_name));
        let (columns, engine) = (columns.collect::<Vec<_>>().join(", "), flavor.engine(key));
        self.execute(&format!("CREATE TABLE {table} ({columns}) {engine}")).await
    }

    /// False for a table that cannot be read, for any lasting reason.
    pub(super) async fn exists(&self, table: &str) -> Result<bool, StoreError> {
        match self.describe(&format!("SELECT * FROM {table}")).await {
            Err(StoreError::Fatal(_)) => Ok(false),
            outcome => outcome.map(|_| true),
        }
    }

    /// The columns of a query, without its rows.
    pub(super) async fn describe(&self, sql: &str) -> Result<Vec<Described>, StoreError> {
        on_either!(self, describe(sql))
    }

    pub(super) async fn query(
        &self,
        query: Query<'_>,
        each: &dyn Fn(Vec<Value>),
    ) -> Result<(), StoreError> {
        on_either!(self, query(&query, each))
    }

    /// The first column, named `found`, of a query with few rows.
    pub(super) async fn texts(
        &self,
        sql: &str,
        parameters: &[Parameter<'_>],
    ) -> Result<Vec<String>, StoreError> {
        let (statement, found) =
            (&Statement::parse(sql, self.flavor()), std::cell::RefCell::new(Vec::new()));
        let query = Query { statement, parameters, outputs: &[("found".into(), Kind::Text)] };
        self.query(query, &|row| found.borrow_mut().push(row[0].text().into_owned())).await?;
        Ok(found.take())
    }

    /// Those of `ids` that are in the `task_id` column of `table`.
    pub(super) async fn held(&self, table: &str, ids: &[&str]) -> Result<Vec<String>, StoreError> {
        on_either!(self, held(table, ids, ""))
    }

    /// Those of `ids` that have a failed result in `table`, and no other.
    pub(super) async fn failed(
        &self,
        table: &str,
        ids: &[&str],
    ) -> Result<Vec<String>, StoreError> {
        let only_failed = self.flavor().only_failed();
        on_either!(self, held(table, ids, &only_failed))
    }

    /// On ClickHouse, a new row replaces the old one by itself.
    pub(super) async fn discard(&self, table: &str, ids: &[&str]) -> Result<(), StoreError> {
        match self {
            Self::Relational(database) => database.delete(table, ids).await,
            Self::ClickHouse(_) => Ok(()),
        }
    }

    pub(super) async fn insert(&self, insert: Insert<'_>) -> Result<(), StoreError> {
        on_either!(self, insert(&insert))
    }
}
