//! `auth`: who may use a route. A client proves who it is with an API key or a signed token, or
//! another service vouches for it.

mod api_keys;
mod filter;
mod forward;
mod jwks;
mod jwt;
mod key;
mod scheme;
mod signatures;

pub(crate) use api_keys::hash_key_from;
pub(super) use filter::Auth;
pub(crate) use scheme::Scheme;

/// Why a scheme does not let a request in.
enum Denial {
    /// The request has no credentials of this kind.
    Missing,
    Invalid(&'static str),
    /// The keys to check it with cannot be had, for this reason.
    Unavailable(String),
}
