use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{sync::Semaphore, time};

use crate::{Address, Connection, Dialect, Error, Row, Schema};

/// A migration may rewrite every row, so the limits of an ordinary call do not suit it.
const MIGRATION_LIMIT: Duration = Duration::from_hours(12);

/// How much a [`Database`] may use, and for how long.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Connections open at once.
    pub connections: usize,
    /// The whole of one [`Database::run`], the wait for a connection included.
    pub call: Duration,
    /// The wait for another's lock. Longer than `idle_in_transaction`, to outlast a frozen peer.
    pub lock_wait: Duration,
    /// How long PostgreSQL lets a silent client keep a transaction, and its locks.
    pub idle_in_transaction: Duration,
    /// The page size of a new SQLite file. A commit writes each page that it touches, whole.
    pub sqlite_page_bytes: u32,
    /// The pages that each SQLite connection keeps. A transaction that changes more than this
    /// writes some of them twice.
    pub sqlite_cache_bytes: u32,
    /// Whether SQLite runs statements on the caller's thread, where nothing can cut them short.
    /// That suits indexed reads, which wait for no writer and cost less than a change of thread,
    /// and a caller with a thread of its own. Opening, migrations and scripts never run there.
    pub sqlite_in_place: bool,
    /// Whether another thread copies SQLite's log into its file, so that commits seldom wait for
    /// that. It suits a writer with a thread of its own that ends each write with
    /// [`Connection::commit`].
    pub sqlite_background_checkpoints: bool,
    /// Whether a SQLite file is created if missing, and put in WAL mode. Readers leave it alone.
    pub create: bool,
    /// Whether the database may plan freely. Otherwise it plans each statement once, through an
    /// index, so that a call costs the same however large its table has grown since.
    pub scans: bool,
}

impl Limits {
    /// For a service, whose calls are short and go through an index, and whose writer has a thread.
    pub const SERVICE: Self = Self {
        connections: 8,
        call: Duration::from_secs(5),
        lock_wait: Duration::from_secs(4),
        idle_in_transaction: Duration::from_secs(2),
        sqlite_page_bytes: 4096,
        sqlite_cache_bytes: 2 << 20,
        sqlite_in_place: true,
        sqlite_background_checkpoints: false,
        create: true,
        scans: false,
    };

    /// For a job that works through whole tables and may take `call` over one step.
    pub const fn job(call: Duration) -> Self {
        Self {
            connections: 1,
            call,
            idle_in_transaction: call,
            sqlite_in_place: false,
            scans: true,
            ..Self::SERVICE
        }
    }
}

/// A bounded set of connections, opened on demand.
///
/// Only a connection whose work ended cleanly is kept. One whose work failed, timed out or was
/// dropped is closed, which ends its transaction, and saves sqlx's pool's two pings a call.
pub struct Database {
    address: Address,
    limits: Limits,
    schema: Option<&'static Schema>,
    migrated: AtomicBool,
    slots: Semaphore,
    idle: Mutex<Vec<Connection>>,
}

impl Database {
    /// A database that is used as it is found. Nothing connects until the first call.
    pub fn new(address: Address, limits: Limits) -> Self {
        let (slots, idle) = (Semaphore::new(limits.connections), Mutex::default());
        Self { address, limits, schema: None, migrated: AtomicBool::new(false), slots, idle }
    }

    /// Has the first call that reaches the database bring it up to `schema`.
    #[must_use]
    pub fn with_schema(self, schema: &'static Schema) -> Self {
        Self { schema: Some(schema), ..self }
    }

    /// Connects and migrates now, and tells whether it could. A database that is merely away is
    /// no reason not to start.
    pub async fn start(&self) -> Result<bool, Error> {
        match self.run(async |_| Ok(())).await {
            Err(error) if error.is_transient() => {
                log::warn!("starting without {}: {error}", self.address);
                Ok(false)
            }
            outcome => outcome.map(|()| true),
        }
    }

    /// Which kind of database this is.
    pub fn dialect(&self) -> Dialect {
        self.address.dialect()
    }

