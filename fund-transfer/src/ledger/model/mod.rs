//! What the ledger is made of. These are plain values, which know nothing of SQL or HTTP.

mod account;
mod instruction;
mod job;
mod posting;
mod refusal;

pub(crate) use account::{Account, Balance, State, system_currency};
pub(crate) use instruction::{Expected, Instruction, Notes, Reference};
pub(crate) use job::{Job, Order, Outcome, Receipt, Terms, Verdict};
pub(crate) use posting::{Head, Kind, LastChild, Parent, Posting, Price, Stored, accounts_of};
pub(crate) use refusal::Refusal;

/// An account's number, a transaction's id or a client's name. Clones share the text.
pub(crate) type Name = std::sync::Arc<str>;
