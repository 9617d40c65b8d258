//! A route that asks several upstreams at once and answers with one JSON object.

mod caching;
mod fetch;
mod json;
mod plan;
mod serve;

pub(super) use fetch::fetch_json;
pub(super) use plan::Composition;
