use std::sync::Arc;
use std::time::Instant;

use chassis::Problem;
use tokio::sync::oneshot;
use upstream::Blame;

use super::directives::Directives;
use super::entry::Entry;
use super::fetch::Fetch;
use super::status::CacheStatus;
use super::store::{Fetched, Key, Resource, Store};
use crate::message::{Error, RequestContext, Response};

/// A request that the cache could not answer at once.
pub(super) struct Lookup<'a> {
    pub(super) store: &'a Store,
    pub(super) request: &'a RequestContext,
    pub(super) asked: Directives,
    pub(super) resource: Option<Arc<Resource>>,
    pub(super) fetch: Box<Fetch>,
}

impl Lookup<'_> {
    /// Joins or begins a shared fetch, and makes one of its own if that one's response is not for it.
    pub(super) async fn finish(self) -> Option<Result<Response, Error>> {
        let (flight, Self { store, request, asked, resource, fetch }) = (self.flight_key(), self);
        let (headers, stale, origin) =
            (&request.head.headers, fetch.stale.clone(), fetch.source.id);
        let serve = |status, entry: &Entry| {
            Some(Ok(store.mark(status, request, entry.response(headers, Instant::now()))))
        };
        let late = || (Fetched::Failed(Problem::out_of_time().blaming(Blame::Caller).into()), None);
        // Most responses to credentials are personal, and waiting for another's would only delay.
        let is_likely_personal =
            fetch.is_authorized || resource.is_some_and(|resource| resource.passes(request.began));
        let is_authorized = fetch.is_authorized;

        let mut unused = Some(fetch);
        let (mut fetched, mut own) = (Fetched::Unshared, None);
        if stale.is_some() || !is_likely_personal {
            let (sender, mut receiver) = oneshot::channel();
            let shared = store.flights.run_local(flight, || lead(unused.take(), sender));
            let may_be_stale = |entry: &&Arc<Entry>| {
                entry.freshness.serves_while_revalidating(entry.age(request.began), &asked)
            };
            if let Some(entry) = stale.as_ref().filter(may_be_stale) {
                return serve(CacheStatus::Stale, entry);
            }
            (fetched, own) = request.deadline.run(shared).await.map_or_else(
                |_| late(),
                |fetched| (fetched.unwrap_or(Fetched::Unshared), receiver.try_recv().ok()),
            );
        }
        let now = Instant::now();
        let fallback =
            stale.as_ref().filter(|entry| entry.freshness.serves_on_error(entry.age(now)));
        let is_settled = match &fetched {
            // One who joined a fetch may use its response only as they could a stored one.
            Fetched::Stored(entry) | Fetched::Confirmed(entry) => {
                entry.suits(origin, headers)
                    && entry.freshness.is_fresh(entry.age(now), &asked)
                    && (!is_authorized || entry.freshness.is_for_authorized)
            }
            Fetched::Unshared => false,
            Fetched::ServerError => fallback.is_some(),
            Fetched::Failed(_) => true,
        };
        if let Some(fetch) = unused.filter(|_| !is_settled) {
            (fetched, own) = request.deadline.run(fetch.run()).await.unwrap_or_else(|_| late());
        }
        match (fetched, fallback) {
            (Fetched::Stored(entry), _) => serve(CacheStatus::Miss, &entry),
            (Fetched::Confirmed(entry), _) => serve(CacheStatus::Revalidated, &entry),
            (Fetched::ServerError | Fetched::Failed(_), Some(entry)) => {
                serve(CacheStatus::Stale, entry)
            }
            (Fetched::Failed(error), None) => Some(Err(error)),
            (Fetched::Unshared | Fetched::ServerError, _) => {
                own.map(|response| Ok(store.mark(CacheStatus::Miss, request, response)))
            }
        }
    }

    /// Requests share a fetch if they want the same variant, with no write between them.
    fn flight_key(&self) -> Key {
        let Fetch { key, writes, source, .. } = &*self.fetch;
        let mut key = [&key[..], &writes.to_le_bytes(), &source.id.to_le_bytes()].concat();
        let newest = self
            .resource
            .iter()
            .flat_map(|resource| &resource.variants)
            .find(|entry| entry.origin == source.id);
        for (name, _) in newest.iter().flat_map(|entry| &entry.varies) {
            self.request
                .head
                .headers
                .get_all(name)
                .iter()
                .for_each(|value| key.extend(value.as_bytes()));
            key.push(b'\n');
        }
        key
    }
}

async fn lead(fetch: Option<Box<Fetch>>, leader: oneshot::Sender<Response>) -> Fetched {
    let Some(fetch) = fetch else { return Fetched::Unshared };
    let (fetched, own) = fetch.run().await;
    // If the leader has left, its response is dropped.
    drop(own.map(|response| leader.send(response)));
    fetched
}
