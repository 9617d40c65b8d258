//! The reads, none of which waits for the writer. Each goes through an index.

use std::{ops::Range, sync::Arc};

use banking::Identity;
use sql::{Argument, Database, Error, Row};

use super::tables::{self, BALANCE, HEAD, POSTING};
use crate::ledger::{
    model::{Balance, Head, Kind, Name, Posting, Stored},
    now,
};

/// The money of account `$1` in holds that had expired by `$2`, and whose end is not yet recorded.
const LAPSED: &str = "SELECT CAST(coalesce(sum(amount), 0) AS BIGINT) FROM holds \
                      WHERE expires_at <= $2 AND account = $1";
/// The `seq` of the first posting at or after the time `$3`, or else of the next one to be made.
const FIRST_FROM: &str = "coalesce(\
    (SELECT first_seq FROM posting_times WHERE created_at >= $3 ORDER BY created_at LIMIT 1), \
    (SELECT posted + 1 FROM ledger_head))";

#[derive(Clone)]
pub(crate) struct Reads(pub Arc<Database>);

/// An account's figures at one moment, in minor units.
#[derive(Clone, Copy, Default)]
pub(crate) struct Totals {
    pub total: i128,
    pub held: i64,
}

/// One movement of money on a statement.
pub(crate) struct Line {
    pub posting: Posting,
    pub amount: i64,
    pub total: i128,
}

/// Which end of a posting a client must own to find it.
#[derive(Clone, Copy)]
pub(crate) enum Party {
    Payee,
    Either,
}

