use crate::{after, ms, secs};
use resilience::{Adaptive, Breaker, Concurrency, Error, Failure, Policy, Rate, Rejected};
use std::{future::pending, sync::Arc, time::Duration};
use tokio::{
    sync::Semaphore,
    task::JoinSet,
    time::{Instant, sleep},
};

#[tokio::test(start_paused = true)]
async fn dropped_calls_and_timed_out_waiters_leave_capacity_intact() {
    let concurrency = Concurrency::max_in_flight(10).queue(500, ms(100));
    let policy = Policy::builder("test")
        .bulkhead(concurrency)
        .breaker(Breaker::consecutive(1))
        .build()
        .unwrap();
    let bulkhead = policy.bulkhead().unwrap();
    for (wait, queued) in [(ms(1), 500), (secs(1), 0)] {
        let mut calls = JoinSet::new();
        for policy in std::iter::repeat_n(policy.clone(), 1000) {
            calls.spawn(async move { policy.run(|_| pending::<Result<(), Failure>>()).await });
        }
        sleep(wait).await;
        assert_eq!((bulkhead.in_flight(), bulkhead.queued()), (10, queued));
        calls.shutdown().await;
        assert_eq!((bulkhead.in_flight(), bulkhead.queued()), (0, 0));
    }
    assert_eq!(policy.breaker().unwrap().snapshot().buffered_calls, 0);
}

#[tokio::test(start_paused = true)]
async fn a_waiter_runs_when_a_place_frees_and_a_full_queue_refuses() {
    let policy = Policy::builder("test")
        .bulkhead(Concurrency::max_in_flight(1).queue(1, secs(1)))
        .build()
        .unwrap();
    let call = || policy.run(|_| after(ms(100), Ok::<_, Failure>(())));
    assert_eq!(
        tokio::join!(call(), call(), call()),
        (Ok(()), Ok(()), Err(Error::Rejected(Rejected::Overloaded)))
    );
}

#[tokio::test(start_paused = true)]
async fn a_policy_refuses_calls_above_its_rate() {
    let policy = Policy::builder("test").rate_limit(Rate::per_second(1)).build().unwrap();
    let call = || policy.run(|_| async { Ok::<_, Failure>(()) });
    assert_eq!(call().await, Ok(()));
    assert_eq!(call().await, Err(Error::Rejected(Rejected::RateLimited { retry_after: secs(1) })));
}

/// Offers a call every `gap` for 20 s to a server of `workers` that each take 50 ms. Gives the
/// latencies of the calls served in the last 10 s, sorted.
async fn offer(gap: Duration, workers: usize) -> Vec<Duration> {
    let policy = Policy::builder("test")
        .adaptive(Adaptive::default())
        .attempt_timeout(secs(1))
        .build()
        .expect("valid settings");
    let (server, began, mut calls) =
        (Arc::new(Semaphore::new(workers)), Instant::now(), JoinSet::new());
    while began.elapsed() < secs(20) {
        let (policy, server, sent) = (policy.clone(), server.clone(), Instant::now());
        calls.spawn(async move {
            let served = policy.run(|_| async {
                let _worker = server.acquire().await;
                after(ms(50), Ok::<_, Failure>(())).await
            });
            (served.await.is_ok() && sent >= began + secs(10)).then(|| sent.elapsed())
        });
        sleep(gap).await;
    }
    let mut latencies: Vec<_> = calls.join_all().await.into_iter().flatten().collect();
    latencies.sort();
    latencies
}

#[tokio::test(start_paused = true)]
async fn an_adaptive_limit_keeps_an_overloaded_server_busy_and_its_queue_short() {
    let served = offer(ms(2), 12).await;
    assert!(served.len() >= 2400 * 9 / 10, "{} served", served.len());
    assert!(served[served.len() - 1] < ms(250), "{:?}", served.last());
}

#[tokio::test(start_paused = true)]
async fn an_adaptive_limit_sheds_nothing_below_capacity() {
    assert_eq!(offer(ms(2), 100).await.len(), 5000);
}

#[tokio::test(start_paused = true)]
async fn an_adaptive_limit_sheds_nothing_for_calls_that_are_slow_by_design() {
    let mixed = |call: u32| if call.is_multiple_of(10) { ms(2) } else { secs(4) };
    let shifting = |call: u32| if call < 300 { ms(2) } else { secs(4) };
    for latency in [mixed, shifting] {
        let policy = Policy::builder("test").adaptive(Adaptive::default()).build().unwrap();
        let mut calls = JoinSet::new();
        for call in 0..3000 {
            let policy = policy.clone();
            calls.spawn(
                async move { policy.run(|_| after(latency(call), Ok::<_, Failure>(()))).await },
            );
            sleep(ms(20)).await;
        }
        assert!(calls.join_all().await.iter().all(Result::is_ok));
    }
}
