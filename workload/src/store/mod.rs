//! Tables in SQLite, PostgreSQL and ClickHouse, as a source and as a sink.

mod backend;
mod cell;
mod clickhouse;
mod flavor;
mod location;
mod relational;
mod runs;
mod sink;
mod source;
mod statement;

pub use location::{Location, Server};
pub use sink::{SinkSettings, TableSink};
pub use source::{SourceSettings, TableSource};
