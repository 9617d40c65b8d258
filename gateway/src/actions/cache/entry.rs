//! A stored response.

use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use http::StatusCode;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};

use super::directives::{Directives, date};
use super::freshness::Freshness;
use super::range;
use crate::message::headers::{REQUEST_ID, elements};
use crate::message::{Response, response};

pub(super) struct Entry {
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    pub(super) body: Bytes,
    /// Each header that `Vary` names, with what the request had in it.
    pub(super) varies: Vec<(HeaderName, Vec<HeaderValue>)>,
    pub(super) freshness: Freshness,
    /// It tells the route and the side of a split that the response came from.
    pub(super) origin: u64,
    received: Instant,
    age_on_arrival: Duration,
}

/// When a response was asked for, and when it came by both clocks.
#[derive(Clone, Copy)]
pub(super) struct Timing {
    pub(super) asked: Instant,
    pub(super) received: Instant,
    pub(super) date: SystemTime,
}

/// The copy holds no socket's buffer.
fn copy(value: &HeaderValue) -> HeaderValue {
    HeaderValue::from_bytes(value.as_bytes()).unwrap_or_else(|_| value.clone())
}

impl Entry {
    pub(super) fn new(
        head: &http::response::Parts,
        body: Bytes,
        freshness: Freshness,
        origin: u64,
        request: &HeaderMap,
        timing: Timing,
    ) -> Self {
        let kept = head.headers.iter().filter(|(name, _)| {
            !matches!(**name, header::AGE | header::CONTENT_LENGTH) && *name != REQUEST_ID
        });
        let mut headers: HeaderMap =
            kept.map(|(name, value)| (name.clone(), copy(value))).collect();
        let sent = date(&headers, &header::DATE).unwrap_or_else(|| {
            headers.insert(
                header::DATE,
                httpdate::fmt_http_date(timing.date).try_into().expect("a date is ASCII"),
            );
            timing.date
        });
        // `Date` has whole seconds, so a fraction of one is no sign of age.
        let apparent =
            Duration::from_secs(timing.date.duration_since(sent).unwrap_or_default().as_secs());
        let names =
            elements(&headers, &header::VARY).filter_map(|name| HeaderName::from_bytes(name).ok());
        Self {
            status: head.status,
            varies: names
                .map(|name| (name.clone(), request.get_all(name).iter().map(copy).collect()))
                .collect(),
            headers,
            body,
            freshness,
            origin,
            received: timing.received,
            age_on_arrival: apparent
                .max(Directives::stated_age(&head.headers) + (timing.received - timing.asked)),
        }
    }

    pub(super) fn suits(&self, origin: u64, request: &HeaderMap) -> bool {
        self.origin == origin
            && self.varies.iter().all(|(name, values)| request.get_all(name).iter().eq(values))
    }

    pub(super) fn age(&self, now: Instant) -> Duration {
        self.age_on_arrival + now.saturating_duration_since(self.received)
    }

    pub(super) fn bytes(&self) -> usize {
        let varied = self
            .varies
            .iter()
            .flat_map(|(name, values)| values.iter().map(move |value| (name, value)));
        // A map entry is about this large, besides its text.
        let headers = self
            .headers
            .iter()
            .chain(varied)
            .map(|(name, value)| 200 + name.as_str().len() + value.len());
        self.body.len() + 512 + headers.sum::<usize>()
    }

    /// The stored response, the range of it that was asked for, or a 304 if the client has it already.
    pub(super) fn response(&self, request: &HeaderMap, now: Instant) -> Response {
        let is_ok = self.status == StatusCode::OK;
        let mut response = match is_ok && self.is_held_by(request) {
            true => response::empty(StatusCode::NOT_MODIFIED),
            false => response::with_status(self.status, self.body.clone()),
        };
        let headers = response.headers_mut();
        headers.clone_from(&self.headers);
        headers.insert(header::AGE, self.age(now).as_secs().into());
        if is_ok && request.contains_key(header::RANGE) && response.status() == StatusCode::OK {
            range::apply(request, &self.body, &mut response);
        }
        response
    }

    fn is_held_by(&self, request: &HeaderMap) -> bool {
        fn opaque(tag: &[u8]) -> &[u8] {
            tag.strip_prefix(b"W/").unwrap_or(tag)
        }
        if request.contains_key(header::IF_NONE_MATCH) {
            let own = self.headers.get(header::ETAG).map(|tag| opaque(tag.as_bytes()));
            return elements(request, &header::IF_NONE_MATCH)
                .any(|tag| tag == b"*" || Some(opaque(tag)) == own);
        }
        let changed = || {
            date(&self.headers, &header::LAST_MODIFIED)
                .or_else(|| date(&self.headers, &header::DATE))
        };
        date(request, &header::IF_MODIFIED_SINCE)
            .is_some_and(|since| changed().is_some_and(|changed| changed <= since))
    }
}
