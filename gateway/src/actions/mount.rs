//! Makes an application work under the gateway's address and a route's prefix, by mapping the
//! locations and cookie paths in its responses back to what the client used.

use http::header::{
    CONTENT_LOCATION, Entry, HeaderMap, HeaderName, HeaderValue, LOCATION, SET_COOKIE,
};
use upstream::BaseUrl;

use crate::message::RequestContext;
use crate::message::headers::FORWARDED_PREFIX;
use crate::message::path::below;

/// A path as the client sees it, and as the upstream does below its server's own path.
pub(super) struct Mount<'a> {
    pub(super) outer: &'a str,
    pub(super) inner: String,
    /// Whether the paths below these two correspond too.
    pub(super) is_prefix: bool,
}

impl Mount<'_> {
    /// For a route that does not rewrite.
    pub(super) const ROOT: Mount<'static> =
        Mount { outer: "", inner: String::new(), is_prefix: true };

    /// Tells the upstream which prefix was taken off, so that it can write links that keep it.
    pub(super) fn announce(&self, request: &RequestContext, headers: &mut HeaderMap) {
        let stripped =
            self.outer.strip_suffix(self.inner.trim_end_matches('/')).filter(|_| self.is_prefix);
        let Some(stripped) =
            stripped.map(one_leading_slash).filter(|stripped| !stripped.is_empty())
        else {
            return;
        };
        let earlier = request.forwarded(&FORWARDED_PREFIX).map_or(&[][..], HeaderValue::as_bytes);
        if let Ok(prefix) = HeaderValue::from_bytes(
            &[earlier.strip_suffix(b"/").unwrap_or(earlier), stripped.as_bytes()].concat(),
        ) {
            headers.insert(&FORWARDED_PREFIX, prefix);
        }
    }

    pub(super) fn map_back(
        &self,
        request: &RequestContext,
        server: &BaseUrl,
        headers: &mut HeaderMap,
    ) {
        if !headers.keys().any(|name| matches!(*name, LOCATION | CONTENT_LOCATION | SET_COOKIE)) {
            return;
        }
        for name in [LOCATION, CONTENT_LOCATION] {
            edit_each(headers, name, |location| self.location(request, server, location));
        }
        edit_each(headers, SET_COOKIE, |cookie| self.cookie(server, cookie));
    }

    /// The client's path for one of the upstream's, which may be followed by a query.
    fn path(&self, server: &BaseUrl, path: &str) -> Option<String> {
        let (inner, outer) =
            ([server.prefix(), &self.inner].concat(), one_leading_slash(self.outer));
        let rest = below(path, &inner)?;
        if !self.is_prefix {
            let query = rest.strip_prefix('/').filter(|_| inner.ends_with('/')).unwrap_or(rest);
            return (query.is_empty() || query.starts_with(['?', '#']))
                .then(|| [outer, query].concat());
        }
        // An application that knows its prefix has written it already.
        let is_aware =
            outer.len() > inner.trim_end_matches('/').len() && below(path, outer).is_some();
        let slash = if outer.is_empty() && !rest.starts_with('/') { "/" } else { "" };
        // A path that starts with two slashes would name another host.
        Some([outer, slash, rest].concat()).filter(|mapped| !is_aware && !mapped.starts_with("//"))
    }

    fn location(
        &self,
        request: &RequestContext,
        server: &BaseUrl,
        location: &str,
    ) -> Option<String> {
        if location.starts_with('/') && !location.starts_with("//") {
            return self.path(server, location);
        }
        let (scheme, rest) = location.split_once("//")?;
        let scheme =
            scheme.strip_suffix(':').or(scheme.is_empty().then_some(server.url().scheme()))?;
        let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let (public_scheme, public_host) = request.origin();
        let (public_scheme, public_host) =
            (public_scheme.to_str().ok()?, public_host?.to_str().ok()?);
        let is_server = authority.eq_ignore_ascii_case(server.authority());
        if !matches!(scheme, "http" | "https")
            || !(is_server || authority.eq_ignore_ascii_case(public_host))
        {
            return None;
        }
        // An application that sends its client on to HTTPS means it.
        let means_https = scheme == "https" && !(is_server && server.is_https());
        let scheme = if means_https { scheme } else { public_scheme };
        Some(format!(
            "{scheme}://{public_host}{}",
            self.path(server, path).as_deref().unwrap_or(path)
        ))
    }

    fn cookie(&self, server: &BaseUrl, cookie: &str) -> Option<String> {
        let mut parts = cookie.split(';');
        let mut mapped = parts.next()?.to_owned();
        // Browsers refuse a `__Host-` cookie whose path is not `/`.
        let moves = self.is_prefix && !mapped.trim_start().starts_with("__Host-");
        for attribute in parts {
            let (name, value) = attribute
                .split_once('=')
                .map_or(("", ""), |(name, value)| (name.trim(), value.trim()));
            let path = (moves && name.eq_ignore_ascii_case("path"))
                .then(|| self.path(server, value))
                .flatten();
            match path {
                // `Path=/` covers the prefix itself, and `Path=/prefix/` would not.
                Some(path) if value == "/" && path.len() > 1 => {
                    mapped += &format!("; Path={}", path.trim_end_matches('/'))
                }
                Some(path) => mapped += &format!("; Path={path}"),
                None if name.eq_ignore_ascii_case("domain")
                    && Some(value) == server.url().host_str()
                    && is_internal(value) => {}
                None => mapped += &format!(";{attribute}"),
            }
        }
        Some(mapped)
    }
}

/// A browser would refuse a cookie for an address or a one-word name that it did not ask.
fn is_internal(host: &str) -> bool {
    !host.contains('.') || host.parse::<std::net::IpAddr>().is_ok()
}

fn one_leading_slash(path: &str) -> &str {
    let slashes = path.len() - path.trim_start_matches('/').len();
    &path[slashes.saturating_sub(1)..]
}

fn edit_each(headers: &mut HeaderMap, name: HeaderName, edit: impl Fn(&str) -> Option<String>) {
    let Entry::Occupied(mut lines) = headers.entry(name) else { return };
    for line in lines.iter_mut() {
        if let Some(edited) = str::from_utf8(line.as_bytes())
            .ok()
            .and_then(&edit)
            .and_then(|edited| HeaderValue::from_bytes(edited.as_bytes()).ok())
        {
            *line = edited;
        }
    }
}
