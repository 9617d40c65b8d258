//! The client under both uses. It sends each request exactly once, and follows no redirect.

mod body;
mod connections;
mod failure;
mod origin;
mod request;
mod response;

pub(crate) use body::{BodyBudget, BodyShare, Keep};
pub use connections::ClientOptions;
pub(crate) use connections::read_ca_file;
pub(crate) use failure::Failure;
pub use failure::FailureKind;
pub(crate) use origin::{Origin, Received, Timings};
pub use request::Request;
pub(crate) use request::{RequestTemplate, split_url, takes_body};
pub use response::Response;
