//! Every outgoing HTTP call: pooling, the caller's context, and what counts as a failure.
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

mod blame;
mod context;
mod error;
mod forward;
mod pool;
mod replicas;
mod reply;
mod trace;
mod transport;
mod upstream;
pub mod wire;

pub use ::upstream::Proxy;
pub use ::upstream::{BaseUrl, BaseUrlError, escape, escape_bytes};
pub use ::upstream::{Trust, TrustError, crypto_provider};
pub use blame::Blame;
pub use context::{Context, REQUEST_ID, TIME_LEFT};
pub use error::{Error, Fault};
pub use forward::{
    Content, Download, ForwardError, Forwarder, Incoming, Outgoing, UploadError, join_burst,
};
pub use replicas::{HealthCheck, Replica, ReplicaSettings, Replicas, Resolver};
pub use reply::{Reply, retry_after};
pub use trace::{Span, Tracer};
pub use upstream::{Call, Upstream};
