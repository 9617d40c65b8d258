//! HTTPS for clients: certificates chosen by name, client certificates, and ACME.

mod acme;
mod acme_order;
mod challenges;
mod server;

pub(crate) use acme::Acme;
pub(crate) use server::{ACME_PROTOCOL, client_certificate, server_config};
