//! What a route does to a request before its action, and to the response after it.
//!
//! Each filter is one file, and [`Chain::build`] puts a route's filters in order. A route has only the
//! filters that it uses, so the others cost it nothing.

mod allow;
pub(crate) mod auth;
mod chain;
mod compression;
pub(crate) mod cors;
mod filter;
mod headers;
pub(crate) mod rate_limit;
mod require;

pub(crate) use chain::{Chain, Shared};
