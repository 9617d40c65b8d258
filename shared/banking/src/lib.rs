//! What the account and transfer APIs share: identifiers, identities, paging and storage.
#![warn(missing_docs)]

mod fields;
mod group_commit;
mod identity;
mod maintenance;
mod paging;
pub mod protocol;
mod storage;

pub use fields::{Id, Owner, Text};
pub use group_commit::{GroupCommit, Write, WriteError};
pub use identity::Identity;
pub use maintenance::{Maintenance, exit_status};
pub use paging::{Limit, link_to_next, page};
pub use storage::{database_address, database_down, open_database};
