//! A load and batch runner.
//!
//! [`run`] makes a request for each row of a file or a table and stores each result, through crashes and
//! outages. [`load`] offers load and measures it. Both send through one HTTP engine that never
//! resends by itself, so their counts are exact.
//!
//! To use your own source, request builder, response mapper or sink, see [`run::Runner`] and
//! `examples/custom_parts.rs`.
#![warn(missing_docs)]

mod cli;
mod config;
mod file_lock;
pub mod files;
mod http;
mod json_path;
pub mod load;
pub mod run;
mod run_history;
pub mod store;
mod template;
mod value;

pub use ::http::{HeaderName, Method};
pub use cli::main;
pub use config::{Config, SinkChoice, SourceChoice};
pub use http::{ClientOptions, FailureKind, Request, Response};
pub use json_path::JsonPath;
pub use run_history::Identity;
pub use upstream::{BaseUrl, Trust};
pub use value::{Column, Kind, Row, Value};
