//! What every layer passes around: requests, responses, bodies and errors, whatever the protocol.

pub(crate) mod body;
mod connection;
mod context;
mod error;
pub(crate) mod grpc;
pub(crate) mod headers;
mod memory;
pub(crate) mod path;
mod pattern;
pub(crate) mod response;
mod template;

pub(crate) use body::Body;
pub(crate) use connection::{Busy, ClientCertificate, ClientConnection};
pub(crate) use context::{AttemptNote, Identity, Notes, RequestContext};
pub(crate) use error::Error;
pub(crate) use memory::Memory;
pub(crate) use pattern::{Pattern, Segment};
pub(crate) use response::Response;
pub(crate) use template::{Template, Value};
