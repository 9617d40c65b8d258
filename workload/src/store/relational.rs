//! SQLite and PostgreSQL. Rows travel as JSON both ways, so any column type can be read.

use serde_json::value::RawValue;
use sql::{Address, Argument, Database, Dialect, Limits};

use super::{
    call::{CALL_LIMIT, Insert, Query},
    cell::Cell,
    flavor::{Described, Flavor},
    statement::Statement,
};
use crate::{Value, run::StoreError};

/// PostgreSQL's functions take at most 100 arguments.
const COLUMNS_PER_ARRAY: usize = 100;

pub(super) struct Relational(pub(super) Database);

impl From<sql::Error> for StoreError {
    fn from(error: sql::Error) -> Self {
        match error {
            sql::Error::Refused(_) => Self::Refused(error.to_string()),
            _ if error.is_transient() => Self::Unavailable(error.to_string()),
            _ => Self::Fatal(error.to_string()),
        }
    }
}

impl Relational {
    pub(super) fn new(address: Address, create: bool) -> Self {
        // A frozen process must not keep the locks of an open transaction from its successor.
        let idle_in_transaction = std::time::Duration::from_secs(30);
        let limits =
            Limits { connections: 2, create, idle_in_transaction, ..Limits::job(CALL_LIMIT) };
        Self(Database::new(address, limits))
    }

    pub(super) fn flavor(&self) -> Flavor {
        match self.0.dialect() {
            Dialect::Sqlite => Flavor::Sqlite,
            Dialect::Postgres => Flavor::Postgres,
        }
    }

    pub(super) async fn execute(&self, sql: &str) -> Result<(), StoreError> {
        Ok(self.0.run(async |db| db.script(sql).await).await?)
    }

    pub(super) async fn describe(&self, sql: &str) -> Result<Vec<Described>, StoreError> {
        // Descriptions are cached by their text, and the table may have gained columns since.
        let sql = format!("{sql} /* {} */", fastrand::u64(..));
        let columns = self.0.run(async |db| db.describe(&sql).await).await?;
        Ok(columns.into_iter().map(|(name, type_name)| Described { name, type_name }).collect())
    }

