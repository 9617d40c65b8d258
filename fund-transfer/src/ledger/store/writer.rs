//! One group of jobs, one durable commit.
//!
//! The plain way is to lock, read, settle, write and commit. A writer that has had the ledger to
//! itself for a while guesses that it still has, and that every id is new. It takes no lock, reads
//! only what it does not remember, and sends one write. The database refuses that write if the
//! guess was wrong, and the plain way takes over.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use sql::{Argument, Connection, Database, Error};

use super::{
    tables::{self, BALANCE, HEAD, POSTING},
    writes::Writes,
};
use crate::ledger::{
    model::{Balance, Head, Job, Name, Order, Outcome, Posting, Stored, Terms, accounts_of},
    now,
    rules::{Books, Changes, settle},
};

/// Groups in a row that must have been predictable before one is guessed.
const STREAK_TO_GUESS: u32 = 8;
const MOST_REMEMBERED: usize = 50_000;
/// The most holds that expire in one commit.
const MOST_EXPIRING: usize = 2000;

/// The ledger as this writer's last commit left it.
#[derive(Default)]
struct Memory {
    head: Head,
    balances: HashMap<Name, Balance>,
    streak: u32,
}

pub(in crate::ledger) struct Writer {
    database: Database,
    writes: Writes,
    read_stored: String,
    read_balances: String,
    memory: Memory,
}

/// What one commit found and did.
struct Commit {
    before: Head,
    read: Vec<Balance>,
    changes: Changes,
    /// None if so many holds were due that the jobs must wait for a further commit.
    outcomes: Option<Vec<Outcome>>,
}

impl Writer {
    pub(in crate::ledger) fn new(database: Database) -> Self {
        let dialect = database.dialect();
        let balance = format!("SELECT {BALANCE} FROM balances WHERE account = $1");
        Self {
            writes: Writes::new(dialect),
            read_stored: dialect.for_each_row(2, &tables::select_stored("id = $1 AND client = $2")),
            read_balances: dialect.for_each_row(1, &balance),
            database,
            memory: Memory::default(),
        }
    }

    /// The head after the last commit.
    pub(in crate::ledger) fn head(&self) -> Head {
        self.memory.head
    }

    /// Returns only after a durable commit. Safe to repeat, since a stored id is replayed.
    pub(in crate::ledger) async fn commit(&mut self, jobs: &[Job]) -> Result<Vec<Outcome>, Error> {
        // After a failure nothing is known, so only a success puts this back.
        let mut memory = std::mem::take(&mut self.memory);
        loop {
            let Commit { before, read, changes, outcomes } = match self.guess(jobs, &memory).await?
            {
                Some(commit) => commit,
                None => self.database.run(async |db| self.plainly(db, jobs, &memory).await).await?,
            };
            if before != memory.head {
                memory = Memory::default();
            }
            memory.remember(read);
            memory.remember(changes.balances);
            memory.head = changes.head;
            let was_predictable = outcomes.as_deref().is_some_and(are_all_new);
            memory.streak = if was_predictable { memory.streak.saturating_add(1) } else { 0 };
            if let Some(outcomes) = outcomes {
                self.memory = memory;
                return Ok(outcomes);
            }
        }
    }

    /// None if there is no ground for a guess, or if it was wrong.
    async fn guess(&self, jobs: &[Job], memory: &Memory) -> Result<Option<Commit>, Error> {
        let (before, now) = (memory.head, now().max(memory.head.last_time));
        if memory.streak < STREAK_TO_GUESS || before.next_expiry <= now {
            return Ok(None);
        }
        let attempt = async |db: &mut Connection| {
            let stored = self.stored(db, &keys_to_read(before, jobs, false)).await?;
            let (balances, read) =
                self.balances(db, accounts_named(jobs, &stored, &[]), Some(memory)).await?;
            let (outcomes, mut changes) =
                settle(jobs, &[], Books::new(before, stored, balances), now);
            if !are_all_new(&outcomes) {
                return Ok(None);
            }
            changes.head.version = fastrand::i64(..);
            self.writes.commit(db, before, &changes).await?;
            Ok(Some(Commit { before, read, changes, outcomes: Some(outcomes) }))
        };
        match self.database.run(attempt).await {
            Err(Error::Refused(_)) => Ok(None),
            outcome => outcome,
        }
    }

    async fn plainly(
        &self,
        db: &mut Connection,
        jobs: &[Job],
        memory: &Memory,
    ) -> Result<Commit, Error> {
        let before = lock(db).await?;
        let (mut head, now) = (before, now().max(before.last_time));
        let mut due = Vec::new();
        if head.next_expiry <= now {
            (due, head.next_expiry) = holds_due(db, now).await?;
        }
        // Nothing is decided while a hold that has expired still reserves money.
        let decides = head.next_expiry > now;
        let jobs = if decides { jobs } else { &[] };
        let stored = self.stored(db, &keys_to_read(head, jobs, true)).await?;
        let memory = Some(memory).filter(|memory| memory.head == before);
        let (balances, read) =
            self.balances(db, accounts_named(jobs, &stored, &due), memory).await?;

        let (outcomes, mut changes) = settle(jobs, &due, Books::new(head, stored, balances), now);
        let ticks = jobs.iter().any(|job| matches!(job, Job::Tick));
        // A replay stores nothing, so it is served even when the disk is full.
        if changes.postings.is_empty() && changes.balances.is_empty() && !ticks {
            changes.head = before;
        } else {
            changes.head.version = fastrand::i64(..);
            self.writes.store(db, before, &changes).await?;
        }
        db.commit().await?;
        Ok(Commit { before, read, changes, outcomes: decides.then_some(outcomes) })
    }

