//! Opening a service's database, and telling clients, probes and the log when it fails.

use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use chassis::{Env, Health, Problem, SettingsError, StartError};
use resilience::LimitedLog;
use sql::{Address, Database, Limits, Schema};

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// `DATABASE_URL`, or a SQLite file named for the service.
pub fn database_address(env: &Env, service: &str) -> Result<Address, SettingsError> {
    match env.get("DATABASE_URL") {
        Some(url) => url.parse().map_err(|error| SettingsError::new("DATABASE_URL", error)),
        None => Ok(Address::sqlite(format!("{service}.db"))),
    }
}

/// Migrates the database, and gives its connections for reads.
///
/// Readiness fails until the database has answered once, and while it refuses this service for a
/// reason that will not pass. An outage leaves readiness alone, as it would fail every replica.
pub async fn open_database(
    address: Address,
    limits: Limits,
    schema: &'static Schema,
    health: &Health,
) -> Result<Arc<Database>, StartError> {
    let database = Arc::new(Database::new(address, limits).with_schema(schema));
    let reached = database.start().await.map_err(|error| StartError::other("database", error))?;
    let usable = Arc::new(AtomicBool::new(reached));
    actix_web::rt::spawn(monitor(Arc::downgrade(&database), usable.clone()));
    health.ready_only_if(move || usable.load(Ordering::Relaxed));
    Ok(database)
}

async fn monitor(database: Weak<Database>, usable: Arc<AtomicBool>) {
    loop {
        tokio::time::sleep(CHECK_INTERVAL).await;
        let Some(database) = database.upgrade() else { return };
        match database.ping().await {
            Ok(()) => usable.store(true, Ordering::Relaxed),
            Err(error) => {
                usable.fetch_and(error.is_transient(), Ordering::Relaxed);
                database_down(error);
            }
        }
    }
}

/// The 503 for a failed call to the database. The cause goes to the log, which is rate-limited.
pub fn database_down(error: sql::Error) -> Problem {
    static FAILURES: LimitedLog = LimitedLog::new();
    FAILURES.warn(error);
    Problem::unavailable("the database is unavailable")
        .code("database_unavailable")
        .retry_after(Duration::from_secs(1))
}
