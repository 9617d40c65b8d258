//! Asks the origin for a cached route, and stores what may be stored.

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use futures_util::future::LocalBoxFuture;
use http::StatusCode;
use http::header::{self, HeaderMap, HeaderName};
use http::response::Parts;

use super::entry::{Entry, Timing};
use super::freshness::Freshness;
use super::store::{Fetched, Key, LARGEST_ENTRY, Store};
use crate::config::route::CacheSettings;
use crate::message::headers::{FORWARDED_HOST, FORWARDED_PROTO, elements, remove_where};
use crate::message::{Error, RequestContext, Response};
use crate::upstream::Buffering;
use crate::upstream::headers::arrives_as_sent;

/// Where a cached route's responses come from.
pub(in crate::actions) trait Origin: Send + Sync {
    /// Makes a GET for `request`.
    fn fetch<'a>(
        &'a self,
        request: &'a RequestContext,
        edit_headers: &'a dyn Fn(&mut HeaderMap),
        buffering: &'a dyn Fn(&Parts) -> Buffering,
    ) -> LocalBoxFuture<'a, Result<Response, Error>>;
}

pub(super) struct Source {
    pub(super) settings: CacheSettings,
    pub(super) store: Arc<Store>,
    pub(super) origin: Arc<dyn Origin>,
    pub(super) id: u64,
}

/// A fetch that owns all that it needs, so that it can outlive the request that began it.
pub(super) struct Fetch {
    pub(super) source: Arc<Source>,
    pub(super) key: Key,
    pub(super) writes: u64,
    pub(super) stale: Option<Arc<Entry>>,
    pub(super) is_authorized: bool,
    pub(super) request: RequestContext,
}

impl Fetch {
    /// Gives what everyone who waited may know, and the response if it is for this client alone.
    pub(super) async fn run(self: Box<Self>) -> (Fetched, Option<Response>) {
        let asked = Instant::now();
        let (mut head, mut body) = match self.ask().await {
            Ok(response) => response.into_parts(),
            Err(error) => return (Fetched::Failed(error), None),
        };
        let timing = Timing { asked, received: Instant::now(), date: SystemTime::now() };
        // An error says nothing about the resource, so what is stored stays. It is itself stored
        // only if it asks to be, and no stored response can cover it.
        let is_error = head.status.is_server_error() || matches!(head.status.as_u16(), 408 | 429);
        let is_covered = self
            .stale
            .as_ref()
            .is_some_and(|stale| stale.freshness.serves_on_error(stale.age(timing.received)));
        if is_error && (is_covered || self.freshness(&head, timing.date).is_none()) {
            return (Fetched::ServerError, Some(Response::from_parts(head, body)));
        }
        let confirmed = self.stale.as_ref().filter(|_| head.status == StatusCode::NOT_MODIFIED);
        if let Some(stale) = confirmed {
            inherit(&mut head.headers, &stale.headers);
            (head.status, body) = (stale.status, stale.body.clone().into());
        }
        let (Source { store, id, .. }, sent) = (&*self.source, &self.request.head.headers);
        let entry = self.freshness(&head, timing.date).and_then(|freshness| {
            let whole = body.whole().filter(|whole| whole.len() <= LARGEST_ENTRY)?;
            let whole = if confirmed.is_some() { whole.clone() } else { store.own(whole)? };
            Some(Arc::new(Entry::new(&head, whole, freshness, *id, sent, timing)))
        });
        // One client's personal response must not displace the one that others share.
        if entry.is_some() || !self.is_authorized || self.stale.is_some() {
            store.put(&self.key, (*id, sent), entry.clone(), self.writes, timing.received);
        }
        match entry {
            Some(entry) if confirmed.is_some() => (Fetched::Confirmed(entry), None),
            Some(entry) => (Fetched::Stored(entry), None),
            None => (Fetched::Unshared, Some(Response::from_parts(head, body))),
        }
    }

    /// Variants are told apart by what clients send, so a response that varies by something else,
    /// such as the address that the gateway adds, cannot be stored.
    fn freshness(&self, head: &Parts, now: SystemTime) -> Option<Freshness> {
        let is_in_key = |name: &HeaderName| {
            name == header::HOST || name == FORWARDED_HOST || name == FORWARDED_PROTO
        };
        let mut varied = elements(&head.headers, &header::VARY)
            .filter_map(|name| HeaderName::from_bytes(name).ok());
        let is_told_apart =
            varied.all(|name| is_in_key(&name) || arrives_as_sent(&self.request, &name));
        let freshness = Freshness::of(head.status, &head.headers, &self.source.settings, now);
        freshness.filter(|freshness| {
            is_told_apart && (!self.is_authorized || freshness.is_for_authorized)
        })
    }

    /// The client's own conditions are left out, since the cache needs a body and applies them itself.
    async fn ask(&self) -> Result<Response, Error> {
        let edit_headers = |headers: &mut HeaderMap| {
            remove_where(headers, |name| name.as_str().starts_with("if-") || name == header::RANGE);
            for (validator, condition) in [
                (header::ETAG, header::IF_NONE_MATCH),
                (header::LAST_MODIFIED, header::IF_MODIFIED_SINCE),
            ] {
                let value = self.stale.as_ref().and_then(|stale| stale.headers.get(validator));
                headers.extend(value.map(|value| (condition, value.clone())));
            }
        };
        let buffering = |head: &Parts| match self.freshness(head, SystemTime::now()) {
            Some(_) => Buffering::IfPrompt(LARGEST_ENTRY),
            None => Buffering::None,
        };
        self.source.origin.fetch(&self.request, &edit_headers, &buffering).await
    }
}

/// Completes a 304's headers with the stored ones that it does not replace (RFC 9111, section 3.2).
fn inherit(update: &mut HeaderMap, stored: &HeaderMap) {
    // The stored body decides its own coding and length, and the stored date would make it old at once.
    update.remove(header::CONTENT_ENCODING);
    update.remove(header::CONTENT_LENGTH);
    let kept: Vec<_> = stored
        .iter()
        .filter(|(name, _)| *name != header::DATE && !update.contains_key(*name))
        .collect();
    for (name, value) in kept {
        update.append(name, value.clone());
    }
}