    pub(super) async fn query(
        &self,
        query: &Query<'_>,
        each: &dyn Fn(Vec<Value>),
    ) -> Result<(), StoreError> {
        let types = query.parameters.iter().map(|parameter| (parameter.name, parameter.type_name));
        let inner = self.numbered(query.statement, &types.collect::<Vec<_>>());
        let arrays = query.outputs.chunks(COLUMNS_PER_ARRAY).map(|outputs| {
            let list = outputs.iter().map(|(output, _)| &**output).collect::<Vec<_>>().join(", ");
            match self.0.dialect() {
                Dialect::Sqlite => format!("json_array({list})"),
                Dialect::Postgres => format!("CAST(json_build_array({list}) AS TEXT)"),
            }
        });
        let arrays: Vec<_> = arrays.collect();
        let sql = format!("SELECT {} FROM ({inner}) AS page", arrays.join(", "));
        let cells = query.parameters.iter().map(|parameter| match self.0.dialect() {
            Dialect::Sqlite => Cell::from_sqlite(&parameter.value),
            Dialect::Postgres => Cell::from(&parameter.value),
        });
        let cells: Vec<_> = cells.collect();
        let arguments: Vec<_> = cells.iter().map(|cell| self.argument(cell)).collect();
        let read = |row: &sql::Row<'_>| {
            let mut values = Vec::with_capacity(query.outputs.len());
            for index in 0..arrays.len() {
                let cells = serde_json::from_str::<Vec<&RawValue>>(row.get(index)?);
                let cells = cells.map_err(|why| sql::Error::Corrupt(why.to_string()))?;
                values.extend(cells.iter().map(|cell| Value::from_json(cell.get())));
            }
            each(values);
            Ok(())
        };
        let attempts = std::cell::Cell::new(0);
        let rows = self.0.run(async |db| match attempts.replace(1) {
            0 => db.for_each(&sql, &arguments, read).await.map(Ok),
            // Rows may have been handed over before the connection broke; the caller starts anew.
            _ => Ok(Err(StoreError::Unavailable("the connection was lost".into()))),
        });
        rows.await?
    }

    pub(super) async fn delete(&self, table: &str, ids: &[&str]) -> Result<(), StoreError> {
        let sql = format!("DELETE FROM {table} WHERE task_id {}", self.0.dialect().is_one_of("$1"));
        let ids = [Argument::json(&ids)?];
        Ok(self.0.run(async |db| db.execute(&sql, &ids).await).await?)
    }

    pub(super) async fn held(
        &self,
        table: &str,
        ids: &[&str],
        suffix: &str,
    ) -> Result<Vec<String>, StoreError> {
        let sql = format!(
            "SELECT task_id FROM {table} WHERE task_id {} {suffix}",
            self.0.dialect().is_one_of("$1")
        );
        let ids = [Argument::json(&ids)?];
        Ok(self.0.run(async |db| db.fetch(&sql, &ids, |row| row.get(0)).await).await?)
    }

    pub(super) async fn insert(&self, insert: &Insert<'_>) -> Result<(), StoreError> {
        let Insert { table, columns, statement, rows } = *insert;
        let Some(statement) = statement else {
            let names: Vec<_> =
                columns.iter().map(|column| self.flavor().quote(&column.name)).collect();
            let types: Vec<_> = columns.iter().map(|column| cast_type(&column.type_name)).collect();
            let select = self.0.dialect().select_rows("$1", &types);
            let sql = format!("INSERT INTO {table} ({}) {select}", names.join(", "));
            let rows = [Argument::json(&rows)?];
            return Ok(self.0.run(async |db| db.execute(&sql, &rows).await).await?);
        };
        let types: Vec<_> =
            columns.iter().map(|column| (&*column.name, &*column.type_name)).collect();
        let sql = self.numbered(statement, &types);
        let one_by_one = self.0.run(async |db| {
            db.script("BEGIN").await?;
            for row in rows {
                db.execute(&sql, &row.iter().map(|cell| self.argument(cell)).collect::<Vec<_>>())
                    .await?;
            }
            db.commit().await
        });
        Ok(one_by_one.await?)
    }

    /// Turns each `:name` into the `$n` of its place among `parameters`, which are names and types.
    fn numbered(&self, statement: &Statement, parameters: &[(&str, &str)]) -> String {
        statement.render(|name| {
            let index = parameters.iter().position(|(known, _)| known.eq_ignore_ascii_case(name));
            index.map_or("NULL".into(), |index| match self.0.dialect() {
                Dialect::Sqlite => format!("${}", index + 1),
                Dialect::Postgres => {
                    format!("CAST(${} AS {})", index + 1, cast_type(parameters[index].1))
                }
            })
        })
    }

    /// PostgreSQL fixes a parameter's type on first use, so it gets text, which is cast.
    fn argument<'a>(&self, cell: &'a Cell<'_>) -> Argument<'a> {
        match (cell, self.0.dialect()) {
            (Cell::Null, _) => Argument::Null,
            (Cell::Integer(number), Dialect::Sqlite) => Argument::Integer(*number),
            (Cell::Integer(number), Dialect::Postgres) => Argument::Text(number.to_string().into()),
            (Cell::Real(number), _) => Argument::Real(*number),
            (Cell::Text(text), _) => Argument::Text((**text).into()),
        }
    }
}

fn cast_type(described: &str) -> &str {
    match described {
        // A cast to these keeps one letter, or one bit.
        "CHAR" => "BPCHAR",
        "CHAR[]" => "BPCHAR[]",
        "BIT" => "VARBIT",
        "BIT[]" => "VARBIT[]",
        // Wide enough for the lowest `:after`. A column still refuses what it cannot hold.
        "INT2" | "INT4" => "INT8",
        other => other,
    }
}
