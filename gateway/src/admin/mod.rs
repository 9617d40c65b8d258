//! The admin listener, on actix-web: the status page, metrics, health, state and controls.

mod access;
mod controls;
mod observe;
mod routes;
mod state;

pub(crate) use observe::observe;
pub(crate) use routes::serve;
