//! The ledger's tables, and how its values map to their rows.

use std::sync::Arc;

use money::Money;
use sql::{Argument, Error, Migration, Row, Schema};

use crate::ledger::model::{
    Account, Balance, Head, Kind, LastChild, Name, Notes, Parent, Posting, Price, Stored,
};

pub(crate) static SCHEMA: Schema = Schema {
    name: "fund-transfer",
    migrations: &[
        Migration {
            sqlite: include_str!("../../../migrations/1-ledger.sqlite.sql"),
            postgres: include_str!("../../../migrations/1-ledger.postgres.sql"),
        },
        Migration {
            sqlite: include_str!("../../../migrations/2-marketplace.sqlite.sql"),
            postgres: include_str!("../../../migrations/2-marketplace.postgres.sql"),
        },
    ],
};

pub(in crate::ledger) const HEAD: &str =
    "posted, refusals, version, last_time, next_expiry, legacy";

pub(in crate::ledger) fn read_head(row: &Row) -> Result<Head, Error> {
    Ok(Head {
        posted: row.get(0)?,
        refusals: row.get(1)?,
        version: row.get(2)?,
        last_time: row.get(3)?,
        next_expiry: row.get(4)?,
        legacy: row.get::<i64>(5)? != 0,
    })
}

pub(in crate::ledger) fn only_head(mut rows: Vec<Head>) -> Result<Head, Error> {
    rows.pop().ok_or_else(|| Error::Corrupt("ledger_head is empty".into()))
}

pub(in crate::ledger) const POSTING: &str = "seq, kind, id, client, payer, payee, \
    source_amount, source_currency, target_amount, target_currency, rate, created_at, expires_at, \
    parent, parent_id, parent_client, remaining, beneficiary, mode, metadata, legacy";

pub(super) fn posting_columns(rows: &[Arc<Posting>]) -> [Argument<'_>; 21] {
    [
        Argument::integers(rows, |it| it.seq),
        Argument::texts(rows, |it| Some(<&str>::from(it.kind))),
        Argument::texts(rows, |it| Some(&*it.id)),
        Argument::texts(rows, |it| Some(&*it.client)),
        Argument::texts(rows, |it| it.payer.as_deref()),
        Argument::texts(rows, |it| it.payee.as_deref()),
        Argument::integers(rows, |it| it.price.source.minor),
        Argument::texts(rows, |it| Some(it.price.source.currency.code())),
        Argument::integers(rows, |it| it.price.target.minor),
        Argument::texts(rows, |it| Some(it.price.target.currency.code())),
        Argument::texts(rows, |it| Some(it.price.rate.to_string())),
        Argument::integers(rows, |it| it.created_at),
        Argument::integers(rows, |it| it.expires_at),
        Argument::integers(rows, |it| it.parent.as_ref()?.seq),
        Argument::texts(rows, |it| Some(&*it.parent.as_ref()?.id)),
        Argument::texts(rows, |it| Some(&*it.parent.as_ref()?.client)),
        Argument::integers(rows, |it| Some(it.parent.as_ref()?.remaining)),
        Argument::texts(rows, |it| it.notes.beneficiary.as_deref()),
        Argument::texts(rows, |it| it.notes.mode.as_deref()),
        Argument::texts(rows, |it| it.notes.metadata.as_deref()),
        Argument::integers(rows, |it| i64::from(it.legacy)),
    ]
}

pub(in crate::ledger) fn read_posting(row: &Row) -> Result<Posting, Error> {
    let money = |at| Ok::<_, Error>(Money { minor: row.get(at)?, currency: row.parse(at + 1)? });
    let parent = match optional_name(row, 14)? {
        Some(id) => {
            Some(Parent { seq: row.get(13)?, id, client: name(row, 15)?, remaining: row.get(16)? })
        }
        None => None,
    };
    Ok(Posting {
        seq: row.get(0)?,
        kind: row.parse(1)?,
        id: name(row, 2)?,
        client: name(row, 3)?,
        payer: optional_name(row, 4)?,
        payee: optional_name(row, 5)?,
        price: Price { source: money(6)?, target: money(8)?, rate: row.parse(10)? },
        created_at: row.get(11)?,
        expires_at: row.get(12)?,
        parent,
        notes: Notes { beneficiary: row.get(17)?, mode: row.get(18)?, metadata: row.get(19)? },
        legacy: row.get::<i64>(20)? != 0,
    })
}

