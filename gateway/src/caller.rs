//! Who is asking, and for what.

use std::net::IpAddr;

use actix_http::RequestHead;
use actix_http::header::{self, HeaderName, HeaderValue};
use client::Context;

/// What a connection's requests have in common.
#[derive(Clone)]
pub(crate) struct Peer {
    pub(crate) address: IpAddr,
    /// The address, as `X-Forwarded-For` needs it.
    pub(crate) text: HeaderValue,
    pub(crate) secure: bool,
}

impl Peer {
    pub(crate) fn new(address: Option<std::net::SocketAddr>, secure: bool) -> Self {
        let address = address.map_or(IpAddr::from([0; 4]), |address| address.ip().to_canonical());
        Self { address, text: address.to_string().try_into().expect("an address is ASCII"), secure }
    }
}

/// Who a route's auth has found the caller to be.
#[derive(Clone)]
pub(crate) struct Identity {
    /// An API key's name, or a token's subject.
    pub(crate) name: HeaderValue,
    /// The field with the API key, which the upstream must not see.
    pub(crate) secret_field: Option<HeaderName>,
}

#[derive(Clone, Copy)]
pub(crate) struct Caller<'a> {
    pub(crate) head: &'a RequestHead,
    pub(crate) peer: &'a Peer,
    /// Whether the peer is a listed proxy.
    pub(crate) trusted: bool,
    pub(crate) context: &'a Context,
    pub(crate) identity: Option<&'a Identity>,
}

impl<'a> Caller<'a> {
    pub(crate) fn target(&self) -> &'a str {
        self.head
            .uri
            .path_and_query()
            .map(|target| target.as_str())
            .filter(|target| target.starts_with('/'))
            .unwrap_or("/")
    }

    /// A field that is believed only from a listed proxy.
    pub(crate) fn forwarded(&self, name: &HeaderName) -> Option<&'a HeaderValue> {
        self.trusted.then(|| self.head.headers.get(name))?
    }
}

/// The name in a `Host` field, with no port and no final dot.
pub(crate) fn host_name(authority: &str) -> &str {
    // The first colon ends it, as it does for the servers behind, however many follow.
    let end = match authority.starts_with('[') {
        true => authority.find(']').map(|bracket| bracket + 1),
        false => authority.find(':'),
    };
    authority[..end.unwrap_or(authority.len())].trim_end_matches('.')
}

pub(crate) fn text<'a>(headers: &'a header::HeaderMap, name: &HeaderName) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// The elements of a field that is a list, over all its lines.
pub(crate) fn elements<'a>(
    headers: &'a header::HeaderMap,
    name: &HeaderName,
) -> impl Iterator<Item = &'a [u8]> + Clone + use<'a> {
    let lines = headers.get_all(name).map(HeaderValue::as_bytes);
    lines
        .flat_map(|line| line.split(|byte| *byte == b','))
        .map(<[u8]>::trim_ascii)
        .filter(|element| !element.is_empty())
}

pub(crate) fn content_length(headers: &header::HeaderMap) -> Option<u64> {
    text(headers, &header::CONTENT_LENGTH)?.parse().ok()
}
