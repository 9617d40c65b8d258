//! The double-entry ledger: pure rules, one writer, and reads that never wait for it.

mod audit;
mod commit;
mod posting;
mod rules;
mod statements;
mod tables;

use std::num::NonZeroU16;

pub use audit::Audit;
use banking::{GroupCommit, WriteError};
use chassis::StartError;
use commit::Committer;
use money::Money;
pub use posting::{Instruction, Posting, Price, Record};
pub use rules::{Receipt, Refusal, Verdict};
use sql::{Address, Database, Error, Limits};
use tables::{RECORD, SCHEMA};

pub struct Ledger {
    reads: Database,
    writer: GroupCommit<Posting, Verdict>,
}

impl Ledger {
    /// Migrates the database and starts the writer, with room for `queue` waiting postings.
    /// `on_commit` is told the size of each batch.
    pub async fn open(
        address: Address,
        queue: NonZeroU16,
        on_commit: impl Fn(usize) + Send + 'static,
    ) -> Result<Self, StartError> {
        // A batch changes a few bytes in each of many pages, so small pages write less.
        let limits = Limits { sqlite_page_bytes: 1024, ..Limits::SERVICE };
        let (reads, writes) = banking::open_database(address, limits, &SCHEMA).await?;
        let mut committer = Committer::new(writes);
        let commit = async move |batch: &[Posting]| {
            committer.commit(batch).await.inspect(|verdicts| on_commit(verdicts.len()))
        };
        Ok(Self {
            reads,
            writer: GroupCommit::start(
                queue.get().into(),
                |posting| &posting.instruction.id,
                commit,
            )?,
        })
    }

    pub fn database(&self) -> &Database {
        &self.reads
    }

    /// Decides a posting and stores the decision. If this future is dropped, the posting is
    /// wholly applied or not at all.
    pub async fn post(&self, posting: Posting) -> Result<Verdict, WriteError> {
        self.writer.write(posting).await
    }

    pub async fn record(&self, id: &str) -> Result<Option<Record>, Error> {
        let sql = format!("SELECT {RECORD} FROM postings WHERE id = $1");
        let read =
            self.reads.run(async |db| db.fetch(&sql, &[id.into()], tables::read_record).await);
        Ok(read.await?.pop())
    }

    /// None until the account's first posting.
    pub async fn balance(&self, account: &str) -> Result<Option<Money>, Error> {
        let sql = "SELECT balance, currency FROM balances WHERE account = $1";
        let money = |row: &sql::Row| tables::read_money(row, 0);
        Ok(self.reads.run(async |db| db.fetch(sql, &[account.into()], money).await).await?.pop())
    }

    /// Up to `limit` postings numbered below `before`, newest first, each with its number.
    pub async fn history(
        &self,
        account: Option<&str>,
        before: i64,
        limit: i64,
    ) -> Result<Vec<(i64, Record)>, Error> {
        let mut arguments = vec![before.into(), limit.into()];
        arguments.extend(account.map(sql::Argument::from));
        let newest = "seq < $1 ORDER BY seq DESC LIMIT $2";
        let filter = match account {
            None => format!("seq > 0 AND {newest}"),
            Some(_) => {
                let own = format!("SELECT seq FROM entries WHERE account = $3 AND {newest}");
                format!("seq {} ORDER BY seq DESC", self.reads.dialect().is_in(&own))
            }
        };
        let sql = format!("SELECT {RECORD} FROM postings WHERE {filter}");
        let read = |row: &sql::Row| Ok((tables::read_seq(row)?, tables::read_record(row)?));
        self.reads.run(async |db| db.fetch(&sql, &arguments, read).await).await
    }
}
