//! A stored response, and RFC 9111's rules on what may be stored and for how long.

use std::time::{Duration, Instant, SystemTime};

use actix_http::StatusCode;
use actix_http::header::{self, HeaderMap, HeaderName, HeaderValue};
use bytes::Bytes;

use super::Settings;
use super::directives::{Directives, seconds};
use crate::answer::{self, Answer};
use crate::caller::{elements, text};

pub(super) struct Entry {
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    pub(super) body: Bytes,
    /// Each field that `Vary` names, with what the request had in it.
    pub(super) varies: Vec<(HeaderName, Vec<HeaderValue>)>,
    terms: Terms,
    received: Instant,
    age_on_arrival: Duration,
}

/// How long a response may serve.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    fresh_for: Duration,
    while_revalidating: Duration,
    on_error: Duration,
}

fn date(headers: &HeaderMap, name: &HeaderName) -> Option<SystemTime> {
    httpdate::parse_http_date(text(headers, name)?).ok()
}

impl Terms {
    /// `None` if a shared cache must not store the response, or would gain nothing by it.
    pub(super) fn of(status: StatusCode, headers: &HeaderMap, route: &Settings) -> Option<Self> {
        let said = Directives::of(headers);
        let unshareable = said.no_store
            || said.private
            || headers.contains_key(header::SET_COOKIE)
            || elements(headers, &header::VARY)
                .any(|name| name == b"*" || HeaderName::from_bytes(name).is_err())
            || text(headers, &header::CONTENT_TYPE)
                .is_some_and(|kind| kind.starts_with("text/event-stream"));
        let expires = headers.contains_key(header::EXPIRES).then(|| {
            let sent = date(headers, &header::DATE).unwrap_or_else(SystemTime::now);
            date(headers, &header::EXPIRES)
                .and_then(|at| at.duration_since(sent).ok())
                .unwrap_or_default()
        });
        let stated = said.shared_max_age.or(said.max_age).or(expires);
        let storable = match status.as_u16() {
            200 | 203 | 204 | 300 | 301 | 308 | 404 | 410 => true,
            302 | 303 | 307 | 405 | 414 => stated.is_some(),
            _ => false,
        };
        // `s-maxage` forbids stale answers, unless the response itself allows them.
        let stale = |said_so: Option<Duration>, default: Duration| match said.no_cache
            || said.must_revalidate
        {
            true => Duration::ZERO,
            false => said_so.unwrap_or(if said.shared_max_age.is_some() {
                Duration::ZERO
            } else {
                default
            }),
        };
        let terms = Self {
            fresh_for: if said.no_cache { Duration::ZERO } else { stated.unwrap_or(route.ttl) },
            while_revalidating: stale(said.stale_while_revalidate, route.stale_while_revalidate),
            on_error: stale(said.stale_if_error, route.stale_if_error),
        };
        let useful = [terms.fresh_for, terms.while_revalidating, terms.on_error]
            .iter()
            .any(|time| !time.is_zero())
            || headers.contains_key(header::ETAG)
            || headers.contains_key(header::LAST_MODIFIED);
        (storable && useful && !unshareable).then_some(terms)
    }
}

impl Entry {
    /// `asked` is when `request` was sent. Everything is copied, so that it holds no socket buffer.
    pub(super) fn new(
        status: StatusCode,
        fields: &HeaderMap,
        body: Bytes,
        terms: Terms,
        request: &HeaderMap,
        asked: Instant,
    ) -> Self {
        let copy = |value: &HeaderValue| {
            HeaderValue::from_bytes(value.as_bytes()).unwrap_or_else(|_| value.clone())
        };
        let (mut headers, now) =
            (HeaderMap::with_capacity(fields.len_keys() + 3), SystemTime::now());
        for (name, value) in fields
            .iter()
            .filter(|(name, _)| !matches!(**name, header::AGE | header::CONTENT_LENGTH))
        {
            headers.append(name.clone(), copy(value));
        }
        let sent = date(fields, &header::DATE).unwrap_or_else(|| {
            headers.insert(
                header::DATE,
                httpdate::fmt_http_date(now).try_into().expect("a date is ASCII"),
            );
            now
        });
        // `Date` has whole seconds, so a fraction of one is no sign of age.
        let apparent = Duration::from_secs(now.duration_since(sent).unwrap_or_default().as_secs());
        let stated = elements(fields, &header::AGE)
            .next()
            .and_then(|age| seconds(str::from_utf8(age).ok()?));
        let names =
            elements(fields, &header::VARY).filter_map(|name| HeaderName::from_bytes(name).ok());
        Self {
            status,
            varies: names
                .map(|name| (name.clone(), request.get_all(name).map(copy).collect()))
                .collect(),
            headers,
            body,
            terms,
            received: Instant::now(),
            age_on_arrival: apparent.max(stated.unwrap_or_default() + asked.elapsed()),
        }
    }

    pub(super) fn suits(&self, request: &HeaderMap) -> bool {
        self.varies.iter().all(|(name, values)| request.get_all(name).eq(values))
    }

    pub(super) fn age(&self) -> Duration {
        self.age_on_arrival + self.received.elapsed()
    }

    pub(super) fn is_fresh(&self, age: Duration, asked: &Directives) -> bool {
        let young_enough = asked.max_age.is_none_or(|most| age <= most);
        !asked.no_cache
            && young_enough
            && age + asked.min_fresh.unwrap_or_default() < self.terms.fresh_for
    }

    pub(super) fn serves_while_revalidating(&self, age: Duration, asked: &Directives) -> bool {
        let indifferent = !asked.no_cache && asked.max_age.is_none() && asked.min_fresh.is_none();
        indifferent && age.saturating_sub(self.terms.fresh_for) < self.terms.while_revalidating
    }

    pub(super) fn serves_on_error(&self, age: Duration) -> bool {
        age < self.terms.fresh_for.saturating_add(self.terms.on_error)
    }

    pub(super) fn bytes(&self) -> usize {
        // A map entry is about this large, besides its text.
        let fields = self.headers.iter().chain(
            self.varies
                .iter()
                .flat_map(|(name, values)| values.iter().map(move |value| (name, value))),
        );
        self.body.len()
            + 512
            + fields.map(|(name, value)| 160 + name.as_str().len() + value.len()).sum::<usize>()
    }

    /// The stored response, or a 304 if the caller has it already.
    pub(super) fn answer(&self, request: &HeaderMap, age: Duration) -> Answer {
        let status = if self.status == StatusCode::OK && self.is_held_by(request) {
            StatusCode::NOT_MODIFIED
        } else {
            self.status
        };
        let mut answer = answer::whole(status, self.body.clone());
        let headers = answer.headers_mut();
        for (name, value) in &self.headers {
            headers.append(name.clone(), value.clone());
        }
        headers.insert(header::AGE, age.as_secs().into());
        answer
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
