//! A shared HTTP cache (RFC 9111, RFC 5861) for the routes that ask for one.

mod directives;
mod entry;
mod fetch;
mod lookup;
mod store;
mod write;

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use actix_http::header::{HeaderName, HeaderValue};
use actix_http::{Method, StatusCode};
use chassis::Problem;
use client::Blame;
use directives::Directives;
use entry::Entry;
use fetch::Fetch;
use lookup::Lookup;
use serde::Deserialize;
pub(crate) use store::Store;
use store::{Key, key_of};
pub(crate) use write::Write;

use crate::answer::Answer;
use crate::caller::Caller;
use crate::proxy::Proxy;

/// What applies where a response does not say for itself.
#[derive(Clone, Copy, Default, Hash, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    #[serde(with = "humantime_serde")]
    ttl: Duration,
    #[serde(with = "humantime_serde")]
    stale_while_revalidate: Duration,
    #[serde(with = "humantime_serde")]
    stale_if_error: Duration,
}

/// A route's use of the cache.
#[derive(Clone, Copy)]
pub(crate) struct Cached {
    settings: Settings,
    origin: u64,
}

/// How a shared fetch ended.
#[derive(Clone)]
enum Fetched {
    Stored(Arc<Entry>),
    /// A 304 has renewed it.
    Confirmed(Arc<Entry>),
    /// The answer is for the caller that began the fetch, and the others must ask for their own.
    Unshared,
    ServerError,
    Failed(Problem),
}

/// What the cache did for a request.
#[derive(Clone, Copy)]
enum Use {
    Hit,
    Stale,
    Revalidated,
    Miss,
    Bypass,
}

impl Use {
    const ALL: [Self; 5] = [Self::Hit, Self::Stale, Self::Revalidated, Self::Miss, Self::Bypass];

    fn label(self) -> &'static str {
        ["hit", "stale", "revalidated", "miss", "bypass"][self as usize]
    }

    /// Counts it, and says so in `Cache-Status` (RFC 9211).
    fn mark(self, store: &Store, mut answer: Answer) -> Answer {
        const CACHE_STATUS: HeaderName = HeaderName::from_static("cache-status");
        let status = match self {
            Self::Hit => const { HeaderValue::from_static("breakwater; hit") },
            Self::Stale => const { HeaderValue::from_static("breakwater; hit; detail=stale") },
            Self::Revalidated => {
                const { HeaderValue::from_static("breakwater; fwd=stale; fwd-status=304") }
            }
            Self::Miss => const { HeaderValue::from_static("breakwater; fwd=miss") },
            Self::Bypass => const { HeaderValue::from_static("breakwater; fwd=bypass") },
        };
        store.count(self);
        answer.headers_mut().append(CACHE_STATUS, status);
        answer
    }
}

impl Cached {
    /// `origin` is whatever decides where the route's answers come from.
    pub(crate) fn new(settings: Settings, origin: impl Hash) -> Self {
        Self {
            settings,
            origin: foldhash::quality::FixedState::default().hash_one((settings, origin)),
        }
    }

    /// `None` if the request is to be passed on as if there were no cache.
    pub(crate) async fn serve(
        &self,
        store: &Arc<Store>,
        proxy: &Arc<Proxy>,
        caller: &Caller<'_>,
    ) -> Option<Result<Answer, Problem>> {
        let (head, headers) = (caller.head, &caller.head.headers);
        let asked = Directives::of(headers);
        let personal = |name: &HeaderName| {
            matches!(
                name.as_str(),
                "authorization"
                    | "cookie"
                    | "x-api-key"
                    | "range"
                    | "if-match"
                    | "if-unmodified-since"
            )
        };
        if !matches!(head.method, Method::GET | Method::HEAD)
            || asked.no_store
            || headers.keys().any(personal)
        {
            return None;
        }
        let key = key_of(caller, caller.target());
        let resource = store.get(&key, self.origin);
        let stored = resource
            .as_ref()
            .and_then(|resource| resource.variants.iter().find(|entry| entry.suits(headers)));
        if let Some((entry, age)) = stored
            .map(|entry| (entry, entry.age()))
            .filter(|(entry, age)| entry.is_fresh(*age, &asked))
        {
            return Some(Ok(Use::Hit.mark(store, entry.answer(headers, age))));
        }
        if asked.only_if_cached {
            return Some(Err(Problem::new(
                StatusCode::GATEWAY_TIMEOUT,
                "the answer is not in the cache",
            )
            .blaming(Blame::Caller)));
        }
        if head.method == Method::HEAD {
            return None;
        }
        let fetch = self.fetch(store, proxy, caller, key, stored.cloned());
        Box::pin(Lookup { store, caller, asked, resource, fetch }.finish()).await
    }

    /// Marks the answer to a request that [`serve`](Self::serve) left to be passed on.
    pub(crate) fn bypassed(&self, store: &Store, answer: Answer) -> Answer {
        Use::Bypass.mark(store, answer)
    }

    fn fetch(
        &self,
        store: &Arc<Store>,
        proxy: &Arc<Proxy>,
        caller: &Caller<'_>,
        key: Key,
        stale: Option<Arc<Entry>>,
    ) -> Fetch {
        Fetch {
            route: *self,
            store: store.clone(),
            proxy: proxy.clone(),
            writes: store.writes(&key).load(SeqCst),
            key,
            stale,
            head: caller.head.clone(),
            peer: caller.peer.clone(),
            trusted: caller.trusted,
            context: caller.context.without_deadline(),
        }
    }
}