impl Reads {
    async fn fetch<T>(
        &self,
        sql: &str,
        arguments: &[Argument<'_>],
        read: impl Fn(&Row<'_>) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        self.0.run(async |db| db.fetch(sql, arguments, &read).await).await
    }

    pub(crate) async fn head(&self) -> Result<Head, Error> {
        let sql = format!("SELECT {HEAD} FROM ledger_head");
        tables::only_head(self.fetch(&sql, &[], tables::read_head).await?)
    }

    /// What `client` has stored under `ids`, refusals included, in no particular order.
    pub(crate) async fn own(&self, client: &Identity, ids: &[&Name]) -> Result<Vec<Stored>, Error> {
        let mut found = self.made_by(&client.name, ids).await?;
        if found.len() < ids.len() && client.shares_legacy_ids() {
            let operators = self.made_by("", ids).await?;
            found.extend(operators.into_iter().filter(|stored| stored.posting.legacy));
        }
        Ok(found)
    }

    async fn made_by(&self, client: &str, ids: &[&Name]) -> Result<Vec<Stored>, Error> {
        let keys: Vec<_> = ids.iter().map(|id| (&***id, client)).collect();
        let sql =
            self.0.dialect().for_each_row(2, &tables::select_stored("id = $1 AND client = $2"));
        self.fetch(&sql, &tables::key_columns(&keys), tables::read_stored).await
    }

    /// Up to two postings under `id` that `client` may see as `party`, which is enough to tell
    /// whether there is exactly one. `maker` and `kinds` narrow the search, unless they are empty.
    pub(crate) async fn search(
        &self,
        id: &str,
        (client, party): (&Identity, Party),
        maker: Option<&str>,
        kinds: &[Kind],
    ) -> Result<Vec<Stored>, Error> {
        let (mut filter, mut arguments) = ("id = $1 AND seq > 0".to_owned(), vec![id.into()]);
        if !client.admin {
            arguments.push((&*client.name).into());
            let owns = |end| format!("(SELECT owner FROM balances WHERE account = p.{end}) = $2");
            filter += &match party {
                Party::Payee => format!(" AND {}", owns("payee")),
                Party::Either => format!(" AND ({} OR {})", owns("payee"), owns("payer")),
            };
        }
        if let Some(maker) = maker {
            arguments.push(maker.into());
            filter += &format!(" AND client = ${}", arguments.len());
        }
        if !kinds.is_empty() {
            filter += &format!(" AND {}", tables::is_kind(kinds));
        }
        let sql = tables::select_stored(&format!("{filter} ORDER BY client LIMIT 2"));
        self.fetch(&sql, &arguments, tables::read_stored).await
    }

    /// None until the account is registered. A hold that has expired reserves nothing here, even
    /// if no writer has recorded that yet.
    pub(crate) async fn balance(&self, account: &str) -> Result<Option<Balance>, Error> {
        let sql = format!("SELECT {BALANCE}, ({LAPSED}) FROM balances WHERE account = $1");
        let read = |row: &Row| {
            let stored = tables::read_balance(row)?;
            Ok(Balance { held: stored.held - row.get::<i64>(9)?, ..stored })
        };
        Ok(self.fetch(&sql, &[account.into(), now().into()], read).await?.pop())
    }

    /// Up to `limit` balances in order of account, from the one after `after`.
    pub(crate) async fn balances(&self, after: &str, limit: i64) -> Result<Vec<Balance>, Error> {
        let sql =
            format!("SELECT {BALANCE} FROM balances WHERE account > $1 ORDER BY account LIMIT $2");
        self.fetch(&sql, &[after.into(), limit.into()], tables::read_balance).await
    }

    /// An account's figures just before the time `end`.
    pub(crate) async fn totals_until(&self, account: &str, end: i64) -> Result<Totals, Error> {
        let sql = format!(
            "SELECT balance, carry, held - ({LAPSED}) FROM entries \
             WHERE account = $1 AND seq < {FIRST_FROM} ORDER BY seq DESC LIMIT 1"
        );
        let arguments = [account.into(), now().min(end - 1).into(), end.into()];
        let read = |row: &Row| Ok(Totals { total: tables::read_total(row, 0)?, held: row.get(2)? });
        Ok(self.fetch(&sql, &arguments, read).await?.pop().unwrap_or_default())
    }

    /// The `seq`s of the postings made within `times`. Every posting among them is committed.
    pub(crate) async fn span(&self, times: Range<i64>) -> Result<Range<i64>, Error> {
        let sql = format!(
            "SELECT {}, {}",
            FIRST_FROM.replace("$3", "$1"),
            FIRST_FROM.replace("$3", "$2")
        );
        let read = |row: &Row| Ok(row.get(0)?..row.get(1)?);
        let spans = self.fetch(&sql, &[times.start.into(), times.end.into()], read).await?;
        Ok(spans.into_iter().next().unwrap_or_default())
    }

    /// An account's total just before the posting `seq`.
    pub(crate) async fn total_before(&self, account: &str, seq: i64) -> Result<i128, Error> {
        let sql = "SELECT balance, carry FROM entries WHERE account = $1 AND seq < $2 \
                   ORDER BY seq DESC LIMIT 1";
        let read = |row: &Row| tables::read_total(row, 0);
        Ok(self.fetch(sql, &[account.into(), seq.into()], read).await?.pop().unwrap_or(0))
    }

    /// An account's first `limit` movements within `span`, oldest first.
    pub(crate) async fn lines(
        &self,
        account: &str,
        span: Range<i64>,
        limit: i64,
    ) -> Result<Vec<Line>, Error> {
        let sql = "SELECT seq, amount, balance, carry FROM entries \
                   WHERE account = $1 AND seq >= $2 AND seq < $3 AND amount <> 0 ORDER BY seq LIMIT $4";
        let arguments = [account.into(), span.start.into(), span.end.into(), limit.into()];
        let read = |row: &Row| Ok((row.get::<i64>(0)?, row.get(1)?, tables::read_total(row, 2)?));
        let entries = self.fetch(sql, &arguments, read).await?;
        let by_seq = format!("SELECT {POSTING} FROM postings WHERE seq = $1");
        let sql = self.0.dialect().for_each_row(1, &by_seq);
        let seqs = [Argument::integers(&entries, |entry| entry.0)];
        let mut postings = self.fetch(&sql, &seqs, tables::read_posting).await?;
        if postings.len() != entries.len() {
            return Err(Error::Corrupt(format!("an entry of account {account} has no posting")));
        }
        postings.sort_by_key(|posting| posting.seq);
        let line = |(posting, &(_, amount, total))| Line { posting, amount, total };
        Ok(postings.into_iter().zip(&entries).map(line).collect())
    }

    /// Up to `limit` postings below `before` that moved money, newest first.
    pub(crate) async fn history(
        &self,
        account: Option<&str>,
        before: i64,
        limit: i64,
    ) -> Result<Vec<Posting>, Error> {
        let moving =
            account.map_or_else(|| tables::is_kind(&Kind::MOVING), |_| "amount <> 0".into());
        self.page(account, &format!("{moving} AND seq > 0 AND seq < $1"), "DESC", [before, limit])
            .await
    }

    /// Up to `limit` postings of any kind above `after`, oldest first.
    pub(crate) async fn events(
        &self,
        account: Option<&str>,
        after: i64,
        limit: i64,
    ) -> Result<Vec<Posting>, Error> {
        self.page(account, "seq > $1", "ASC", [after, limit]).await
    }

    /// `filter` applies to the account's entries, or without an account to the postings.
    async fn page(
        &self,
        account: Option<&str>,
        filter: &str,
        direction: &str,
        cursor_and_limit: [i64; 2],
    ) -> Result<Vec<Posting>, Error> {
        let mut arguments = Vec::from(cursor_and_limit.map(Argument::from));
        let mut filter = format!("{filter} ORDER BY seq {direction} LIMIT $2");
        if let Some(account) = account {
            arguments.push(account.into());
            let own = format!("SELECT seq FROM entries WHERE account = $3 AND {filter}");
            filter = format!("seq {} ORDER BY seq {direction}", self.0.dialect().is_in(&own));
        }
        let sql = format!("SELECT {POSTING} FROM postings WHERE {filter}");
        self.fetch(&sql, &arguments, tables::read_posting).await
    }
}
