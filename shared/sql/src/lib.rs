//! One way to reach SQLite and PostgreSQL: durable settings, a time limit on every call,
//! errors sorted by what the caller should do next, and versioned migrations.
//!
//! Statements are written once, with `$1`-style parameters. [`Dialect`] spells the few things
//! that the two databases do not share.
#![warn(missing_docs)]

mod address;
mod connection;
mod database;
mod dialect;
mod error;
mod row;
mod schema;

pub use address::Address;
pub use connection::Connection;
pub use database::{Database, Limits};
pub use dialect::Dialect;
pub use error::Error;
pub use row::{Argument, Row};
pub use schema::{Migration, Schema};
