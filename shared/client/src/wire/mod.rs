//! One HTTP/1.1 connection, on actix-http's client codec, with no task, pool or resend of its own.
//!
//! ```no_run
//! use actix_http::Method;
//! use client::wire::{Connection, Endpoint};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let endpoint = Endpoint::resolve(&"http://localhost:8080".parse()?, Default::default()).await?;
//! let mut connection = Connection::open(&endpoint).await?;
//! connection.begin(&Method::GET, &["/joke"])?.host(endpoint.host()).end(None);
//! let head = connection.head().await?;
//! while let Some(piece) = connection.chunk().await? {
//!     println!("{} more bytes of a {}", piece.len(), head.status);
//! }
//! assert!(connection.is_reusable());
//! # Ok(()) }
//! ```

mod connection;
mod endpoint;
mod head;
mod read_buffer;
mod socket;
mod write_buffer;

use std::io;
use std::time::Duration;

use actix_http::ServiceConfig;
use bytes::{Bytes, BytesMut};
pub use connection::Connection;
pub use endpoint::Endpoint;
pub use head::Head;
pub use read_buffer::ReadBuffer;
pub use write_buffer::WriteBuffer;

use crate::Fault;

/// How long an idle connection is kept: under the five seconds after which many servers close one.
pub(crate) const IDLE: Duration = Duration::from_secs(4);
pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// The settings for an actix-http codec. Each runs a task, so a thread's connections share one.
pub fn codec_config() -> ServiceConfig {
    thread_local! {
        static CONFIG: ServiceConfig = ServiceConfig::default();
    }
    CONFIG.with(Clone::clone)
}

/// A body so far, with its next piece. Most bodies come in one piece, which is not copied.
pub(crate) fn joined(start: Bytes, piece: Bytes) -> Bytes {
    if start.is_empty() {
        return piece;
    }
    let mut both = BytesMut::from(start);
    both.extend_from_slice(&piece);
    both.freeze()
}

/// Why an exchange failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WireError {
    /// Nothing was sent: the name, the connection or the TLS handshake failed.
    #[error("could not connect ({0})")]
    Connect(io::ErrorKind),
    /// The target is empty, or holds a space or a control character. Nothing was sent.
    #[error("the request target is not escaped")]
    BadTarget,
    /// The connection was reset before the head of the answer had come.
    #[error("the connection was reset")]
    Reset,
    /// The connection was closed before the head of the answer had come.
    #[error("the connection was closed before an answer")]
    Closed,
    /// The answer is not HTTP/1.
    #[error("the answer is not valid HTTP")]
    BadReply,
    /// The connection ended before the body did.
    #[error("the body was cut short")]
    CutShort,
}

impl From<WireError> for Fault {
    fn from(error: WireError) -> Self {
        match error {
            WireError::Connect(kind) => Self::unreachable(kind),
            WireError::BadTarget => Self::BadRequest(error.to_string()),
            WireError::BadReply => Self::unusable("not valid HTTP"),
            WireError::Reset | WireError::Closed | WireError::CutShort => Self::Disconnected,
        }
    }
}
