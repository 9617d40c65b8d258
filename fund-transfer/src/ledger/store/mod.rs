//! The ledger's SQL.

mod reads;
pub(super) mod tables;
mod writer;
mod writes;

pub(crate) use reads::{Line, Party, Reads, Totals};
pub(crate) use tables::SCHEMA;
pub(super) use writer::Writer;
