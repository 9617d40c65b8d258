//! The use case: a joke about someone, from whatever can be had in time.

use std::time::Duration;

use resilience::{Deadline, InvalidSetting, Policy, Retry};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::joke::{Joke, Name};
use crate::sources::{Recent, Source, SourceError};

pub(crate) struct Teller<Names, Jokes> {
    names: Names,
    recent_names: Recent<Name>,
    jokes: Jokes,
    recent_jokes: Recent<Joke>,
    until_there_is_one: Policy,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Told {
    pub(crate) text: String,
    pub(crate) cached_name: bool,
    pub(crate) cached_joke: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("no {part} can be had and none is cached: {cause}")]
pub(crate) struct NothingToTell {
    part: &'static str,
    pub(crate) cause: resilience::Error<SourceError>,
}

impl<Names: Source<Item = Name>, Jokes: Source<Item = Joke>> Teller<Names, Jokes> {
    pub(crate) fn new(
        names: Names,
        recent_names: Recent<Name>,
        jokes: Jokes,
        recent_jokes: Recent<Joke>,
    ) -> Result<Self, InvalidSetting> {
        let retry = Retry::attempts(10).backoff(Duration::from_millis(20), Duration::from_secs(1));
        let until_there_is_one = Policy::builder("teller").retry(retry).build()?;
        Ok(Self { names, recent_names, jokes, recent_jokes, until_there_is_one })
    }

    /// Fetches both parts at once, so that a joke costs one round trip and not two.
    pub(crate) async fn tell(&self, deadline: Deadline) -> Result<Told, NothingToTell> {
        let ((name, cached_name), (joke, cached_joke)) = tokio::try_join!(
            self.obtain("name", &self.names, &self.recent_names, deadline),
            self.obtain("joke", &self.jokes, &self.recent_jokes, deadline),
        )?;
        Ok(Told { text: joke.about(&name), cached_name, cached_joke })
    }

    /// An item, and whether it came from the cache.
    async fn obtain<T: Clone + Serialize + DeserializeOwned>(
        &self,
        part: &'static str,
        source: &impl Source<Item = T>,
        recent: &Recent<T>,
        deadline: Deadline,
    ) -> Result<(T, bool), NothingToTell> {
        let attempt = |_| async {
            match source.fetch().await {
                Ok(item) => {
                    recent.keep(&item);
                    Ok((item, false))
                }
                Err(error) => recent.newest().await.map(|item| (item, true)).ok_or(error),
            }
        };
        match self.until_there_is_one.within(deadline).run(attempt).await {
            Ok(obtained) => Ok(obtained),
            // The deadline may have cut a fetch short, or another request may have cached one since.
            Err(cause) => {
                recent.newest().await.map(|item| (item, true)).ok_or(NothingToTell { part, cause })
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use tokio::time::{Instant, sleep};

    use super::*;

    const ROUND_TRIP: Duration = Duration::from_millis(150);

    /// Answers after a round trip: with its item on the calls that `works` picks.
    struct Scripted<T> {
        item: T,
        works: fn(u32) -> bool,
        calls: Cell<u32>,
    }

    impl<T: Clone> Source for Scripted<T> {
        type Item = T;

        async fn fetch(&self) -> Result<T, SourceError> {
            let call = self.calls.replace(self.calls.get() + 1);
            sleep(ROUND_TRIP).await;
            (self.works)(call).then(|| self.item.clone()).ok_or(SourceError::QuotaSpent)
        }
    }

    fn teller(
        names: fn(u32) -> bool,
        jokes: fn(u32) -> bool,
    ) -> Teller<Scripted<Name>, Scripted<Joke>> {
        let name = Name { first_name: "Uma".into(), last_name: "Quay".into() };
        let names = Scripted { item: name, works: names, calls: 0.into() };
        let jokes =
            Scripted { item: Joke("Chuck Norris wins.".into()), works: jokes, calls: 0.into() };
        Teller::new(names, Recent::names(None), jokes, Recent::jokes(None)).unwrap()
    }

    fn told(cached_name: bool, cached_joke: bool) -> Told {
        Told { text: "Uma Quay wins.".into(), cached_name, cached_joke }
    }

    #[tokio::test(start_paused = true)]
    async fn a_joke_costs_one_round_trip() {
        let started = Instant::now();
        assert_eq!(
            teller(|_| true, |_| true).tell(Deadline::NEVER).await.unwrap(),
            told(false, false)
        );
        assert_eq!(started.elapsed(), ROUND_TRIP);
    }

    #[tokio::test(start_paused = true)]
    async fn each_part_falls_back_on_the_cache_without_a_retry() {
        let teller = teller(|call| call != 1, |call| call != 2);
        for expected in [told(false, false), told(true, false), told(false, true)] {
            assert_eq!(teller.tell(Deadline::NEVER).await.unwrap(), expected);
        }
        assert_eq!((teller.names.calls.get(), teller.jokes.calls.get()), (3, 3));
    }

    #[tokio::test(start_paused = true)]
    async fn with_nothing_cached_only_the_missing_part_is_retried() {
        let teller = teller(|call| call == 3, |_| true);
        assert_eq!(teller.tell(Deadline::NEVER).await.unwrap(), told(false, false));
        assert_eq!((teller.names.calls.get(), teller.jokes.calls.get()), (4, 1));
    }

    #[tokio::test(start_paused = true)]
    async fn retries_end_by_the_deadline() {
        let (started, limit) = (Instant::now(), Duration::from_secs(1));
        let error = teller(|_| false, |_| true).tell(Deadline::after(limit)).await.unwrap_err();
        assert!(error.part == "name" && started.elapsed() <= limit);
    }

    #[tokio::test(start_paused = true)]
    async fn the_cache_serves_a_caller_who_cannot_wait_for_a_fetch() {
        let teller = teller(|_| true, |_| true);
        teller.tell(Deadline::NEVER).await.unwrap();
        assert_eq!(teller.tell(Deadline::after(ROUND_TRIP / 2)).await.unwrap(), told(true, true));
    }
}
