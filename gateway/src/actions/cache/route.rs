//! A route's use of the cache.

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use http::{Method, StatusCode};
use upstream::Blame;

use super::directives::Directives;
use super::fetch::{Fetch, Origin, Source};
use super::lookup::Lookup;
use super::status::CacheStatus;
use super::store::{Store, key_of};
use crate::config::route::CacheSettings;
use crate::message::{Error, RequestContext, Response};

pub(in crate::actions) struct Cached(Arc<Source>);

impl Cached {
    /// `identity` is whatever decides where the route's responses come from.
    pub(in crate::actions) fn new(
        settings: CacheSettings,
        store: &Arc<Store>,
        origin: Arc<dyn Origin>,
        identity: impl Hash,
    ) -> Self {
        store.is_in_use.store(true, Relaxed);
        let id = foldhash::quality::FixedState::default().hash_one((settings, identity));
        Self(Arc::new(Source { settings, store: store.clone(), origin, id }))
    }

    /// `None` if the request is to be passed on as if there were no cache.
    pub(in crate::actions) async fn serve(
        &self,
        request: &RequestContext,
    ) -> Option<Result<Response, Error>> {
        let (Source { store, id, .. }, headers) = (&*self.0, &request.head.headers);
        let is_identified = request.identity.is_some() || request.connection.certificate.is_some();
        let (mut is_authorized, mut wants_range, mut asked) =
            (is_identified, false, Directives::default());
        for name in headers.keys() {
            match name.as_str() {
                // Nothing says that a response to these is personal, so none is shared.
                "cookie" | "x-api-key" if request.identity.is_none() => return None,
                "if-match" | "if-unmodified-since" | "upgrade" => return None,
                "authorization" => is_authorized = true,
                "range" => wants_range = true,
                "cache-control" => asked = Directives::of(headers),
                _ => {}
            }
        }
        if !matches!(request.head.method, Method::GET | Method::HEAD) || asked.no_store {
            return None;
        }
        let (key, now) = (key_of(request, request.target()), request.began);
        let resource = store.get(&key);
        let stored = resource
            .iter()
            .flat_map(|resource| &resource.variants)
            .find(|entry| entry.suits(*id, headers));
        let stored = stored.filter(|entry| !is_authorized || entry.freshness.is_for_authorized);
        if let Some(entry) = stored.filter(|entry| entry.freshness.is_fresh(entry.age(now), &asked))
        {
            return Some(Ok(store.mark(CacheStatus::Hit, request, entry.response(headers, now))));
        }
        if asked.only_if_cached {
            let error = Error::new(StatusCode::GATEWAY_TIMEOUT, "the response is not in the cache");
            return Some(Err(
                error.map(|problem| problem.code("not_cached").blaming(Blame::Caller))
            ));
        }
        // Fetching the whole of a large file for one range of it would be far slower.
        if request.head.method == Method::HEAD || (wants_range && stored.is_none()) {
            return None;
        }
        let (writes, stale) = (store.writes(&key).load(SeqCst), stored.cloned());
        let fetch = Box::new(Fetch {
            source: self.0.clone(),
            key,
            writes,
            stale,
            is_authorized,
            request: request.detached(),
        });
        Box::pin(Lookup { store, request, asked, resource, fetch }.finish()).await
    }

    /// Marks the response to a request that [`serve`](Self::serve) left to be passed on.
    pub(in crate::actions) fn bypassed(
        &self,
        request: &RequestContext,
        response: Response,
    ) -> Response {
        self.0.store.mark(CacheStatus::Bypass, request, response)
    }
}
