//! An API gateway that keeps its clients from noticing a failing replica.
//!
//! A request goes down once and its response comes back once: listener, router, filters, action,
//! and the filters in reverse. Each module imports only those that follow it in this list:
//! `admin`, `listener`, `routing`, `actions`, `filters`, `tls`, `upstream`, `telemetry`,
//! `message` and `config`.

mod actions;
mod admin;
mod cli;
mod config;
mod filters;
mod listener;
mod message;
mod routing;
mod start;
mod telemetry;
mod tls;
mod upstream;

pub use cli::{check, explain, main};
pub use start::{start, start_with};
