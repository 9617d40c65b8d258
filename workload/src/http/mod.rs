//! The engine under both uses: one request on one connection, sent exactly once.

mod failure;
mod origin;
mod request;

pub(crate) use failure::Failure;
pub use failure::FailureKind;
pub use origin::Response;
pub(crate) use origin::{Link, Origin, takes_body};
pub use request::Request;
pub(crate) use request::RequestTemplate;