/// Selects the postings `p` that pass `filter`, each with its last child. Each child leaves less
/// of its parent than the one before, so the last is the first in the index.
pub(super) fn select_stored(filter: &str) -> String {
    let last = "FROM postings c WHERE c.parent = p.seq ORDER BY c.remaining LIMIT 1";
    format!(
        "SELECT {POSTING}, (SELECT c.kind {last}) AS last_kind, \
         (SELECT c.remaining {last}) AS last_remaining FROM postings p WHERE {filter}"
    )
}

pub(super) fn read_stored(row: &Row) -> Result<Stored, Error> {
    let last_child = match row.get(22)? {
        Some(remaining) => Some(LastChild { kind: row.parse(21)?, remaining }),
        None => None,
    };
    Ok(Stored { posting: read_posting(row)?.into(), last_child })
}

/// The columns that look postings up by id and client.
pub(super) fn key_columns<'a>(keys: &'a [(&str, &str)]) -> [Argument<'a>; 2] {
    [Argument::texts(keys, |key| Some(key.0)), Argument::texts(keys, |key| Some(key.1))]
}

/// A condition that holds for postings of these kinds.
pub(super) fn is_kind(kinds: &[Kind]) -> String {
    let names: Vec<&str> = kinds.iter().map(Into::into).collect();
    format!("kind IN ('{}')", names.join("', '"))
}

pub(in crate::ledger) const BALANCE: &str =
    "account, account_id, currency, owner, state, balance, carry, held, open_holds";

pub(super) fn balance_columns(rows: &[Balance]) -> [Argument<'_>; 9] {
    [
        Argument::texts(rows, |it| Some(&*it.account.number)),
        Argument::texts(rows, |it| Some(&*it.account.id)),
        Argument::texts(rows, |it| Some(it.account.currency.code())),
        Argument::texts(rows, |it| it.account.owner.as_deref()),
        Argument::texts(rows, |it| Some(<&str>::from(it.state))),
        Argument::integers(rows, |it| split_total(it.total).0),
        Argument::integers(rows, |it| split_total(it.total).1),
        Argument::integers(rows, |it| it.held),
        Argument::integers(rows, |it| it.open_holds),
    ]
}

pub(in crate::ledger) fn read_balance(row: &Row) -> Result<Balance, Error> {
    let account = Account {
        number: name(row, 0)?,
        id: name(row, 1)?,
        currency: row.parse(2)?,
        owner: optional_name(row, 3)?,
    };
    Ok(Balance {
        account: account.into(),
        state: row.parse(4)?,
        total: read_total(row, 5)?,
        held: row.get(7)?,
        open_holds: row.get(8)?,
    })
}

/// What one unit of the `carry` column is worth.
const CARRY: i128 = 1_000_000_000;

/// The `balance` and `carry` columns. They hold nine trillion of the largest payments.
pub(super) fn split_total(total: i128) -> (i64, i64) {
    i64::try_from(total).map_or(((total % CARRY) as i64, (total / CARRY) as i64), |it| (it, 0))
}

/// A total from the `balance` column at `index`, and the `carry` after it.
pub(in crate::ledger) fn read_total(row: &Row, index: usize) -> Result<i128, Error> {
    Ok(i128::from(row.get::<i64>(index)?) + i128::from(row.get::<i64>(index + 1)?) * CARRY)
}

fn name(row: &Row, index: usize) -> Result<Name, Error> {
    row.get::<&str>(index).map(Name::from)
}

fn optional_name(row: &Row, index: usize) -> Result<Option<Name>, Error> {
    Ok(row.get::<Option<&str>>(index)?.map(Name::from))
}
