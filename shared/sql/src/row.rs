use std::{fmt::Display, str::FromStr};

use rusqlite::types::{FromSqlResult, Value, ValueRef};
use sqlx::{Decode, Postgres, Row as _, Type, postgres::PgRow};

use crate::Error;

/// One row of a result.
pub struct Row<'a>(pub(crate) Cells<'a>);

#[derive(Clone, Copy)]
pub(crate) enum Cells<'a> {
    Sqlite(&'a rusqlite::Row<'a>),
    /// From SQLite on another thread.
    Copied(&'a [Value]),
    Postgres(&'a PgRow),
}

/// A type that a column can be read as: `i64`, `&str`, `String`, or an `Option` of one.
pub trait Readable<'a>: Decode<'a, Postgres> + Type<Postgres> {
    #[doc(hidden)]
    fn from_sqlite(value: ValueRef<'a>) -> FromSqlResult<Self>;
}

impl Readable<'_> for i64 {
    fn from_sqlite(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_i64()
    }
}

impl<'a> Readable<'a> for &'a str {
    fn from_sqlite(value: ValueRef<'a>) -> FromSqlResult<Self> {
        value.as_str()
    }
}

impl Readable<'_> for String {
    fn from_sqlite(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_str().map(Into::into)
    }
}

impl<'a, T: Readable<'a>> Readable<'a> for Option<T> {
    fn from_sqlite(value: ValueRef<'a>) -> FromSqlResult<Self> {
        (value != ValueRef::Null).then(|| T::from_sqlite(value)).transpose()
    }
}

impl<'a> Row<'a> {
    /// The column at `index`.
    pub fn get<T: Readable<'a>>(&self, index: usize) -> Result<T, Error> {
        let corrupt = |why: &dyn Display| Error::Corrupt(format!("column {index}: {why}"));
        let value = match self.0 {
            Cells::Postgres(row) => return row.try_get(index).map_err(|why| corrupt(&why)),
            Cells::Sqlite(row) => row.get_ref(index).ok(),
            Cells::Copied(cells) => cells.get(index).map(Into::into),
        };
        T::from_sqlite(value.ok_or_else(|| corrupt(&"there is none"))?).map_err(|why| corrupt(&why))
    }

    /// The text column at `index`, parsed.
    pub fn parse<T: FromStr<Err: Display>>(&self, index: usize) -> Result<T, Error> {
        self.get::<&str>(index)?.parse().map_err(|why: T::Err| Error::Corrupt(why.to_string()))
    }
}
