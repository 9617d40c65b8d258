//! What a composed response may say about caching. It is never more lenient than any of its parts.

use std::time::{Duration, SystemTime};

use http::header::{self, HeaderMap, HeaderValue};

use crate::actions::cache::Directives;
use crate::message::headers::elements;

pub(super) const NO_STORE: HeaderValue = HeaderValue::from_static("no-store");

/// Writes `Cache-Control` and `Vary`. A part that states no lifetime has the route's `ttl`.
pub(super) fn describe<'a>(
    parts: impl Iterator<Item = &'a HeaderMap>,
    ttl: Duration,
    now: SystemTime,
    out: &mut HeaderMap,
) {
    let (mut lifetime, mut is_public, mut is_strict, mut varied) =
        (Duration::MAX, true, false, Vec::new());
    for headers in parts {
        let said = Directives::of_response(headers);
        if said.no_store
            || said.no_cache
            || said.private
            || headers.contains_key(header::SET_COOKIE)
        {
            return;
        }
        lifetime = lifetime.min(
            said.lifetime(headers, now)
                .unwrap_or(ttl)
                .saturating_sub(Directives::stated_age(headers)),
        );
        is_public &= said.allows_sharing_authorized();
        is_strict |= said.must_revalidate || said.proxy_revalidate;
        varied.extend(elements(headers, &header::VARY).map(<[u8]>::to_ascii_lowercase));
    }
    // A part never gets the client's own value of these two.
    varied.retain(|name| name != b"accept" && name != b"accept-encoding");
    varied.sort();
    varied.dedup();
    let Ok(vary) = HeaderValue::from_bytes(&varied.join(&b", "[..])) else { return };
    if !vary.is_empty() {
        out.insert(header::VARY, vary);
    }
    let control = [(is_public, ", public"), (is_strict, ", proxy-revalidate")]
        .into_iter()
        .filter(|(is_set, _)| *is_set);
    let control = control
        .fold(format!("max-age={}", lifetime.as_secs()), |control, (_, word)| control + word);
    out.insert(header::CACHE_CONTROL, control.try_into().expect("words and digits"));
}
