//! What the gateway and the services share about calling other servers: replicas, balancing,
//! health, the request context, TLS trust and one failure type.
//!
//! It sends no request itself. The `client` crate does that on awc, and `transport` on hyper.
#![warn(missing_docs)]

mod base_url;
mod batch;
mod blame;
mod context;
mod endpoint;
mod error;
mod fault;
mod places;
pub mod pool;
mod proxy;
mod replicas;
mod tls;
mod trace;
pub mod tunnel;

pub use base_url::{BaseUrl, BaseUrlError, escape, escape_bytes};
pub use batch::join_burst;
pub use blame::Blame;
pub use context::{Context, REQUEST_ID, TIME_LEFT};
pub use endpoint::{CONNECT_TIMEOUT, Endpoint};
pub use error::{Error, with_causes};
pub use fault::{ErrorResponse, Fault, classify_status, parse_retry_after};
pub use places::{Holder, Place, Places};
pub use proxy::Proxy;
pub use replicas::{
    Activity, Balancer, Choice, HealthCheck, HealthReport, Plan, Replica, ReplicaSettings,
    Replicas, Resolver, Suspicion,
};
pub use tls::{Trust, TrustError, crypto_provider};
pub use trace::{Span, Tracer};
