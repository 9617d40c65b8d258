use std::sync::Arc;

use chassis::Problem;
use client::Blame;
use tokio::sync::oneshot;

use super::directives::Directives;
use super::entry::Entry;
use super::fetch::Fetch;
use super::store::{Key, Resource};
use super::{Fetched, Store, Use};
use crate::answer::Answer;
use crate::caller::Caller;

/// A request that the cache could not answer at once.
pub(super) struct Lookup<'a> {
    pub(super) store: &'a Arc<Store>,
    pub(super) caller: &'a Caller<'a>,
    pub(super) asked: Directives,
    pub(super) resource: Option<Arc<Resource>>,
    pub(super) fetch: Fetch,
}

impl Lookup<'_> {
    /// Joins or begins a shared fetch, and makes one of its own if that one's answer is not for it.
    pub(super) async fn finish(self) -> Option<Result<Answer, Problem>> {
        let (flight, Self { store, caller, asked, resource, fetch }) = (self.flight_key(), self);
        let (headers, deadline, stale) =
            (&caller.head.headers, caller.context.calls_end(), fetch.stale.clone());
        let serve = |used: Use, entry: &Entry| {
            Some(Ok(used.mark(store, entry.answer(headers, entry.age()))))
        };
        let late = || (Fetched::Failed(Problem::out_of_time().blaming(Blame::Caller)), None);

        let mut unused = Some(fetch);
        let (mut fetched, mut own) = (Fetched::Unshared, None);
        if stale.is_some() || !resource.is_some_and(|resource| resource.passes()) {
            let (sender, mut receiver) = oneshot::channel();
            let landing = store.flights.run_local(flight, || lead(unused.take(), sender));
            if let Some(entry) =
                stale.as_ref().filter(|entry| entry.serves_while_revalidating(entry.age(), &asked))
            {
                return serve(Use::Stale, entry);
            }
            (fetched, own) = deadline.run(landing).await.map_or_else(
                |_| late(),
                |landed| (landed.unwrap_or(Fetched::Unshared), receiver.try_recv().ok()),
            );
        }
        let fallback = stale.as_ref().filter(|entry| entry.serves_on_error(entry.age()));
        let settled = match &fetched {
            // One who joined a fetch may use its answer only as they could a stored one.
            Fetched::Stored(entry) | Fetched::Confirmed(entry) => {
                entry.suits(headers) && entry.is_fresh(entry.age(), &asked)
            }
            Fetched::Unshared => false,
            Fetched::ServerError => fallback.is_some(),
            Fetched::Failed(_) => true,
        };
        if let Some(fetch) = unused.filter(|_| !settled) {
            (fetched, own) = deadline.run(fetch.run()).await.unwrap_or_else(|_| late());
        }
        match (fetched, fallback) {
            (Fetched::Stored(entry), _) => serve(Use::Miss, &entry),
            (Fetched::Confirmed(entry), _) => serve(Use::Revalidated, &entry),
            (Fetched::ServerError | Fetched::Failed(_), Some(entry)) => serve(Use::Stale, entry),
            (Fetched::Failed(problem), None) => Some(Err(problem)),
            (Fetched::Unshared | Fetched::ServerError, _) => {
                own.map(|answer| Ok(Use::Miss.mark(store, answer)))
            }
        }
    }

    /// Requests share a fetch if they want the same variant, with no write between them.
    fn flight_key(&self) -> Key {
        let mut key = [
            &self.fetch.key[..],
            &self.fetch.writes.to_le_bytes(),
            &self.fetch.route.origin.to_le_bytes(),
        ]
        .concat();
        let newest = self.resource.as_ref().and_then(|resource| resource.variants.first());
        for (name, _) in newest.iter().flat_map(|entry| &entry.varies) {
            self.caller.head.headers.get_all(name).for_each(|value| key.extend(value.as_bytes()));
            key.push(b'\n');
        }
        key
    }
}

async fn lead(fetch: Option<Fetch>, leader: oneshot::Sender<Answer>) -> Fetched {
    let Some(fetch) = fetch else { return Fetched::Unshared };
    let (fetched, own) = fetch.run().await;
    // If the leader has left, its answer is dropped.
    drop(own.map(|answer| leader.send(answer)));
    fetched
}
