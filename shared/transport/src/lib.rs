//! HTTP/1.1 and HTTP/2 client connections on hyper, for the gateway and `workload`.
//!
//! [`Connector::send`] uses this thread's pool, and sends a request again if a connection turns out
//! to have been closed. [`Connector::connect`] gives one [`Connection`] for a caller that wants to
//! hold its own. Both spawn local tasks, so they need a `LocalSet`, a `LocalRuntime` or an actix
//! runtime. Neither limits the wait for a response: put a timeout around it.
//!
//! A request has a path and query as its URI. If it has no `Host` header, it gets the endpoint's.
#![warn(missing_docs)]

mod client;
mod coding;
mod connect;
mod connection;
mod executor;
mod memory;
mod meter;
mod pool;
mod request_body;
mod response_body;
mod socket;

pub use client::SendOptions;
pub use coding::{Coding, DecodeError, Encoder, decode};
pub use connect::{Connector, Protocol};
pub use connection::{Connection, Timing, fault_of};
pub use executor::LocalExecutor;
pub use memory::{MemoryBudget, Reservation};
pub use meter::Meter;
pub use request_body::{BoxError, RequestBody};
pub use response_body::ResponseBody;
pub use socket::{Socket, SocketCost, SocketMemory};

/// The largest head of a request or a response, in bytes.
pub const LARGEST_HEAD: usize = 128 << 10;
/// The most that an HTTP/1 connection reads at once.
pub const LARGEST_READ: usize = 256 << 10;
/// The most requests on one HTTP/2 connection.
pub const MOST_STREAMS: u32 = 256;
/// How much of a body the peer may send on one HTTP/2 stream before it is read.
pub const STREAM_WINDOW: u32 = 64 << 10;
