//! Keeps a second copy of a run from starting. A crashed copy holds nothing.

use std::{path::PathBuf, time::Duration};

use sha2::{Digest, Sha256};
use sql::{Database, Limits};
use tokio::time;

use super::Location;
use crate::{
    file_lock::{FileLock, beside},
    run::StoreError,
    run_history::ALREADY_RUNNING,
};

/// A restarted server has forgotten the lock, so it is taken again this often.
const CHECK_EVERY: Duration = Duration::from_secs(2);
/// The server needs a moment to notice that a killed copy's connection is gone.
const TRIES: u32 = 10;
/// The lock of a machine that vanishes is freed after about half a minute.
const KEEPALIVE: &str =
    "SET tcp_keepalives_idle = 15; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3";
/// Held by a worker of a shared run while it creates tables and chooses the run.
const SETUP_KEY: i64 = i64::from_be_bytes(*b"workload");

pub(super) enum RunLock {
    File {
        _held: FileLock,
    },
    /// An advisory lock, on a connection of its own.
    Postgres {
        session: Box<Database>,
        key: i64,
        shared: bool,
    },
}

impl RunLock {
    /// Workers that are all `shared` can hold it together.
    pub(super) async fn take(at: &Location, job: &str, shared: bool) -> Result<Self, StoreError> {
        let lock = match at {
            Location::Sqlite(file) => return Self::file(beside(file, &suffix(job))),
            // ClickHouse has no locks, so this one covers only the copies on one machine.
            Location::ClickHouse(_) => {
                let name = format!("workload{}", suffix(&format!("{at} {job}")));
                return Self::file(std::env::temp_dir().join(name));
            }
            Location::Postgres(server) => {
                let limits = Limits::job(Duration::from_mins(1));
                let session = Box::new(Database::new(server.postgres_address(), limits));
                Self::Postgres { session, key: hash(job), shared }
            }
        };
        for _ in 0..TRIES {
            if lock.renew().await? {
                return Ok(lock);
            }
            time::sleep(Duration::from_millis(100)).await;
        }
        Err(StoreError::Fatal(ALREADY_RUNNING.into()))
    }

    fn file(path: PathBuf) -> Result<Self, StoreError> {
        match FileLock::take(path.clone()) {
            Ok(Some(_held)) => Ok(Self::File { _held }),
            Ok(None) => Err(StoreError::Fatal(ALREADY_RUNNING.into())),
            Err(why) => Err(StoreError::Fatal(format!("{}: {why}", path.display()))),
        }
    }

    /// Takes the lock, which succeeds at once for a session that has it.
    async fn renew(&self) -> Result<bool, StoreError> {
        let Self::Postgres { session, key, shared } = self else { return Ok(true) };
        let mode = if *shared { "_shared" } else { "" };
        let sql = format!("SELECT CAST(pg_try_advisory_lock{mode}({key}) AS TEXT)");
        let taken = session.run(async |db| {
            db.script(KEEPALIVE).await?;
            db.fetch(&sql, &[], |row| row.get::<String>(0)).await
        });
        Ok(taken.await? == ["true"])
    }

    /// Returns only if another copy has taken the lock, as it can while the server restarts.
    pub(super) async fn watch(&self) -> StoreError {
        // After a broken connection, this copy's own old session may hold the lock for a while.
        let mut refusals = 0;
        while refusals < 20 {
            time::sleep(CHECK_EVERY).await;
            refusals = if matches!(self.renew().await, Ok(false)) { refusals + 1 } else { 0 };
        }
        StoreError::Fatal(ALREADY_RUNNING.into())
    }

    /// Runs `work` while no other worker of a shared run is setting up.
    pub(super) async fn alone<T>(
        &self,
        work: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let Self::Postgres { session, shared: true, .. } = self else { return work.await };
        let call = async |function: &str| {
            let sql = format!("SELECT {function}({SETUP_KEY})");
            session.run(async |db| db.script(&sql).await).await
        };
        call("pg_advisory_lock").await?;
        let outcome = work.await;
        call("pg_advisory_unlock").await?;
        outcome
    }
}

fn hash(text: &str) -> i64 {
    Sha256::digest(text).iter().take(8).fold(0, |hash, byte| hash << 8 | i64::from(*byte))
}

fn suffix(job: &str) -> String {
    format!(".{:016x}.lock", hash(job))
}
