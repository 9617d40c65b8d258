//! One batch, one transaction: lock, read, settle, write, commit.

use foldhash::HashSet;
use sql::{Argument, Connection, Dialect, Error};

use super::{
    posting::Posting,
    rules::{Books, Settlement, Verdict, settle},
    tables::{self, RECORD, RECORD_TYPES},
};

/// Replicas take turns on one lock. So there is no lock order to get wrong, an account needs no
/// row to be locked, and `seq` is the order of commits, which keeps paging exact.
const LEDGER_LOCK: i64 = 0x6277_5f6c_6564_6772;

pub(super) struct Statements {
    read_records: String,
    read_balances: String,
    write_postings: String,
    write_refusals: String,
    write_entries: String,
    write_balances: String,
}

impl Statements {
    pub(super) fn new(dialect: Dialect) -> Self {
        let listed = dialect.is_one_of("$1");
        let insert = |into: &str, types: &[&str]| {
            format!("INSERT INTO {into} {}", dialect.select_rows("$1", types))
        };
        Self {
            read_records: tables::select_records(&listed),
            // The row with no account carries the last sequence number, to save a round trip.
            read_balances: format!(
                "SELECT account, balance, currency FROM balances WHERE account {listed} \
                 UNION ALL SELECT NULL, coalesce(max(seq), 0), NULL FROM postings"
            ),
            write_postings: insert(&format!("postings ({RECORD}, seq)"), &RECORD_TYPES),
            write_refusals: insert(&format!("refusals ({RECORD})"), &RECORD_TYPES[..11]),
            write_entries: insert("entries", &["TEXT", "BIGINT", "BIGINT", "TEXT"]),
            write_balances: insert("balances", &["TEXT", "BIGINT", "TEXT"])
                + " ON CONFLICT (account) DO UPDATE SET balance = excluded.balance",
        }
    }

    /// Returns only after a durable commit. Safe to repeat, since a stored id is replayed.
    pub(super) async fn commit(
        &self,
        connection: &mut Connection,
        batch: &[Posting],
    ) -> Result<Vec<Verdict>, Error> {
        connection.begin_exclusive(LEDGER_LOCK).await?;
        let (books, last_seq) = self.read(connection, batch).await?;
        let settlement = settle(batch, books, jiff::Timestamp::now().as_millisecond());
        self.write(connection, &settlement, last_seq).await?;
        connection.commit().await?;
        Ok(settlement.verdicts)
    }

    async fn read(
        &self,
        connection: &mut Connection,
        batch: &[Posting],
    ) -> Result<(Books, i64), Error> {
        let ids: Vec<_> = batch.iter().map(|posting| &posting.instruction.id).collect();
        let ids = [Argument::json(&ids)?];
        let records = connection.fetch(&self.read_records, &ids, tables::read_record).await?;
        let (mut books, mut last_seq) = (Books { records, ..Books::default() }, 0);
        let accounts: HashSet<_> = batch.iter().flat_map(Posting::customers).collect();
        connection
            .for_each(&self.read_balances, &[Argument::json(&accounts)?], |row| {
                match row.get(0)? {
                    Some(account) => {
                        _ = books.balances.insert(account, tables::read_money(&row, 1)?)
                    }
                    None => last_seq = row.get(1)?,
                }
                Ok(())
            })
            .await?;
        Ok((books, last_seq))
    }

    async fn write(
        &self,
        connection: &mut Connection,
        settlement: &Settlement,
        last_seq: i64,
    ) -> Result<(), Error> {
        let (refused, posted): (Vec<_>, Vec<_>) =
            settlement.new_records.iter().partition(|record| record.refused);
        let numbered = || posted.iter().zip(last_seq + 1..);
        let postings = numbered().map(|(record, seq)| tables::record_row(record, seq));
        let refusals = refused.iter().map(|record| tables::record_row(record, 0));
        let entries = numbered().flat_map(|(record, seq)| {
            let entries = record.posting.entries();
            entries.map(move |entry| (entry.account, seq, entry.money.minor, entry.money.currency))
        });
        let balances = settlement.new_balances.iter();
        let balances = balances.map(|(account, money)| (account, money.minor, money.currency));
        write_rows(connection, &self.write_postings, postings).await?;
        write_rows(connection, &self.write_refusals, refusals).await?;
        write_rows(connection, &self.write_entries, entries).await?;
        write_rows(connection, &self.write_balances, balances).await
    }
}

async fn write_rows(
    connection: &mut Connection,
    statement: &str,
    rows: impl Iterator<Item: serde::Serialize>,
) -> Result<(), Error> {
    let rows: Vec<_> = rows.collect();
    if rows.is_empty() {
        return Ok(());
    }
    connection.execute(statement, &[Argument::json(&rows)?]).await
}
