//! The PostgreSQL tables through which the workers of a shared run agree.

use std::{collections::HashSet, time::Duration};

use futures_util::FutureExt;
use sql::{Argument, Database, Limits};

use super::Server;
use crate::run::{Call, Coordinator, StoreError};

/// A call on a connection that has been cut is given up after this long, and made again.
const CALL_LIMIT: Duration = Duration::from_secs(10);

pub(super) const TABLES: [(&str, &str); 3] = [
    (
        "workload_workers",
        "worker TEXT PRIMARY KEY, run_id TEXT NOT NULL, expires TIMESTAMPTZ NOT NULL",
    ),
    (
        "workload_claims",
        "task_id TEXT PRIMARY KEY, run_id TEXT NOT NULL, worker TEXT NOT NULL, claim BIGINT NOT NULL",
    ),
    ("workload_turns", "run_id TEXT PRIMARY KEY, free_from TIMESTAMPTZ NOT NULL"),
];

const JOIN: &str = "INSERT INTO workload_workers VALUES ($1, $2, now() + $3 * interval '1 second')
    ON CONFLICT (worker) DO UPDATE SET expires = excluded.expires RETURNING worker";
const RENEW: &str = "UPDATE workload_workers SET expires = now() + $2 * interval '1 second'
    WHERE worker = $1 AND expires > now() RETURNING worker";
/// Ids are sorted so that two workers cannot deadlock. A holder whose row is not visible yet has
/// only just joined, so a claim is taken over only from one that is seen to have expired.
const CLAIM: &str = "INSERT INTO workload_claims AS held
    SELECT id, $1, $2, $3 FROM unnest($4) AS id ORDER BY id
    ON CONFLICT (task_id) DO UPDATE SET worker = excluded.worker, claim = excluded.claim
    WHERE (held.worker, held.claim) = (excluded.worker, excluded.claim)
       OR EXISTS (SELECT FROM workload_workers WHERE worker = held.worker AND expires <= now())
    RETURNING task_id";
const BOOK: &str = "INSERT INTO workload_turns AS turns
    VALUES ($1, clock_timestamp() + $2 * interval '1 second')
    ON CONFLICT (run_id) DO UPDATE
    SET free_from = greatest(turns.free_from, clock_timestamp()) + $2 * interval '1 second'
    RETURNING CAST(extract(epoch FROM free_from - clock_timestamp()) AS TEXT)";
const LEAVE: &str = "UPDATE workload_workers SET expires = '-infinity' WHERE worker = $1";
const CLEAR: &str = "DELETE FROM workload_claims WHERE run_id = $1";

/// Every call is one statement, so a worker that freezes holds no lock.
pub(crate) struct Leases(Database);

impl Leases {
    pub(crate) fn new(server: &Server) -> Self {
        let limits = Limits { connections: 3, ..Limits::job(CALL_LIMIT) };
        Self(Database::new(server.postgres_address(), limits))
    }

    async fn texts(
        &self,
        sql: &str,
        arguments: &[Argument<'_>],
    ) -> Result<Vec<String>, StoreError> {
        Ok(self.0.run(async |db| db.fetch(sql, arguments, |row| row.get(0)).await).await?)
    }
}

fn seconds(length: Duration) -> Argument<'static> {
    Argument::Real(length.as_secs_f64())
}

impl Coordinator for Leases {
    fn join<'a>(&'a self, run_id: &'a str, worker: &'a str, length: Duration) -> Call<'a, ()> {
        let arguments = [worker.into(), run_id.into(), seconds(length)];
        async move { self.texts(JOIN, &arguments).await.map(drop) }.boxed_local()
    }

    fn renew<'a>(&'a self, worker: &'a str, length: Duration) -> Call<'a, bool> {
        let arguments = [worker.into(), seconds(length)];
        async move { Ok(!self.texts(RENEW, &arguments).await?.is_empty()) }.boxed_local()
    }

    fn claim<'a>(
        &'a self,
        run_id: &'a str,
        worker: &'a str,
        claim: u64,
        ids: &'a [&'a str],
    ) -> Call<'a, HashSet<String>> {
        let ids = Argument::texts(ids, |id| Some(*id));
        let arguments = [run_id.into(), worker.into(), claim.cast_signed().into(), ids];
        async move { Ok(self.texts(CLAIM, &arguments).await?.into_iter().collect()) }.boxed_local()
    }

    fn book<'a>(&'a self, run_id: &'a str, length: Duration) -> Call<'a, Duration> {
        Box::pin(async move {
            let ends_in = self.texts(BOOK, &[run_id.into(), seconds(length)]).await?.concat();
            let ends_in: f64 =
                ends_in.parse().map_err(|why| StoreError::Fatal(format!("{why}")))?;
            Ok(Duration::from_secs_f64(ends_in.max(0.0)).saturating_sub(length))
        })
    }

    fn leave<'a>(&'a self, run_id: &'a str, worker: &'a str, is_complete: bool) -> Call<'a, ()> {
        Box::pin(async move {
            self.texts(LEAVE, &[worker.into()]).await?;
            if is_complete {
                self.texts(CLEAR, &[run_id.into()]).await?;
            }
            Ok(())
        })
    }
}
