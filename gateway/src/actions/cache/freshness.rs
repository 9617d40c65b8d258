//! RFC 9111's rules on what may be stored, and for how long it may serve.

use std::time::{Duration, SystemTime};

use http::StatusCode;
use http::header::{self, HeaderMap, HeaderName};

use super::directives::Directives;
use crate::config::route::CacheSettings;
use crate::message::headers::{elements, is_event_stream};

#[derive(Clone, Copy)]
pub(super) struct Freshness {
    fresh_for: Duration,
    while_revalidating: Duration,
    on_error: Duration,
    /// Whether it may be stored from, and served to, requests with credentials.
    pub(super) is_for_authorized: bool,
}

impl Freshness {
    /// `None` if a shared cache must not store the response, or would gain nothing by it.
    pub(super) fn of(
        status: StatusCode,
        headers: &HeaderMap,
        route: &CacheSettings,
        now: SystemTime,
    ) -> Option<Self> {
        let said = Directives::of_response(headers);
        // `must-understand` comes with a `no-store` that is meant for caches that do not.
        let is_forbidden =
            if said.must_understand { status.canonical_reason().is_none() } else { said.no_store };
        let is_unshareable = is_forbidden
            || said.private
            || headers.contains_key(header::SET_COOKIE)
            || elements(headers, &header::VARY)
                .any(|name| name == b"*" || HeaderName::from_bytes(name).is_err())
            || is_event_stream(headers);
        let stated = said.lifetime(headers, now);
        let is_storable = match status.as_u16() {
            200 | 203 | 204 | 300 | 301 | 308 | 404 | 410 => true,
            // These answer one request's conditions, or RFC 6585 forbids storing them.
            ..200 | 206 | 304 | 412 | 416 | 428 | 429 | 431 | 511 => false,
            _ => stated.is_some(),
        };
        // `s-maxage` forbids stale responses, unless the response itself allows them.
        let stale = |said_so: Option<Duration>, default: Duration| match said_so {
            _ if said.no_cache || said.must_revalidate || said.proxy_revalidate => Duration::ZERO,
            None if said.shared_max_age.is_some() || status.is_server_error() => Duration::ZERO,
            _ => said_so.unwrap_or(default),
        };
        let freshness = Self {
            fresh_for: if said.no_cache { Duration::ZERO } else { stated.unwrap_or(route.ttl) },
            while_revalidating: stale(said.stale_while_revalidate, route.stale_while_revalidate),
            on_error: stale(said.stale_if_error, route.stale_if_error),
            is_for_authorized: said.allows_sharing_authorized(),
        };
        let times = [freshness.fresh_for, freshness.while_revalidating, freshness.on_error];
        let has_validator =
            headers.contains_key(header::ETAG) || headers.contains_key(header::LAST_MODIFIED);
        let is_useful = times.iter().any(|time| !time.is_zero()) || has_validator;
        (is_storable && is_useful && !is_unshareable).then_some(freshness)
    }

    pub(super) fn is_fresh(&self, age: Duration, asked: &Directives) -> bool {
        let is_young_enough = asked.max_age.is_none_or(|most| age <= most);
        !asked.no_cache
            && is_young_enough
            && age + asked.min_fresh.unwrap_or_default() < self.fresh_for
    }

    pub(super) fn serves_while_revalidating(&self, age: Duration, asked: &Directives) -> bool {
        let is_indifferent =
            !asked.no_cache && asked.max_age.is_none() && asked.min_fresh.is_none();
        is_indifferent && age.saturating_sub(self.fresh_for) < self.while_revalidating
    }

    pub(super) fn serves_on_error(&self, age: Duration) -> bool {
        age < self.fresh_for.saturating_add(self.on_error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fresh_for(status: u16, headers: &[(&'static str, &'static str)]) -> Option<u64> {
        let headers = headers
            .iter()
            .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
            .collect();
        let now = SystemTime::UNIX_EPOCH;
        Some(
            Freshness::of(status.try_into().unwrap(), &headers, &CacheSettings::default(), now)?
                .fresh_for
                .as_secs(),
        )
    }

    #[test]
    fn the_most_specific_valid_statement_decides() {
        let (control, cdn) = ("cache-control", "cdn-cache-control");
        assert_eq!(fresh_for(200, &[("expires", "Thu, 01 Jan 1970 00:01:00 GMT")]), Some(60));
        assert_eq!(fresh_for(200, &[(control, "no-store"), (cdn, "max-age=9")]), Some(9));
        assert_eq!(fresh_for(200, &[(control, "max-age=5"), (cdn, "no-store")]), None);
        assert_eq!(fresh_for(200, &[(control, "max-age=5"), (cdn, "max-age=9, &&")]), Some(5));
        assert_eq!(fresh_for(200, &[(control, "max-age=5, no-store, must-understand")]), Some(5));
        assert_eq!(fresh_for(599, &[(control, "max-age=5, must-understand")]), None);
        for (status, expected) in
            [(299, Some(5)), (403, Some(5)), (503, Some(5)), (206, None), (429, None)]
        {
            assert_eq!(fresh_for(status, &[(control, "max-age=5")]), expected, "{status}");
        }
    }
}
