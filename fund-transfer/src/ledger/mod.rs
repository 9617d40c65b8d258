//! The double-entry ledger: pure rules, one writer, and reads that never wait for it.

pub(crate) mod audit;
pub(crate) mod model;
mod rules;
pub(crate) mod store;

use std::{
    num::NonZeroU16,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use banking::{GroupCommit, WriteError, database_down};
use chassis::StartError;
use model::{Job, Outcome};
use parking_lot::Mutex;
use sql::{Address, Database, Error, Limits};
use store::{Reads, SCHEMA, Writer};
use tokio::sync::watch;

/// A commit changes a few bytes in each of many pages, so small pages write less.
pub(crate) const LIMITS: Limits = Limits { sqlite_page_bytes: 2048, ..Limits::SERVICE };
const WRITER_LIMITS: Limits = Limits {
    connections: 1,
    sqlite_cache_bytes: 16 << 20,
    sqlite_background_checkpoints: true,
    ..LIMITS
};
/// How often the head is read while a client waits for another replica's postings.
const WATCH_INTERVAL: Duration = Duration::from_millis(100);
/// How often it is read otherwise, to learn whether a hold has expired.
const IDLE_INTERVAL: Duration = Duration::from_secs(1);
/// A nearly full disk can take an empty commit and refuse a real one, so a failure is remembered.
const FAILURE_REMEMBERED: Duration = Duration::from_secs(10);

pub(crate) struct Ledger {
    pub reads: Reads,
    writer: GroupCommit<Job, Outcome>,
    /// The `seq` of the latest posting that this replica knows of.
    latest: watch::Sender<i64>,
    /// When the database last had no room or no right to store postings, unless it has since.
    unwritable: Arc<Mutex<Option<Instant>>>,
}

/// Unix milliseconds.
pub(crate) fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

impl Ledger {
    /// Starts the writer, with room for `queue` waiting jobs. `on_commit` is told how many orders
    /// each commit has decided.
    pub(crate) fn start(
        address: Address,
        reads: Arc<Database>,
        queue: NonZeroU16,
        on_commit: impl Fn(usize) + Send + 'static,
    ) -> Result<Arc<Self>, StartError> {
        let mut writer = Writer::new(Database::new(address, WRITER_LIMITS).with_schema(&SCHEMA));
        let (latest, unwritable) = (watch::Sender::new(0), Arc::new(Mutex::new(None::<Instant>)));
        let (announce, failure) = (latest.clone(), unwritable.clone());
        let commit = async move |jobs: &[Job]| {
            let outcomes = writer.commit(jobs).await;
            let orders = jobs.iter().map(|job| job.orders().len()).sum();
            match &outcomes {
                Ok(_) => {
                    let posted = advance(&announce, writer.head().posted);
                    failure.lock().take_if(|_| posted);
                    if orders > 0 {
                        on_commit(orders);
                    }
                }
                Err(Error::Unavailable(_)) if orders > 0 => *failure.lock() = Some(Instant::now()),
                Err(_) => {}
            }
            outcomes
        };
        let writer = GroupCommit::start(queue.get().into(), commit)?;
        let ledger = Arc::new(Self { reads: Reads(reads), writer, latest, unwritable });
        actix_web::rt::spawn(follow_the_head(Arc::downgrade(&ledger)));
        Ok(ledger)
    }

    /// Decides a job and stores the decision. If this future is dropped, the job is wholly applied
    /// or not at all.
    pub(crate) async fn write(&self, job: Job) -> Result<Outcome, WriteError> {
        self.writer.write(job).await
    }

    /// Changes soon after any replica has posted something.
    pub(crate) fn watch(&self) -> watch::Receiver<i64> {
        self.latest.subscribe()
    }

    /// Tries a read and a durable write, and says which does not work.
    pub(crate) async fn check(&self) -> Result<(), &'static str> {
        self.reads.0.ping().await.map_err(database_down).map_err(|_| "it does not answer")?;
        let tick = self.write(Job::Tick).await;
        let failed_lately =
            self.unwritable.lock().is_some_and(|at| at.elapsed() < FAILURE_REMEMBERED);
        match tick {
            Ok(_) | Err(WriteError::QueueFull) if !failed_lately => Ok(()),
            _ => Err("it does not accept writes"),
        }
    }
}

/// Whether `posted` is news.
fn advance(latest: &watch::Sender<i64>, posted: i64) -> bool {
    latest.send_if_modified(|known| std::mem::replace(known, posted) != posted)
}

/// Wakes the readers of the feed, and puts expiries into it on a quiet ledger. No balance and no
/// verdict depends on this task.
async fn follow_the_head(ledger: Weak<Ledger>) {
    let mut last_read = Instant::now();
    loop {
        tokio::time::sleep(WATCH_INTERVAL).await;
        let Some(ledger) = ledger.upgrade() else { return };
        if ledger.latest.is_closed() && last_read.elapsed() < IDLE_INTERVAL {
            continue;
        }
        last_read = Instant::now();
        let Ok(head) = ledger.reads.head().await.map_err(database_down) else { continue };
        advance(&ledger.latest, head.posted);
        if head.next_expiry <= now() {
            // The writer logs a failure, and the next turn tries again.
            _ = ledger.write(Job::Tick).await;
        }
    }
}
