//! Asks the upstream for a cached route, and stores what may be stored.

use std::sync::Arc;
use std::time::Instant;

use actix_http::header::{self, HeaderMap, HeaderName};
use actix_http::{Method, RequestHead, ResponseHead, StatusCode};
use bytes::Bytes;
use client::wire::Head;
use client::{Context, Incoming, Outgoing};

use super::entry::{Entry, Terms};
use super::store::{Key, LARGEST_ENTRY};
use super::{Cached, Fetched, Store};
use crate::answer::Answer;
use crate::caller::{Caller, Peer, content_length, elements};
use crate::proxy::{self, Proxy, fields};

/// A fetch that owns all that it needs, so that it can outlive the request that began it.
pub(super) struct Fetch {
    pub(super) route: Cached,
    pub(super) store: Arc<Store>,
    pub(super) proxy: Arc<Proxy>,
    pub(super) key: Key,
    pub(super) writes: u64,
    pub(super) stale: Option<Arc<Entry>>,
    pub(super) head: RequestHead,
    pub(super) peer: Peer,
    pub(super) trusted: bool,
    pub(super) context: Context,
}

impl Fetch {
    /// Gives what everyone who waited may know, and the answer if it is for this caller alone.
    pub(super) async fn run(self) -> (Fetched, Option<Answer>) {
        let asked = Instant::now();
        let mut incoming = match self.ask().await {
            Ok(incoming) => incoming,
            Err(problem) => return (Fetched::Failed(problem), None),
        };
        let Incoming { head, body } = &mut incoming;
        // These say nothing about the resource, so what is stored stays.
        if head.status.is_server_error() || matches!(head.status.as_u16(), 408 | 429) {
            return (Fetched::ServerError, Some(proxy::relay(incoming, &Method::GET)));
        }
        let mut headers = head.headers.clone();
        fields::clean_response(&mut headers, head.version);
        let confirmed = self.stale.as_ref().filter(|_| head.status == StatusCode::NOT_MODIFIED);
        let (status, whole) = match confirmed {
            Some(stale) => {
                inherit(&mut headers, &stale.headers);
                (stale.status, Some(stale.body.clone()))
            }
            None => (
                head.status,
                body.whole()
                    .filter(|body| body.len() <= LARGEST_ENTRY)
                    .map(|body| Bytes::copy_from_slice(body)),
            ),
        };
        let entry = self.terms(status, &headers).zip(whole);
        let entry = entry.map(|(terms, body)| {
            Arc::new(Entry::new(status, &headers, body, terms, &self.head.headers, asked))
        });
        self.store.put(
            &self.key,
            self.route.origin,
            &self.head.headers,
            entry.clone(),
            self.writes,
        );
        match (entry, confirmed) {
            (Some(entry), Some(_)) => (Fetched::Confirmed(entry), None),
            (Some(entry), None) => (Fetched::Stored(entry), None),
            // The 304 has made it private, and the caller did not ask for a 304.
            (None, Some(stale)) => (
                Fetched::Unshared,
                Some(crate::answer::with_headers(
                    crate::answer::whole(status, stale.body.clone()),
                    headers,
                )),
            ),
            (None, None) => (Fetched::Unshared, Some(proxy::relay(incoming, &Method::GET))),
        }
    }

    /// Variants are told apart by what callers send, so an answer that varies by something else,
    /// such as the address that the gateway adds, cannot be stored.
    fn terms(&self, status: StatusCode, headers: &HeaderMap) -> Option<Terms> {
        let in_key = [header::HOST, header::X_FORWARDED_HOST, header::X_FORWARDED_PROTO];
        let told_apart = elements(headers, &header::VARY)
            .filter_map(|name| HeaderName::from_bytes(name).ok())
            .all(|name| in_key.contains(&name) || fields::arrives_as_sent(&self.caller(), &name));
        Terms::of(status, headers, &self.route.settings).filter(|_| told_apart)
    }

    fn caller(&self) -> Caller<'_> {
        Caller {
            head: &self.head,
            peer: &self.peer,
            trusted: self.trusted,
            context: &self.context,
            identity: None,
        }
    }

    /// The caller's own conditions are left out: the cache needs a body, and applies them itself.
    async fn ask(&self) -> Result<Incoming, chassis::Problem> {
        let caller = self.caller();
        let target = self.proxy.target(&caller)?;
        let fields = |head: &mut Head<'_>| {
            fields::write_request(head, &caller, |name| !name.starts_with("if-"));
            for (validator, condition) in [
                (header::ETAG, header::IF_NONE_MATCH),
                (header::LAST_MODIFIED, header::IF_MODIFIED_SINCE),
            ] {
                self.stale
                    .as_ref()
                    .and_then(|stale| stale.headers.get(validator))
                    .inspect(|value| head.field(&condition, value));
            }
        };
        let read_ahead = |head: &ResponseHead| {
            let fits =
                content_length(&head.headers).is_none_or(|length| length <= LARGEST_ENTRY as u64);
            if fits && self.terms(head.status, &head.headers).is_some() { LARGEST_ENTRY } else { 0 }
        };
        let request = Outgoing {
            read_ahead: &read_ahead,
            ..self.proxy.outgoing(&caller, &Method::GET, &target, &fields)
        };
        self.proxy.upstream.send(&request).await
    }
}

/// Completes a 304's fields with the stored ones that it does not replace (RFC 9111, 3.2).
fn inherit(update: &mut HeaderMap, stored: &HeaderMap) {
    // The stored body decides its own coding, and the stored date would make it old at once.
    update.remove(header::CONTENT_ENCODING);
    let kept: Vec<_> = stored
        .iter()
        .filter(|(name, _)| *name != header::DATE && !update.contains_key(*name))
        .collect();
    for (name, value) in kept {
        update.append(name.clone(), value.clone());
    }
}
