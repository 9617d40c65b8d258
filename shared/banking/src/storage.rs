use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::{Duration, UNIX_EPOCH},
};

use chassis::{Env, Problem, SettingsError, StartError};
use sql::{Address, Database, Limits, Schema};

use crate::WriteError;

/// `DATABASE_URL`, or a SQLite file named for the service.
pub fn database_address(env: &Env, service: &str) -> Result<Address, SettingsError> {
    match env.get("DATABASE_URL") {
        Some(url) => url.parse().map_err(|error| SettingsError::new("DATABASE_URL", error)),
        None => Ok(Address::sqlite(format!("{service}.db"))),
    }
}

/// Migrates the database, and gives its connections for reads and the one for its writer.
pub async fn open_database(
    address: Address,
    limits: Limits,
    schema: &'static Schema,
) -> Result<(Database, Database), StartError> {
    let open = |limits| Database::new(address.clone(), limits).with_schema(schema);
    let reads = open(limits);
    reads.start().await.map_err(|error| StartError::other("database", error))?;
    Ok((reads, open(Limits { connections: 1, ..limits })))
}

/// The 503 for a failed call to the database. The cause goes to the log, at most once a second.
pub fn database_down(error: sql::Error) -> Problem {
    static LAST_LOGGED: AtomicU64 = AtomicU64::new(0);
    let second = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    if LAST_LOGGED.swap(second, Ordering::Relaxed) != second {
        log::error!("{error}");
    }
    Problem::unavailable("the database is unavailable").retry_after(Duration::from_secs(1))
}

impl From<WriteError> for Problem {
    fn from(error: WriteError) -> Self {
        match error {
            WriteError::QueueFull => Self::overloaded(error),
            WriteError::OutcomeUnknown => {
                Self::unavailable(error).retry_after(Duration::from_secs(1))
            }
            WriteError::NotStorable => Self::refused(error),
        }
    }
}
