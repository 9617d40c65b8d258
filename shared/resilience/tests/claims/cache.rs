use crate::{after, ms, secs};
use resilience::{Cache, CacheError, Caching, Deadline, FlightError, SingleFlight, Source};
use std::{
    future::pending,
    rc::Rc,
    sync::atomic::{AtomicU32, Ordering::SeqCst},
};
use tokio::time::{advance, sleep, timeout};

type Numbers = Cache<u32, u32, &'static str>;
type Got = Result<(u32, Source), CacheError<&'static str>>;

/// Asks for key 0, with a fetch that takes 100 ms.
async fn get(cache: &Numbers, deadline: Deadline, fetched: Result<u32, &'static str>) -> Got {
    cache.get(0, deadline, || after(ms(100), fetched)).await.map(|got| (got.value, got.source))
}

#[tokio::test(start_paused = true)]
async fn waiters_get_the_value_when_the_leader_is_dropped() {
    let cache = Caching::default().build().unwrap();
    assert!(timeout(ms(1), get(&cache, Deadline::NEVER, Ok(1))).await.is_err());
    let (hasty, patient) = tokio::join!(
        get(&cache, Deadline::after(ms(1)), Ok(2)),
        get(&cache, Deadline::NEVER, Ok(3))
    );
    assert_eq!((hasty, patient), (Err(CacheError::DeadlineExceeded), Ok((1, Source::Fetched))));
    assert_eq!(get(&cache, Deadline::NEVER, Ok(4)).await, Ok((1, Source::Fresh)));
}

#[tokio::test(start_paused = true)]
async fn a_stale_value_serves_at_once_while_it_is_replaced() {
    let cache = Caching::ttl(secs(10)).stale_while_revalidate(secs(5)).build().unwrap();
    cache.insert(0, 1);
    advance(secs(11)).await;
    assert_eq!(get(&cache, Deadline::NEVER, Ok(2)).await, Ok((1, Source::Revalidating)));
    sleep(ms(101)).await;
    assert_eq!(cache.fresh(&0), Some(2));
    advance(secs(15)).await;
    assert_eq!(get(&cache, Deadline::NEVER, Ok(3)).await, Ok((3, Source::Fetched)));
}

#[tokio::test(start_paused = true)]
async fn a_stale_value_covers_an_error_or_a_late_fetch_for_a_limited_time() {
    let cache = Caching::ttl(secs(10)).stale_on_error(secs(60)).build().unwrap();
    cache.insert(0, 1);
    advance(secs(11)).await;
    assert_eq!(get(&cache, Deadline::NEVER, Err("down")).await, Ok((1, Source::StaleOnError)));
    assert_eq!(
        get(&cache, Deadline::after(ms(5)), Err("down")).await,
        Ok((1, Source::StaleOnError))
    );
    sleep(secs(60)).await;
    assert_eq!(
        get(&cache, Deadline::NEVER, Err("down")).await,
        Err(CacheError::Failed("down".into()))
    );
}

#[tokio::test(start_paused = true)]
async fn a_fetch_that_began_before_a_removal_stores_nothing() {
    let cache: Numbers = Caching::default().build().unwrap();
    let remove = async { after(ms(50), &cache).await.remove(&0) };
    assert_eq!(
        tokio::join!(get(&cache, Deadline::NEVER, Ok(1)), remove).0,
        Ok((1, Source::Fetched))
    );
    assert_eq!(cache.fresh(&0), None);
}

#[tokio::test(start_paused = true)]
async fn entries_are_bounded_and_may_have_their_own_ttl() {
    let cache: Numbers =
        Caching::default().capacity(100).build_with_ttl(|value| secs(u64::from(*value))).unwrap();
    (1..3).for_each(|value| cache.insert(value, value));
    advance(secs(1)).await;
    assert_eq!((cache.fresh(&1), cache.fresh(&2)), (None, Some(2)));
    (0..10_000).for_each(|key| cache.insert(key, 1));
    assert!(cache.entries() <= 100);
}

#[tokio::test(start_paused = true)]
async fn a_fetch_that_hangs_or_panics_frees_its_key() {
    let flights = SingleFlight::new(secs(1));
    assert_eq!(flights.run((), pending).await, Err(FlightError::TimedOut));
    assert_eq!(
        flights.run((), || async { std::panic::resume_unwind(Box::new(())) }).await,
        Err(FlightError::Aborted)
    );
    assert_eq!(flights.run((), || async { 1 }).await, Ok(1));
}

#[test]
fn threads_share_one_fetch_that_is_not_send() {
    static FETCHES: AtomicU32 = AtomicU32::new(0);
    let cache: Numbers = Caching::ttl(secs(3600)).build().unwrap();
    let values = testkit::at_once(8, |_| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let fetch = || async { Ok(*after(ms(20), Rc::new(FETCHES.fetch_add(1, SeqCst))).await) };
        tokio::task::LocalSet::new()
            .block_on(&runtime, cache.get_local(0, Deadline::NEVER, fetch))
            .unwrap()
            .value
    });
    assert_eq!((values, FETCHES.load(SeqCst)), (vec![0; 8], 1));
}

#[tokio::test]
async fn a_write_during_a_fetch_wins_for_its_own_key_and_leaves_other_keys_alone() {
    type Cache = resilience::Cache<&'static str, u8, std::io::Error>;
    let writes: [(fn(&Cache), _); 4] = [
        (|cache| cache.insert("a", 2), Some(2)),
        (|cache| cache.remove(&"a"), None),
        (|cache| cache.insert("b", 2), Some(1)),
        (|cache| cache.remove(&"b"), Some(1)),
    ];
    for (write, stored) in writes {
        let cache: Cache = Caching::ttl(secs(60)).build().unwrap();
        let writer = cache.clone();
        let fetch = || async move {
            write(&writer);
            Ok(1)
        };
        assert_eq!(cache.get("a", Deadline::NEVER, fetch).await.unwrap().value, 1);
        assert_eq!(cache.fresh(&"a"), stored);
    }
}