    /// Whether the database answers.
    pub async fn ping(&self) -> Result<(), Error> {
        self.run(async |connection| connection.execute("SELECT 1", &[]).await).await
    }

    /// Call this last. It empties SQLite's log into the main file, so that the file alone is whole.
    pub async fn finish(&self) {
        // SQLite does not wait for a checkpoint that is under way, and reports it only in a row.
        let checkpoint = async |db: &mut Connection| {
            let is_busy = |row: &Row<'_>| row.get::<i64>(0);
            while db.fetch("PRAGMA wal_checkpoint(TRUNCATE)", &[], is_busy).await? != [0] {
                time::sleep(Duration::from_millis(20)).await;
            }
            Ok(())
        };
        if self.dialect() == Dialect::Sqlite
            && let Err(error) = self.run(checkpoint).await
        {
            log::warn!("{} still needs its -wal file: {error}", self.address);
        }
    }

    /// Lends `work` a connection, within the time limit.
    ///
    /// `work` must be safe to repeat: if a kept connection turns out to be dead, as after the
    /// server restarts, it runs once more on a new one.
    pub async fn run<T>(
        &self,
        work: impl AsyncFn(&mut Connection) -> Result<T, Error>,
    ) -> Result<T, Error> {
        if let Some(schema) = self.schema.filter(|_| !self.migrated.load(Ordering::Acquire)) {
            Box::pin(self.migrate(schema)).await?;
        }
        let attempt = async {
            let _slot = self.slots.acquire().await;
            let kept = self.idle.lock().pop();
            if let Some(connection) = kept {
                match self.lend(connection, &work).await {
                    Err(Error::Disconnected(_)) => {}
                    outcome => return outcome,
                }
            }
            // Boxed, so that the rare path does not size every caller's future.
            Box::pin(async { self.lend(self.connect(&self.limits).await?, &work).await }).await
        };
        self.in_time(attempt).await
    }

    async fn in_time<T>(&self, call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let limit = self.limits.call;
        time::timeout(limit, call).await.unwrap_or(Err(Error::TimedOut(limit)))
    }

    async fn migrate(&self, schema: &Schema) -> Result<(), Error> {
        let limits = Limits {
            lock_wait: MIGRATION_LIMIT,
            sqlite_page_bytes: self.limits.sqlite_page_bytes,
            sqlite_cache_bytes: 32 << 20,
            create: self.limits.create,
            ..Limits::job(MIGRATION_LIMIT)
        };
        let (_slot, mut connection, found) = self
            .in_time(async {
                let slot = self.slots.acquire().await;
                let mut connection = self.connect(&limits).await?;
                let found = schema.version(&mut connection).await?;
                Ok((slot, connection, found))
            })
            .await?;
        let (name, version) = (schema.name, schema.migrations.len());
        if found < version {
            let failed = |cause| Error::Migration { name, version, cause: Box::new(cause) };
            schema.migrate(&mut connection).await.map_err(failed)?;
        }
        self.migrated.store(true, Ordering::Release);
        Ok(())
    }

    async fn lend<T>(
        &self,
        mut connection: Connection,
        work: &impl AsyncFn(&mut Connection) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let outcome = work(&mut connection).await;
        let clean = match &outcome {
            Ok(_) => true,
            Err(Error::Refused(_)) => connection.script("ROLLBACK").await.is_ok(),
            Err(_) => false,
        };
        if clean {
            self.idle.lock().push(connection);
        }
        outcome
    }

    async fn connect(&self, limits: &Limits) -> Result<Connection, Error> {
        let mut opened = Connection::open(&self.address, limits).await;
        // SQLite does not wait for its lock while another process turns a new file to WAL.
        for _ in 0..10 {
            if !matches!(opened, Err(Error::Unavailable(_))) {
                break;
            }
            time::sleep(Duration::from_millis(20)).await;
            opened = Connection::open(&self.address, limits).await;
        }
        let mut connection = opened?;
        connection.run_in_place(limits.sqlite_in_place);
        Ok(connection)
    }
}
