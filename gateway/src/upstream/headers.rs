//! Which headers cross the gateway (RFC 9110, section 7.6), and which it adds.

use http::Version;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use upstream::Context;

use crate::message::RequestContext;
use crate::message::headers::{
    FORWARDED_FOR, FORWARDED_HOST, FORWARDED_PROTO, REQUEST_ID, elements, is_hop_by_hop, lists,
};

/// Room for the headers that the gateway adds, so that the map is allocated once.
const ADDED: usize = 8;

fn via(version: Version) -> HeaderValue {
    match version {
        Version::HTTP_10 => const { HeaderValue::from_static("1.0 breakwater") },
        Version::HTTP_2 => const { HeaderValue::from_static("2 breakwater") },
        _ => const { HeaderValue::from_static("1.1 breakwater") },
    }
}

/// Whether the header says where a request came from.
fn tells_origin(name: &str) -> bool {
    name.starts_with("x-forwarded-")
        || matches!(name, "forwarded" | "x-real-ip" | "x-original-url" | "x-rewrite-url")
}

fn tells_identity(name: &str) -> bool {
    matches!(name, "x-authenticated-as" | "x-authenticated-scopes")
}

/// Whether one of the client's headers goes no further, whatever its `Connection` header says.
fn is_dropped(name: &str, is_from_proxy: bool) -> bool {
    // Servers in the CGI tradition read `_` as `-`.
    let disguised = name.contains('_').then(|| name.replace('_', "-"));
    is_hop_by_hop(name)
        || matches!(name, "host" | "content-length" | "expect")
        || matches!(name, "x-forwarded-for" | "x-forwarded-host" | "x-forwarded-proto")
        || tells_identity(name)
        || (!is_from_proxy && tells_origin(name))
        || disguised.is_some_and(|name| tells_origin(&name) || tells_identity(&name))
        || Context::writes(name)
}

/// Whether the upstream sees in `name` what the client sent in it, or nothing if it sent nothing.
pub(crate) fn arrives_as_sent(request: &RequestContext, name: &HeaderName) -> bool {
    let headers = &request.head.headers;
    let is_ours = name == FORWARDED_FOR
        || Context::writes(name.as_str())
        || request.overrides.iter().any(|(overridden, _)| overridden == name);
    let is_lost = is_dropped(name.as_str(), request.is_from_proxy)
        || lists(headers, &header::CONNECTION, name.as_str());
    !(is_ours || headers.contains_key(name) && is_lost)
}

/// The client's end-to-end headers, followed by the gateway's own.
pub(super) fn for_upstream(request: &RequestContext) -> HeaderMap {
    let sent = &request.head.headers;
    let mut headers = HeaderMap::with_capacity(sent.keys_len() + ADDED);
    let (mut has_connection, mut has_te, mut cookies) = (false, false, 0);
    for (name, value) in sent {
        has_connection |= name == header::CONNECTION;
        has_te |= name == header::TE;
        cookies += usize::from(name == header::COOKIE);
        if !is_dropped(name.as_str(), request.is_from_proxy) {
            headers.append(name, value.clone());
        }
    }
    // HTTP/2 clients split their cookies into many lines, and HTTP/1.1 allows only one.
    if cookies > 1
        && let Some(all) = joined(sent.get_all(header::COOKIE).iter(), "; ")
    {
        headers.insert(header::COOKIE, all);
    }
    if has_connection {
        remove_named(&mut headers, names_in_connection(sent));
    }
    if has_te && lists(sent, &header::TE, "trailers") {
        headers.insert(header::TE, HeaderValue::from_static("trailers"));
    }
    headers.append(header::VIA, via(request.head.version));
    // It is one line, because many servers read only the first.
    let own = &request.connection.address_header;
    let hops = request
        .forwarded(&FORWARDED_FOR)
        .and_then(|_| joined(sent.get_all(&FORWARDED_FOR).iter().chain([own]), ", "));
    headers.insert(&FORWARDED_FOR, hops.unwrap_or_else(|| own.clone()));
    let (scheme, host) = request.origin();
    headers.insert(&FORWARDED_PROTO, scheme.clone());
    if let Some(host) = host {
        headers.insert(&FORWARDED_HOST, host.clone());
    }
    headers.insert(&REQUEST_ID, request.request_id.clone());
    headers
}

/// Applies what the route's filters set and removed.
pub(super) fn apply_overrides(request: &RequestContext, headers: &mut HeaderMap) {
    for (name, value) in &request.overrides {
        match value {
            Some(value) => headers.insert(name, value.clone()),
            None => headers.remove(name),
        };
    }
}

fn joined<'a>(
    lines: impl Iterator<Item = &'a HeaderValue>,
    separator: &str,
) -> Option<HeaderValue> {
    let lines: Vec<_> = lines.map(HeaderValue::as_bytes).collect();
    HeaderValue::from_bytes(&lines.join(separator.as_bytes())).ok()
}

fn names_in_connection(headers: &HeaderMap) -> Vec<HeaderName> {
    let named = elements(headers, &header::CONNECTION);
    let named = named.filter(|name| {
        !name.eq_ignore_ascii_case(b"keep-alive") && !name.eq_ignore_ascii_case(b"close")
    });
    named.filter_map(|name| HeaderName::from_bytes(name).ok()).collect()
}

fn remove_named(headers: &mut HeaderMap, names: Vec<HeaderName>) {
    names.iter().for_each(|name| drop(headers.remove(name)));
}

/// Leaves an upstream's end-to-end headers, and adds `Via`.
pub(super) fn clean_response(headers: &mut HeaderMap, version: Version) {
    let named = names_in_connection(headers);
    remove_named(headers, named);
    while let Some(name) = headers.keys().find(|name| is_hop_by_hop(name.as_str())).cloned() {
        headers.remove(name);
    }
    headers.append(header::VIA, via(version));
}