    async fn stored(
        &self,
        db: &mut Connection,
        keys: &[(&str, &str)],
    ) -> Result<Vec<Stored>, Error> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        db.fetch(&self.read_stored, &tables::key_columns(keys), tables::read_stored).await
    }

    /// The balances that exist for `accounts`, and those of them that `memory` did not have.
    async fn balances(
        &self,
        db: &mut Connection,
        accounts: HashSet<Name>,
        memory: Option<&Memory>,
    ) -> Result<(HashMap<Name, Balance>, Vec<Balance>), Error> {
        let (mut balances, mut unknown, mut read) = (HashMap::default(), Vec::new(), Vec::new());
        for account in accounts {
            match memory.and_then(|memory| memory.balances.get(&account)) {
                Some(known) => drop(balances.insert(account, known.clone())),
                None => unknown.push(account),
            }
        }
        if !unknown.is_empty() {
            let unknown = [Argument::texts(&unknown, |account| Some(&**account))];
            read = db.fetch(&self.read_balances, &unknown, tables::read_balance).await?;
        }
        balances.extend(read.iter().map(|it| (it.account.number.clone(), it.clone())));
        Ok((balances, read))
    }
}

/// Begins a transaction that holds the ledger's one lock. With one lock there is no order to get
/// wrong, and `seq` is commit order.
async fn lock(db: &mut Connection) -> Result<Head, Error> {
    db.execute("BEGIN", &[]).await?;
    let lock = format!("UPDATE ledger_head SET posted = posted RETURNING {HEAD}");
    tables::only_head(db.fetch(&lock, &[], tables::read_head).await?)
}

/// The first holds that have expired by `now`, and the time at which the next one expires.
async fn holds_due(db: &mut Connection, now: i64) -> Result<(Vec<Arc<Posting>>, i64), Error> {
    let first = db.dialect().is_in(&format!(
        "SELECT seq FROM holds WHERE expires_at <= $1 ORDER BY expires_at, seq LIMIT {MOST_EXPIRING}"
    ));
    let sql = format!("SELECT {POSTING} FROM postings WHERE seq {first} ORDER BY expires_at, seq");
    let due = db.fetch(&sql, &[now.into()], |row| tables::read_posting(row).map(Arc::new)).await?;
    if let Some(last) = due.get(MOST_EXPIRING - 1) {
        let next = last.expires_at.unwrap_or(now);
        return Ok((due, next));
    }
    let sql = "SELECT expires_at FROM holds WHERE expires_at > $1 ORDER BY expires_at LIMIT 1";
    let next = db.fetch(sql, &[now.into()], |row| row.get(0)).await?.pop();
    Ok((due, next.unwrap_or(i64::MAX)))
}

/// The id and the client of each posting that the jobs can depend on. A guess leaves out their
/// `own_ids`, which the database checks as they are written.
fn keys_to_read(head: Head, jobs: &[Job], own_ids: bool) -> Vec<(&str, &str)> {
    let mut keys = Vec::new();
    for job in jobs {
        let Job::Post { client, orders, .. } = job else { continue };
        for Order { instruction, terms } in orders {
            keys.extend(own_ids.then_some((&*instruction.id, &*client.name)));
            keys.extend(head.shares_legacy_ids(client).then_some((&*instruction.id, "")));
            if let (Some(parent), Terms::Inherited { parent_client }) = (&instruction.parent, terms)
            {
                keys.push((&parent.id, parent_client));
            }
        }
    }
    keys
}

/// The accounts that the jobs can change, by themselves or through a parent or an expiry.
fn accounts_named(jobs: &[Job], stored: &[Stored], due: &[Arc<Posting>]) -> HashSet<Name> {
    let earlier = stored.iter().map(|it| &it.posting).chain(due);
    let mut accounts: HashSet<Name> = earlier.flat_map(|posting| posting.accounts()).collect();
    for job in jobs {
        if let Job::Register(account) = job {
            accounts.insert(account.number.clone());
        }
        for order in job.orders() {
            if let Terms::Priced { price, .. } = order.terms {
                let instruction = &order.instruction;
                let (payer, payee) = (instruction.payer.as_ref(), instruction.payee.as_ref());
                accounts.extend(accounts_of(payer, payee, price));
            }
        }
    }
    accounts
}

/// Whether every order made a posting. The database can only check the ids that are written.
fn are_all_new(outcomes: &[Outcome]) -> bool {
    outcomes.iter().all(|outcome| match outcome {
        Outcome::Decided(verdicts) => {
            verdicts.iter().all(|verdict| verdict.as_ref().is_ok_and(|receipt| !receipt.replayed))
        }
        Outcome::Aborted(..) => false,
    })
}

impl Memory {
    fn remember(&mut self, balances: Vec<Balance>) {
        if self.balances.len() > MOST_REMEMBERED {
            self.balances.clear();
        }
        self.balances.extend(balances.into_iter().map(|it| (it.account.number.clone(), it)));
    }
}
