//! Tables in SQLite, PostgreSQL and ClickHouse, as a source and as a sink.

mod backend;
mod call;
mod cell;
mod clickhouse;
mod clickhouse_text;
mod failures;
mod flavor;
mod leases;
mod location;
mod lock;
mod relational;
mod runs;
mod sink;
mod source;
mod statement;

pub(crate) use leases::Leases;
pub use location::{Location, Server};
pub use sink::{SinkSettings, TableSink};
pub use source::{SourceSettings, TableSource};
