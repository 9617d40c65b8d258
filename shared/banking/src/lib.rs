//! What the account and transfer APIs share: identifiers, bounded text, paging and storage.
#![warn(missing_docs)]

mod fields;
mod group_commit;
mod paging;
mod storage;

pub use fields::{Id, Text};
pub use group_commit::{GroupCommit, WriteError};
pub use paging::{Limit, page};
pub use storage::{database_address, database_down, open_database};
