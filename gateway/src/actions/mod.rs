//! What a route does with a request that has passed its filters.

mod action;
mod build;
pub(crate) mod cache;
mod compose;
mod docs;
mod mirror;
mod mount;
mod proxy;
mod redirect;
mod respond;
mod tunnel;
mod websocket;

pub(crate) use action::Action;
pub(crate) use build::Shared;
pub(crate) use docs::Docs;
pub(crate) use tunnel::Tunnel;
