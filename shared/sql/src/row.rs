use std::{borrow::Cow, fmt::Display, str::FromStr};

use sqlx::{Decode, Postgres, Row as _, Sqlite, Type, postgres::PgRow, sqlite::SqliteRow};

use crate::Error;

/// The value of a statement's parameter.
#[derive(Clone, Debug, PartialEq)]
pub enum Argument<'a> {
    /// `NULL`, which PostgreSQL takes to be text.
    Null,
    /// A 64-bit integer.
    Integer(i64),
    /// A double.
    Real(f64),
    /// Text.
    Text(Cow<'a, str>),
}

impl Argument<'_> {
    /// Many values as one parameter, for [`Dialect`](crate::Dialect)'s statements.
    pub fn json(values: &impl serde::Serialize) -> Result<Self, Error> {
        let json = serde_json::to_string(values).map_err(|why| sqlx::Error::Encode(why.into()))?;
        Ok(Self::Text(json.into()))
    }
}

impl From<i64> for Argument<'_> {
    fn from(value: i64) -> Self {
        Self::Integer(value)
    }
}

impl<'a> From<&'a str> for Argument<'a> {
    fn from(value: &'a str) -> Self {
        Self::Text(value.into())
    }
}

/// One row of a result.
pub enum Row {
    /// From SQLite.
    Sqlite(SqliteRow),
    /// From PostgreSQL.
    Postgres(PgRow),
}

impl Row {
    /// The column at `index`.
    pub fn get<'r, T>(&'r self, index: usize) -> Result<T, Error>
    where
        T: Decode<'r, Sqlite> + Type<Sqlite> + Decode<'r, Postgres> + Type<Postgres>,
    {
        match self {
            Self::Sqlite(row) => row.try_get(index),
            Self::Postgres(row) => row.try_get(index),
        }
        .map_err(|why| Error::Corrupt(why.to_string()))
    }

    /// The text column at `index`, parsed.
    pub fn parse<T: FromStr<Err: Display>>(&self, index: usize) -> Result<T, Error> {
        self.get::<&str>(index)?.parse().map_err(|why: T::Err| Error::Corrupt(why.to_string()))
    }
}
