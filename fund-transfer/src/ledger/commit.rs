//! One batch, one durable commit.
//!
//! The plain way is to lock, read, settle, write and commit. A writer that has had the ledger to
//! itself for a while knows what it would read, so it settles from memory and sends only the
//! write. The database refuses that write if the guess was wrong, and the plain way takes over.

use foldhash::{HashMap, HashSet};
use money::Money;
use sql::{Connection, Database, Error};

use super::{
    posting::Posting,
    rules::{Books, Settlement, Verdict, settle},
    statements::{Head, Statements},
};

/// Batches in a row that must have been predictable before one is guessed.
const STREAK_TO_GUESS: u32 = 8;
const MOST_REMEMBERED: usize = 100_000;

/// The ledger as this writer's last commit left it.
#[derive(Default)]
struct Memory {
    head: Head,
    balances: HashMap<String, Money>,
    streak: u32,
}

pub(super) struct Committer {
    database: Database,
    statements: Statements,
    memory: Memory,
}

fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

impl Committer {
    pub(super) fn new(database: Database) -> Self {
        Self {
            statements: Statements::new(database.dialect()),
            database,
            memory: Memory::default(),
        }
    }

    /// Returns only after a durable commit. Safe to repeat, since a stored id is replayed.
    pub(super) async fn commit(&mut self, batch: &[Posting]) -> Result<Vec<Verdict>, Error> {
        // After a failure nothing is known, so only a success puts this back.
        let mut memory = std::mem::take(&mut self.memory);
        let accounts: HashSet<_> = batch.iter().flat_map(Posting::customers).collect();
        let accounts: Vec<_> = accounts.into_iter().collect();
        if let Some(guess) = memory.guess(batch, &accounts) {
            let write = async |db: &mut Connection| {
                self.statements.write(db, &guess, memory.head, true).await
            };
            match self.database.run(write).await {
                Ok(head) => return Ok(self.remember(memory, head, guess)),
                Err(Error::Refused(_)) => memory = Memory::default(),
                Err(error) => return Err(error),
            }
        }
        let plainly = self.database.run(async |db| self.commit_plainly(db, batch, &accounts).await);
        let Plain { before, after, read, settlement } = plainly.await?;
        if before != memory.head || settlement.new_records.len() < batch.len() {
            memory = Memory::default();
        }
        memory.balances.extend(read);
        Ok(self.remember(memory, after, settlement))
    }

    async fn commit_plainly(
        &self,
        connection: &mut Connection,
        batch: &[Posting],
        accounts: &[&str],
    ) -> Result<Plain, Error> {
        let ids: Vec<_> = batch.iter().map(|posting| &*posting.instruction.id).collect();
        let before = Statements::lock(connection).await?;
        let records = self.statements.records(connection, &ids).await?;
        let read = self.statements.balances(connection, accounts).await?;
        let settlement = settle(batch, Books { records, balances: read.clone() }, now());
        let after = self.statements.write(connection, &settlement, before, false).await?;
        connection.commit().await?;
        Ok(Plain { before, after, read, settlement })
    }

    fn remember(&mut self, mut memory: Memory, head: Head, settlement: Settlement) -> Vec<Verdict> {
        memory.balances.extend(settlement.new_balances);
        if memory.balances.len() <= MOST_REMEMBERED {
            self.memory = Memory { head, streak: memory.streak.saturating_add(1), ..memory };
        }
        settlement.verdicts
    }
}

/// What a plain commit found and did.
struct Plain {
    before: Head,
    after: Head,
    read: HashMap<String, Money>,
    settlement: Settlement,
}

impl Memory {
    /// The settlement that holds if nobody else has written and every id is new.
    fn guess(&self, batch: &[Posting], accounts: &[&str]) -> Option<Settlement> {
        if self.streak < STREAK_TO_GUESS {
            return None;
        }
        let known = |account: &&str| Some(((*account).to_owned(), *self.balances.get(*account)?));
        let balances = accounts.iter().map(known).collect::<Option<_>>()?;
        let settlement = settle(batch, Books { records: Vec::new(), balances }, now());
        // The database can only check the ids that are written.
        (settlement.new_records.len() == batch.len()).then_some(settlement)
    }
}
