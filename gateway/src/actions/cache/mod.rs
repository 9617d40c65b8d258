//! A shared HTTP cache (RFC 9111, RFC 5861, RFC 9213) for the routes that ask for one.
//!
//! The rules in `freshness`, `entry` and `range` are pure, and take the time as an argument.

mod directives;
mod entry;
mod fetch;
mod freshness;
mod lookup;
mod range;
mod route;
mod status;
mod store;
mod write;

pub(super) use directives::Directives;
pub(super) use fetch::Origin;
pub(super) use route::Cached;
pub(crate) use store::Store;
pub(super) use write::Write;
