//! The public listeners: accepting, TLS, HTTP/1.1 and HTTP/2 on hyper, draining and upgrades.

mod accept;
mod body;
mod connection;
mod inherited;
mod server;
mod service;
pub(crate) mod upgrade;
mod watchdog;
mod worker;
mod worker_state;

pub(crate) use inherited::Inherited;
pub(crate) use server::Server;
