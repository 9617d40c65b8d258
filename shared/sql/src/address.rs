use std::{
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
};

use percent_encoding::percent_decode_str;
use sqlx::postgres::PgConnectOptions;

use crate::{Dialect, Error, postgres_options};

/// Where a database is. Its `Debug` and `Display` forms hold no password.
#[derive(Clone)]
pub struct Address(pub(crate) Target);

#[derive(Clone)]
pub(crate) enum Target {
    Sqlite(SqliteFile),
    Postgres(Box<PgConnectOptions>),
}

#[derive(Clone)]
pub(crate) struct SqliteFile {
    pub(crate) path: PathBuf,
    pub(crate) read_only: bool,
}

impl Address {
    /// A SQLite file.
    pub fn sqlite(file: impl AsRef<Path>) -> Self {
        Self(Target::Sqlite(SqliteFile { path: file.as_ref().into(), read_only: false }))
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
            Some(("sqlite", file)) => Target::Sqlite(sqlite_file(file).ok_or(Error::Address)?),
            Some(("postgres" | "postgresql", _)) => {
                Target::Postgres(Box::new(postgres_options::parse(url)?))
            }
            _ => return Err(Error::Address),
        };
        Ok(Self(target))
    }
}

fn sqlite_file(url: &str) -> Option<SqliteFile> {
    let (file, options) = url.split_once('?').unwrap_or((url, ""));
    let read_only = match options {
        "" | "mode=rw" | "mode=rwc" => false,
        "mode=ro" => true,
        _ => return None,
    };
    // Otherwise each connection would get a private, temporary database of its own.
    let durable = !file.is_empty() && !file.contains(":memory:");
    let path = percent_decode_str(file).decode_utf8().ok().filter(|_| durable)?;
    Some(SqliteFile { path: path.into_owned().into(), read_only })
}

impl<'de> serde::Deserialize<'de> for Address {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Target::Sqlite(file) => write!(out, "sqlite://{}", file.path.display()),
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
    fn a_mistyped_parameter_is_refused_by_name() {
        let refusal = "postgres://me:secret@db/bank?sslmod=verify-full".parse::<Address>();
        let refusal = refusal.unwrap_err().to_string();
        assert!(refusal.contains("sslmod") && !refusal.contains("secret"), "{refusal}");
    }

    #[test]
    fn a_file_is_named_as_in_a_url() {
        let address: Address = "sqlite:///a%3Fb#1.db?mode=rwc".parse().unwrap();
        assert_eq!(address.to_string(), "sqlite:///a?b#1.db");
    }

    #[test]
    fn only_durable_databases_have_an_address() {
        for url in ["sqlite://", "sqlite://:memory:", "sqlite://a?mode=memory", "mysql://db", "a"] {
            assert!(url.parse::<Address>().is_err(), "{url}");
        }
    }
}
