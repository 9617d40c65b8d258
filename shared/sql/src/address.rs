use std::{fmt, path::Path, str::FromStr};

use sqlx::{postgres::PgConnectOptions, sqlite::SqliteConnectOptions};

use crate::{Dialect, Error};

/// Where a database is. Its `Debug` and `Display` forms hold no password.
#[derive(Clone)]
pub struct Address(pub(crate) Target);

#[derive(Clone)]
pub(crate) enum Target {
    Sqlite(Box<SqliteConnectOptions>),
    Postgres(Box<PgConnectOptions>),
}

impl Address {
    /// A SQLite file.
    pub fn sqlite(file: impl AsRef<Path>) -> Self {
        Self(Target::Sqlite(Box::new(SqliteConnectOptions::new().filename(file))))
    }

    /// A PostgreSQL database.
    pub fn postgres(host: &str, port: u16, database: &str, user: &str, password: &str) -> Self {
        let options = PgConnectOptions::new().host(host).port(port).database(database);
        Self(Target::Postgres(Box::new(options.username(user).password(password))))
    }

    /// Which kind of database this is.
    pub fn dialect(&self) -> Dialect {
        match self.0 {
            Target::Sqlite(_) => Dialect::Sqlite,
            Target::Postgres(_) => Dialect::Postgres,
        }
    }
}

impl FromStr for Address {
    type Err = Error;

    /// Reads `sqlite://FILE` or `postgres://...`.
    fn from_str(url: &str) -> Result<Self, Error> {
        let target = match url.split_once("://") {
            // Each connection would get a private, temporary database of its own.
            Some(("sqlite", file))
                if file.is_empty() || file.contains(":memory:") || file.contains("mode=memory") =>
            {
                return Err(Error::Address);
            }
            Some(("sqlite", _)) => url.parse().map(Box::new).map(Target::Sqlite),
            Some(("postgres" | "postgresql", _)) => url.parse().map(Box::new).map(Target::Postgres),
            _ => return Err(Error::Address),
        };
        target.map(Self).map_err(|_| Error::Address)
    }
}

impl<'de> serde::Deserialize<'de> for Address {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Target::Sqlite(options) => write!(out, "sqlite://{}", options.get_filename().display()),
            Target::Postgres(options) => {
                let database = options.get_database().unwrap_or_default();
                write!(out, "postgres://{}:{}/{database}", options.get_host(), options.get_port())
            }
        }
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_never_shown() {
        let address: Address = "postgres://me:secret@db:5/bank".parse().unwrap();
        assert_eq!(format!("{address:?}"), "postgres://db:5/bank");
    }

    #[test]
    fn only_durable_databases_have_an_address() {
        for url in ["sqlite://", "sqlite://:memory:", "sqlite://a?mode=memory", "mysql://db", "a"] {
            assert!(url.parse::<Address>().is_err(), "{url}");
        }
    }
}
