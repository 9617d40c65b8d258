//! The lock-free parts under a model checker. They are compiled here over loom's atomics, which is
//! why this is a test binary of its own.

#[path = "../src/lockfree/bucket.rs"]
mod bucket;
#[path = "../src/lockfree/counter.rs"]
mod counter;
#[path = "../src/lockfree/tally.rs"]
mod tally;

use bucket::{AtomicBucket, Shape};
use counter::BoundedCounter;
use loom::sync::{Arc, atomic::AtomicU64};
use tally::{LANES, Tally};

/// Tries every schedule with up to two preemptions; without a bound, three threads take minutes.
fn model(test: fn()) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(2);
    model.check(test);
}

/// Runs `work` on three threads, with the numbers 0 to 2, and counts how many return true.
fn race<S: Send + Sync + 'static>(shared: &Arc<S>, work: fn(&S, usize) -> bool) -> usize {
    let others = [1, 2].map(|number| {
        let shared = shared.clone();
        loom::thread::spawn(move || work(&shared, number))
    });
    usize::from(work(shared, 0))
        + others.into_iter().filter_map(|other| other.join().ok()).filter(|won| *won).count()
}

#[test]
fn a_bucket_of_two_gives_two_tokens_to_three_threads() {
    model(|| {
        let bucket = Arc::new(AtomicBucket::default());
        assert_eq!(
            race(&bucket, |bucket, _| bucket
                .take(Shape { interval: 100, depth: 200 }, 1000)
                .is_ok()),
            2
        );
        assert_eq!(bucket.owed(1000), 200);
    });
}

#[test]
fn threads_that_read_different_times_get_no_extra_token() {
    model(|| {
        let bucket = Arc::new(AtomicBucket::default());
        let granted = race(&bucket, |bucket, late| {
            bucket.take(Shape { interval: 100, depth: 100 }, 1000 + 40 * late as u64).is_ok()
        });
        assert_eq!(granted, 1);
    });
}

#[test]
fn a_counter_neither_passes_its_cap_nor_is_overdrawn() {
    model(|| {
        let counter = Arc::new(BoundedCounter::default());
        assert_eq!(race(&counter, |counter, _| counter.add(1, 2).is_some()), 2);
        assert_eq!(counter.get(), 2);
    });
    model(|| {
        let counter = Arc::new(BoundedCounter::default());
        counter.add(250, 1000);
        assert_eq!(race(&counter, |counter, _| counter.take(100)), 2);
    });
}

#[test]
fn a_tally_loses_nothing_in_owned_or_shared_lanes() {
    model(|| {
        let tally = Arc::new(Tally::default());
        race(&tally, |tally, thread| {
            tally.raise(if thread == 0 { 0 } else { LANES });
            true
        });
        assert_eq!(tally.sum(), 3);
    });
}

/// The breaker subtracts one sum from the next, under its lock.
#[test]
fn sums_taken_under_a_lock_never_fall() {
    model(|| {
        let shared = Arc::new((Tally::default(), loom::sync::Mutex::new(0)));
        let steady = race(&shared, |(tally, last), thread| {
            tally.raise(thread);
            thread == 0
                || last.lock().is_ok_and(|mut last| {
                    let sum = tally.sum();
                    std::mem::replace(&mut *last, sum) <= sum
                })
        });
        assert_eq!(steady, 3);
    });
}
