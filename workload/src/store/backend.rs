//! The few things that a source and a sink need of a database.

use std::time::Duration;

use sql::Address;

use super::{
    Location,
    cell::Cell,
    clickhouse::ClickHouse,
    flavor::{Described, Flavor},
    relational::Relational,
    statement::Statement,
};
use crate::{Kind, Value, run::StoreError};

/// A call that takes longer has a dead connection, or needs a smaller batch.
pub(super) const CALL_LIMIT: Duration = Duration::from_mins(10);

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

/// The value of a `:name`, and the type that it should be taken as.
pub(super) struct Parameter<'a> {
    pub name: &'a str,
    pub value: Value,
    pub type_name: &'a str,
}

/// A query, and expressions over its columns to read from each row.
pub(super) struct Query<'a> {
    pub statement: &'a Statement,
    pub parameters: &'a [Parameter<'a>],
    pub outputs: &'a [(String, Kind)],
}

/// Rows to insert, all or none.
pub(super) struct Insert<'a> {
    /// Quoted.
    pub table: &'a str,
    /// One for each cell of a row.
    pub columns: &'a [Described],
    /// Takes the columns by name, in place of a plain insert.
    pub statement: Option<&'a Statement>,
    pub rows: &'a [Vec<Cell<'a>>],
}

impl Backend {
    /// Only a sink creates a missing SQLite file.
    pub(super) fn new(location: &Location, create: bool) -> Self {
        let address = match location {
            Location::Sqlite(file) => Address::sqlite(file),
            Location::Postgres(at) => {
                Address::postgres(&at.host, at.port, &at.database, &at.username, &at.password)
            }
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
        on_either!(self, held(table, ids))
    }

    pub(super) async fn insert(&self, insert: Insert<'_>) -> Result<(), StoreError> {
        on_either!(self, insert(&insert))
    }
}
