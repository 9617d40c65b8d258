//! The ledger's tables, and how a record maps to a row.

use money::Money;
use serde::Serialize;
use sql::{Error, Migration, Row, Schema};

use super::posting::{Instruction, Posting, Price, Record};

pub(super) static SCHEMA: Schema = Schema {
    name: "fund-transfer",
    migrations: &[Migration {
        sqlite: include_str!("../../migrations/1-ledger.sqlite.sql"),
        postgres: include_str!("../../migrations/1-ledger.postgres.sql"),
    }],
};

/// The columns of `postings`.
pub(super) const RECORD: &str = "id, payer, payee, source_amount, source_currency, \
    target_amount, target_currency, rate, beneficiary, mode, created_at, seq";
pub(super) const RECORD_TYPES: [&str; 12] = [
    "TEXT", "TEXT", "TEXT", "BIGINT", "TEXT", "BIGINT", "TEXT", "TEXT", "TEXT", "TEXT", "BIGINT",
    "BIGINT",
];

pub(super) fn record_row(record: &Record, seq: i64) -> impl Serialize {
    let Instruction { id, payer, payee, beneficiary, mode, .. } = &*record.posting.instruction;
    let Price { source, target, rate } = record.posting.price;
    let (from, to, at) = (source.currency, target.currency, record.created_at);
    let rate = rate.to_string();
    (id, payer, payee, source.minor, from, target.minor, to, rate, beneficiary, mode, at, seq)
}

pub(super) fn read_seq(row: &Row) -> Result<i64, Error> {
    row.get(11)
}

pub(super) fn read_record(row: &Row) -> Result<Record, Error> {
    let price =
        Price { source: read_money(row, 3)?, target: read_money(row, 5)?, rate: row.parse(7)? };
    let instruction = Instruction {
        id: row.get(0)?,
        payer: row.get(1)?,
        payee: row.get(2)?,
        amount: price.source.number(),
        beneficiary: row.get(8)?,
        mode: row.get(9)?,
    };
    let posting = Posting { instruction: instruction.into(), price };
    Ok(Record { posting, created_at: row.get(10)?, refused: read_seq(row)? < 0 })
}

/// An amount, and its currency from the next column.
pub(super) fn read_money(row: &Row, index: usize) -> Result<Money, Error> {
    Ok(Money { minor: row.get(index)?, currency: row.parse(index + 1)? })
}
