//! One way to reach SQLite and PostgreSQL: durable settings, a time limit on every call,
//! errors sorted by what the caller should do next, and versioned migrations.
//!
//! Statements are written once, with `$1`-style parameters. [`Dialect`] spells the few things
//! that the two databases do not share.
#![warn(missing_docs)]

mod address;
mod argument;
mod backup;
mod connection;
mod database;
mod dialect;
mod error;
mod postgres;
mod postgres_options;
mod row;
mod schema;
mod sqlite;

pub use address::Address;
pub use argument::Argument;
pub use backup::back_up;
pub use connection::Connection;
pub use database::{Database, Limits};
pub use dialect::Dialect;
pub use error::Error;
pub use row::{Readable, Row};
pub use schema::{Migration, Schema};
