//! One group of jobs, one durable commit.
//!
//! The plain way is to lock, read, settle, write and commit. A writer that has had the ledger to
//! itself for a while knows what it would read, so it settles from memory and sends only the
//! write. The database refuses that write if the guess was wrong, and the plain way takes over.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use sql::{Argument, Connection, Database, Error};

use super::{
    tables::{self, BALANCE, HEAD, POSTING},
    writes::Writes,
};
use crate::ledger::{
    model::{Balance, Head, Job, Name, Outcome, Posting, Stored, Terms, accounts_of},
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

/// What a plain commit found and did.
struct Plain {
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
        let accounts = accounts_named(jobs);
        if let Some((outcomes, changes)) = memory.guess(jobs, &accounts) {
            let write =
                async |db: &mut Connection| self.writes.commit(db, memory.head, &changes).await;
            match self.database.run(write).await {
                Ok(()) => {
                    self.memory = memory.after(changes);
                    return Ok(outcomes);
                }
                Err(Error::Refused(_)) => memory.streak = 0,
                Err(error) => return Err(error),
            }
        }
        loop {
            let plainly =
                async |db: &mut Connection| self.plainly(db, jobs, &accounts, &memory).await;
            let Plain { before, read, changes, outcomes } = self.database.run(plainly).await?;
            if before != memory.head {
                memory = Memory::default();
            }
            memory.remember(read);
            memory = memory.after(changes);
            if let Some(outcomes) = outcomes {
                memory.streak *= u32::from(are_all_new(&outcomes));
                self.memory = memory;
                return Ok(outcomes);
            }
        }
    }

    async fn plainly(
        &self,
        db: &mut Connection,
        jobs: &[Job],
        accounts: &HashSet<Name>,
        memory: &Memory,
    ) -> Result<Plain, Error> {
        let before = lock(db).await?;
        let (mut head, now) = (before, now().max(before.last_time));
        let mut due = Vec::new();
        if head.next_expiry <= now {
            (due, head.next_expiry) = holds_due(db, now).await?;
        }
        // Nothing is decided while a hold that has expired still reserves money.
        let jobs = Some(jobs).filter(|_| head.next_expiry > now);
        let stored = self.stored(db, head, jobs.unwrap_or_default()).await?;

        let earlier = stored.iter().map(|it| &it.posting).chain(&due);
        let mut wanted: HashSet<Name> = earlier.flat_map(|it| it.accounts()).collect();
        wanted.extend(accounts.iter().cloned());
        let (mut balances, mut unknown) = (HashMap::default(), Vec::new());
        for account in wanted {
            match memory.balances.get(&account).filter(|_| before == memory.head) {
                Some(known) => drop(balances.insert(account, known.clone())),
                None => unknown.push(account),
            }
        }
        let read = self.balances(db, &unknown).await?;
        balances.extend(read.iter().map(|it| (it.account.number.clone(), it.clone())));

        let books = Books::new(head, stored, balances);
        let (outcomes, mut changes) = settle(jobs.unwrap_or_default(), &due, books, now);
        let ticks = jobs.into_iter().flatten().any(|job| matches!(job, Job::Tick));
        // A replay stores nothing, so it is served even when the disk is full.
        if changes.postings.is_empty() && changes.balances.is_empty() && !ticks {
            changes.head = before;
        } else {
            changes.head.version = fastrand::i64(..);
            self.writes.store(db, before, &changes).await?;
        }
        db.commit().await?;
        Ok(Plain { before, read, changes, outcomes: jobs.map(|_| outcomes) })
    }

    /// The postings under the jobs' ids, and the parents that they name.
    async fn stored(
        &self,
        db: &mut Connection,
        head: Head,
        jobs: &[Job],
    ) -> Result<Vec<Stored>, Error> {
        let (operator, mut keys) = (Name::default(), Vec::new());
        for job in jobs {
            let Job::Post { client, orders, .. } = job else { continue };
            for order in orders {
                let instruction = &order.instruction;
                keys.push((&instruction.id, &client.name));
                keys.extend(head.shares_legacy_ids(client).then_some((&instruction.id, &operator)));
                if let (Some(parent), Terms::Inherited { parent_client }) =
                    (&instruction.parent, &order.terms)
                {
                    keys.push((&parent.id, parent_client));
                }
            }
        }
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        db.fetch(&self.read_stored, &tables::key_columns(&keys), tables::read_stored).await
    }

    async fn balances(
        &self,
        db: &mut Connection,
        accounts: &[Name],
    ) -> Result<Vec<Balance>, Error> {
        if accounts.is_empty() {
            return Ok(Vec::new());
        }
        let accounts = [Argument::texts(accounts, |account| Some(&**account))];
        db.fetch(&self.read_balances, &accounts, tables::read_balance).await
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

fn accounts_named(jobs: &[Job]) -> HashSet<Name> {
    let mut accounts = HashSet::default();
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
    /// The settlement that holds if nobody else has written and every id is new.
    fn guess(&self, jobs: &[Job], accounts: &HashSet<Name>) -> Option<(Vec<Outcome>, Changes)> {
        let now = now().max(self.head.last_time);
        let needs_a_read = |job: &Job| {
            matches!(job, Job::Post { client, .. } if self.head.shares_legacy_ids(client))
                || job.orders().iter().any(|order| matches!(order.terms, Terms::Inherited { .. }))
        };
        if self.streak < STREAK_TO_GUESS
            || self.head.next_expiry <= now
            || jobs.iter().any(needs_a_read)
        {
            return None;
        }
        let known = |account: &Name| Some((account.clone(), self.balances.get(account)?.clone()));
        let books =
            Books::new(self.head, Vec::new(), accounts.iter().map(known).collect::<Option<_>>()?);
        let (outcomes, mut changes) = settle(jobs, &[], books, now);
        changes.head.version = fastrand::i64(..);
        are_all_new(&outcomes).then_some((outcomes, changes))
    }

    fn remember(&mut self, balances: Vec<Balance>) {
        if self.balances.len() > MOST_REMEMBERED {
            self.balances.clear();
        }
        self.balances.extend(balances.into_iter().map(|it| (it.account.number.clone(), it)));
    }

    fn after(mut self, changes: Changes) -> Self {
        self.remember(changes.balances);
        Self { head: changes.head, streak: self.streak.saturating_add(1), ..self }
    }
}
