//! From a request to its route, and the snapshot of the file that a reload swaps.

mod conditions;
mod explain;
mod gateway;
mod handler;
mod lint;
mod listeners;
mod prepare;
mod route;
mod router;
mod snapshot;

pub(crate) use explain::explain;
pub(crate) use gateway::{Gateway, Resources};
pub(crate) use handler::Handler;
pub(crate) use listeners::ListenerConfig;
pub(crate) use snapshot::Snapshot;
