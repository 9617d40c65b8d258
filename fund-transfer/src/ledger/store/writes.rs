//! The statements that store a group's changes.

use foldhash::HashSet;
use sql::{Argument, Connection, Dialect, Error};

use super::tables::{self, BALANCE, POSTING, split_total};
use crate::ledger::{
    model::{Head, Kind},
    rules::{Changes, EntryRow},
};

pub(super) struct Writes {
    /// For PostgreSQL this is one statement, so that it takes one round trip.
    statements: Vec<String>,
    /// The same without the table of holds, which most commits leave alone. PostgreSQL sets up
    /// every part of a statement each time, whether or not it has rows.
    without_holds: Vec<String>,
}

impl Writes {
    pub(super) fn new(dialect: Dialect) -> Self {
        // If the head has moved, this sets a NULL, which the table refuses, and the write with it.
        let advance = "UPDATE ledger_head SET version = CASE WHEN version = $1 THEN $2 END, \
                       posted = $3, refusals = $4, last_time = $5, next_expiry = $6";
        // Waiting for the head first keeps two writers from locking each other's rows.
        let (ended, after_the_head) = match dialect {
            Dialect::Sqlite => ("$7", ""),
            Dialect::Postgres => ("ANY ($7) AND EXISTS (TABLE head)", "WHERE EXISTS (TABLE head)"),
        };
        let mut used = 7;
        let mut insert = |table: &str, columns: &str, on_conflict: &str| {
            let first = used + 1;
            used += columns.split(',').count();
            let rows = dialect.rows(first..=used);
            format!("INSERT INTO {table} ({columns}) {rows} {after_the_head} {on_conflict}")
        };
        let rest = [
            format!("DELETE FROM holds WHERE seq = {ended}"),
            insert("postings", POSTING, ""),
            insert("entries", "account, seq, amount, balance, carry, held", ""),
            insert("holds", "seq, account, amount, expires_at", ""),
            insert("posting_times", "created_at, first_seq", "ON CONFLICT DO NOTHING"),
            insert(
                "balances",
                BALANCE,
                "ON CONFLICT (account) DO UPDATE SET state = excluded.state, \
                 balance = excluded.balance, carry = excluded.carry, held = excluded.held, \
                 open_holds = excluded.open_holds",
            ),
        ];
        let statements = |with_holds: bool| {
            let rest = rest.iter().filter(|sql| with_holds || !sql.contains(" holds "));
            match dialect {
                Dialect::Sqlite => [advance.into()].into_iter().chain(rest.cloned()).collect(),
                Dialect::Postgres => {
                    let parts = rest.enumerate().map(|(at, sql)| format!(", part{at} AS ({sql})"));
                    let parts: String = parts.collect();
                    vec![format!("WITH head AS ({advance} RETURNING 1){parts} TABLE head")]
                }
            }
        };
        Self { statements: statements(true), without_holds: statements(false) }
    }

    /// Stores `changes` in the open transaction. The database refuses them whole unless the head
    /// is still `before` and every id is new.
    pub(super) async fn store(
        &self,
        db: &mut Connection,
        before: Head,
        changes: &Changes,
    ) -> Result<(), Error> {
        let Changes { head, postings, entries, balances } = changes;
        let posted = || postings.iter().filter(|posting| !posting.is_refused());
        let ended = posted().filter(|posting| posting.kind.ends_a_hold());
        let ended: HashSet<i64> =
            ended.filter_map(|posting| posting.parent.as_ref()?.seq).collect();
        let opened = posted().filter(|it| it.kind == Kind::Hold && !ended.contains(&it.seq));
        let opened: Vec<_> = opened.collect();
        let mut times: Vec<_> = posted().map(|posting| (posting.created_at, posting.seq)).collect();
        times.dedup_by_key(|(time, _)| *time);

        let head = [
            before.version,
            head.version,
            head.posted,
            head.refusals,
            head.last_time,
            head.next_expiry,
        ];
        let mut arguments = Vec::from(head.map(Argument::from));
        arguments.push(Argument::Integers(ended.iter().copied().map(Some).collect()));
        arguments.extend(tables::posting_columns(postings));
        arguments.extend(entry_columns(entries));
        arguments.extend([
            Argument::integers(&opened, |hold| hold.seq),
            Argument::texts(&opened, |hold| hold.payer.as_deref()),
            Argument::integers(&opened, |hold| hold.price.source.minor),
            Argument::integers(&opened, |hold| hold.expires_at),
            Argument::integers(&times, |(time, _)| *time),
            Argument::integers(&times, |(_, seq)| *seq),
        ]);
        arguments.extend(tables::balance_columns(balances));
        let has_holds = !(opened.is_empty() && ended.is_empty());
        for statement in if has_holds { &self.statements } else { &self.without_holds } {
            db.execute(statement, &arguments).await?;
        }
        Ok(())
    }

    /// Like `store`, in a transaction of its own.
    pub(super) async fn commit(
        &self,
        db: &mut Connection,
        before: Head,
        changes: &Changes,
    ) -> Result<(), Error> {
        if self.statements.len() == 1 {
            return self.store(db, before, changes).await;
        }
        db.execute("BEGIN IMMEDIATE", &[]).await?;
        self.store(db, before, changes).await?;
        db.commit().await
    }
}

fn entry_columns(rows: &[EntryRow]) -> [Argument<'_>; 6] {
    [
        Argument::texts(rows, |it| Some(&*it.account)),
        Argument::integers(rows, |it| it.seq),
        Argument::integers(rows, |it| it.amount),
        Argument::integers(rows, |it| split_total(it.total).0),
        Argument::integers(rows, |it| split_total(it.total).1),
        Argument::integers(rows, |it| it.held),
    ]
}
