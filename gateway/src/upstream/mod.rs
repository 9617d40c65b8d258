//! Sends requests to upstreams. Balancing and blame belong to the `upstream` crate, and
//! connections to `transport`.

mod admission;
mod attempt;
pub(crate) mod fetch;
mod forward;
pub(crate) mod headers;
mod health;
mod outgoing;
mod payload;
mod policy;
mod response_body;
mod service;
#[cfg(test)]
mod simulation;
mod split;
mod sticky;
mod upload;

pub(crate) use outgoing::{Buffering, Forwarded, Outgoing, Scope};
pub(crate) use payload::Payload;
pub(crate) use service::{Environment, Upstream};
pub(crate) use split::Split;

/// How long a body may pause, unless its route says otherwise.
pub(crate) const DEFAULT_IDLE: std::time::Duration = std::time::Duration::from_secs(60);
/// The same for event streams, gRPC calls and tunnels, which are often quiet by design.
pub(crate) const DEFAULT_STREAM_IDLE: std::time::Duration = std::time::Duration::from_secs(3600);
