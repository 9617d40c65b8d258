//! Which fields cross the gateway (RFC 9110, section 7.6), and which it adds.

use actix_http::Version;
use actix_http::header::{self, HeaderMap, HeaderName, HeaderValue};
use client::Context;
use client::wire::Head;

use crate::caller::{Caller, elements};

const IDENTITY: HeaderName = HeaderName::from_static("x-authenticated-as");

fn via(version: Version) -> HeaderValue {
    match version {
        Version::HTTP_10 => const { HeaderValue::from_static("1.0 breakwater") },
        _ => const { HeaderValue::from_static("1.1 breakwater") },
    }
}

fn is_hop_by_hop(name: &str) -> bool {
    matches!(
        name,
        "connection"
            | "keep-alive"
            | "proxy-authenticate"
            | "proxy-authorization"
            | "proxy-connection"
            | "te"
            | "trailer"
            | "transfer-encoding"
            | "upgrade"
    )
}

/// Whether the field says where a request came from.
fn tells_origin(name: &str) -> bool {
    name.starts_with("x-forwarded-")
        || matches!(name, "forwarded" | "x-real-ip" | "x-original-url" | "x-rewrite-url")
}

/// Tells which of the caller's fields go no further.
fn stops_here(caller: &Caller<'_>) -> impl Fn(&HeaderName) -> bool {
    let (named, secret) = (
        elements(&caller.head.headers, &header::CONNECTION),
        caller.identity.and_then(|identity| identity.secret_field.as_ref()),
    );
    move |field| {
        let name = field.as_str();
        // Servers in the CGI tradition read `_` as `-`.
        let disguised = name.contains('_').then(|| name.replace('_', "-"));
        is_hop_by_hop(name)
            || matches!(name, "host" | "content-length" | "expect" | "x-authenticated-as")
            || matches!(name, "x-forwarded-for" | "x-forwarded-host" | "x-forwarded-proto")
            || (!caller.trusted && tells_origin(name))
            || disguised.is_some_and(|name| tells_origin(&name) || name == IDENTITY.as_str())
            || Context::writes(field)
            || Some(field) == secret
            || named.clone().any(|named| named.eq_ignore_ascii_case(name.as_bytes()))
    }
}

/// Whether the upstream sees in `field` what the caller sent in it, or nothing if it sent nothing.
pub(crate) fn arrives_as_sent(caller: &Caller<'_>, field: &HeaderName) -> bool {
    let ours = field == header::X_FORWARDED_FOR || Context::writes(field);
    !(ours || caller.head.headers.contains_key(field) && stops_here(caller)(field))
}

/// Writes the caller's end-to-end fields that are `wanted`, then the gateway's own.
pub(crate) fn write_request(
    out: &mut Head<'_>,
    caller: &Caller<'_>,
    wanted: impl Fn(&str) -> bool,
) {
    let dropped = stops_here(caller);
    for (field, value) in &caller.head.headers {
        if !dropped(field) && wanted(field.as_str()) {
            out.field(field, value);
        }
    }
    out.field(&header::VIA, &via(caller.head.version));
    write_origin(out, caller);
    if let Some(identity) = caller.identity {
        out.field(&IDENTITY, &identity.name);
    }
}

fn write_origin(out: &mut Head<'_>, caller: &Caller<'_>) {
    if caller.forwarded(&header::X_FORWARDED_FOR).is_some() {
        // One line, because many servers read only the first.
        let hops = caller.head.headers.get_all(header::X_FORWARDED_FOR).chain([&caller.peer.text]);
        let hops: Vec<_> = hops.map(HeaderValue::as_bytes).collect();
        let hops = HeaderValue::from_bytes(&hops.join(&b", "[..]));
        out.field(&header::X_FORWARDED_FOR, hops.as_ref().unwrap_or(&caller.peer.text));
    } else {
        out.field(&header::X_FORWARDED_FOR, &caller.peer.text);
    }
    let (scheme, host) = origin(caller);
    out.field(&header::X_FORWARDED_PROTO, scheme);
    if let Some(host) = host {
        out.field(&header::X_FORWARDED_HOST, host);
    }
}

/// The scheme and the host that the client used.
pub(crate) fn origin<'a>(caller: &Caller<'a>) -> (&'a HeaderValue, Option<&'a HeaderValue>) {
    static SCHEMES: [HeaderValue; 2] =
        [HeaderValue::from_static("http"), HeaderValue::from_static("https")];
    let scheme = caller
        .forwarded(&header::X_FORWARDED_PROTO)
        .unwrap_or(&SCHEMES[usize::from(caller.peer.secure)]);
    (
        scheme,
        caller
            .forwarded(&header::X_FORWARDED_HOST)
            .or_else(|| caller.head.headers.get(header::HOST)),
    )
}

/// Leaves an upstream's end-to-end fields, and adds `Via`.
pub(crate) fn clean_response(headers: &mut HeaderMap, version: Version) {
    let named = elements(headers, &header::CONNECTION)
        .filter(|name| !name.eq_ignore_ascii_case(b"keep-alive"));
    let named: Vec<_> = named.filter_map(|name| HeaderName::from_bytes(name).ok()).collect();
    headers.retain(|name, _| !is_hop_by_hop(name.as_str()) && !named.contains(name));
    headers.append(header::VIA, via(version));
}
