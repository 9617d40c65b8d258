//! The writer's SQL.

use foldhash::HashMap;
use money::Money;
use sql::{Argument, Connection, Dialect, Error};

use super::{
    posting::Record,
    rules::Settlement,
    tables::{self, RECORD, RECORD_TYPES},
};

/// The row of `ledger_head`. Two moments with the same head have the same ledger.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Head {
    posted: i64,
    refused: i64,
}

pub(super) struct Statements {
    read_records: String,
    read_balances: String,
    write: Vec<String>,
    write_and_commit: Vec<String>,
}

impl Statements {
    pub(super) fn new(dialect: Dialect) -> Self {
        // If the head has moved, this sets a NULL, which the table refuses, and the write with it.
        let advance = "UPDATE ledger_head SET refused = $4, \
                       posted = CASE WHEN posted = $1 AND refused = $2 THEN $3 END";
        let after_the_head = match dialect {
            Dialect::Sqlite => "",
            Dialect::Postgres => "WHERE EXISTS (SELECT FROM head)",
        };
        let insert = |into: &str, rows, types: &[&str]| {
            format!("INSERT INTO {into} {} {after_the_head}", dialect.select_rows(rows, types))
        };
        let postings = insert(&format!("postings ({RECORD})"), "$5", &RECORD_TYPES);
        let entries = insert("entries", "$6", &["TEXT", "BIGINT", "BIGINT", "TEXT"]);
        let balances = insert("balances", "$7", &["TEXT", "BIGINT", "TEXT"])
            + " ON CONFLICT (account) DO UPDATE SET balance = excluded.balance";
        let (write, write_and_commit) = match dialect {
            Dialect::Sqlite => {
                let write = vec![advance.into(), postings, entries, balances];
                (
                    write.clone(),
                    [vec!["BEGIN IMMEDIATE".into()], write, vec!["COMMIT".into()]].concat(),
                )
            }
            // One statement, which outside a transaction commits by itself.
            Dialect::Postgres => {
                let write = format!(
                    "WITH head AS ({advance} RETURNING 1), a AS ({postings}), b AS ({entries}) {balances}"
                );
                (vec![write.clone()], vec![write])
            }
        };
        let listed = dialect.is_one_of("$1");
        Self {
            read_records: format!("SELECT {RECORD} FROM postings WHERE id {listed}"),
            read_balances: format!(
                "SELECT account, balance, currency FROM balances WHERE account {listed}"
            ),
            write,
            write_and_commit,
        }
    }

    /// Begins a transaction that holds the ledger's one lock. With one lock there is no order to
    /// get wrong, an account needs no row before its first posting, and `seq` is commit order.
    pub(super) async fn lock(connection: &mut Connection) -> Result<Head, Error> {
        connection.execute("BEGIN", &[]).await?;
        let lock = "UPDATE ledger_head SET posted = posted RETURNING posted, refused";
        let head = connection
            .fetch(lock, &[], |row| Ok(Head { posted: row.get(0)?, refused: row.get(1)? }));
        head.await?.pop().ok_or_else(|| Error::Corrupt("ledger_head is empty".into()))
    }

    pub(super) async fn records(
        &self,
        connection: &mut Connection,
        ids: &[&str],
    ) -> Result<Vec<Record>, Error> {
        connection.fetch(&self.read_records, &[Argument::json(&ids)?], tables::read_record).await
    }

    pub(super) async fn balances(
        &self,
        connection: &mut Connection,
        accounts: &[&str],
    ) -> Result<HashMap<String, Money>, Error> {
        let read = |row: &sql::Row| Ok((row.get(0)?, tables::read_money(row, 1)?));
        let balances =
            connection.fetch(&self.read_balances, &[Argument::json(&accounts)?], read).await;
        Ok(balances?.into_iter().collect())
    }

    /// Stores a settlement, on PostgreSQL in one round trip, and gives the new head. It is
    /// refused whole unless the head is still `head` and every id is new. With `alone`, it is its
    /// own transaction.
    pub(super) async fn write(
        &self,
        connection: &mut Connection,
        settlement: &Settlement,
        head: Head,
        alone: bool,
    ) -> Result<Head, Error> {
        let (mut next, mut postings, mut entries) = (head, Vec::new(), Vec::new());
        for record in &settlement.new_records {
            if record.refused {
                next.refused += 1;
                postings.push(tables::record_row(record, -next.refused));
                continue;
            }
            next.posted += 1;
            postings.push(tables::record_row(record, next.posted));
            let legs = record.posting.entries();
            entries.extend(
                legs.map(|leg| (leg.account, next.posted, leg.money.minor, leg.money.currency)),
            );
        }
        let balances = settlement.new_balances.iter();
        let balances: Vec<_> =
            balances.map(|(account, money)| (account, money.minor, money.currency)).collect();
        let arguments = [
            head.posted.into(),
            head.refused.into(),
            next.posted.into(),
            next.refused.into(),
            Argument::json(&postings)?,
            Argument::json(&entries)?,
            Argument::json(&balances)?,
        ];
        for statement in if alone { &self.write_and_commit } else { &self.write } {
            connection.execute(statement, &arguments).await?;
        }
        Ok(next)
    }
}
