//! The gateway's file as plain data. What its keys mean together is checked in `routing`.

pub(crate) mod auth;
mod errors;
pub(crate) mod file;
pub(crate) mod listener;
mod location;
pub(crate) mod pem;
pub(crate) mod route;
mod shapes;
mod source;
pub(crate) mod upstream;
mod values;

pub(crate) use errors::{at, ensure, out_of_range, under};
pub(crate) use file::{Config, File, ProcessSettings};
pub(crate) use shapes::{Named, OneOrMany, Switch};
pub(crate) use source::Source;
pub(crate) use values::{Address, Period, SecretHash};
