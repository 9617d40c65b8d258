//! Scripted upstreams and real servers for tests.
//!
//! Everything here blocks, and panics when it cannot do its job: a test has no better answer.

mod certificate;
mod clickhouse;
mod http;
mod pgbouncer;
mod ports;
mod postgres;
mod process;
mod redis;
mod stack;
mod upstream;
mod wait;

pub use certificate::Certificate;
pub use clickhouse::ClickHouse;
pub use http::{Http, Reply, Request, exchange};
pub use nix::sys::signal::Signal;
pub use pgbouncer::PgBouncer;
pub use ports::{ClosedPort, free_port};
pub use postgres::Postgres;
pub use process::{Process, clean_command};
pub use redis::Redis;
pub use stack::Stack;
pub use tempfile::{TempDir, tempdir};
pub use upstream::{Answer, Seen, Upstream};
pub use wait::{at_once, wait_for, wait_until};
