//! The services' outgoing HTTP calls, on awc. Replicas, balancing and the request context come
//! from the `upstream` crate.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use client::{Reply, Upstream};
//! use resilience::{Policy, Retry};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let policy = Policy::builder("weather").retry(Retry::attempts(3)).attempt_timeout(Duration::from_secs(1));
//! let weather = Upstream::new("https://weather.example".parse()?, policy.build()?);
//! let degrees: f64 = weather.get("/now").query("city", "Oslo").send(Reply::json).await?;
//! # Ok(()) }
//! ```
#![warn(missing_docs)]

mod call;
mod reply;
mod transport;

use actix_http::header::HeaderName;
pub use call::{Call, Upstream};
pub use reply::{Reply, retry_after};
pub use upstream::{
    BaseUrl, BaseUrlError, Blame, Context, Proxy, ReplicaSettings, Resolver, Span, Tracer, Trust,
    TrustError, crypto_provider, escape, escape_bytes, join_burst,
};

/// Why one attempt failed.
pub type Fault = upstream::Fault<Reply>;
/// Why a call, with all its attempts, gave no value.
pub type Error = upstream::Error<Reply>;

/// The header that names a request in every log that it passes.
pub const REQUEST_ID: HeaderName = HeaderName::from_static(upstream::REQUEST_ID);
