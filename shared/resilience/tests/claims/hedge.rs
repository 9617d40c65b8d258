use crate::{after, ms, secs};
use resilience::{Budget, Call, Error, Failure, Hedge, Policy, Retry};
use std::time::Duration;
use tokio::time::Instant;

/// Runs attempts that take these times and end so. Gives the winner's number and the time taken.
async fn race(call: Call<'_>, script: &[(u64, bool)]) -> (Result<u32, Error<Failure>>, Duration) {
    let began = Instant::now();
    let result = call.run(|attempt| {
        let (delay, succeeds) = script[attempt.number() as usize - 1];
        after(ms(delay), succeeds.then_some(attempt.number()).ok_or(Failure::Transient))
    });
    (result.await, began.elapsed())
}

#[tokio::test(start_paused = true)]
async fn the_first_success_wins_and_the_loser_is_dropped() {
    let policy =
        Policy::builder("test").hedge(Hedge::after(ms(20))).max_in_flight(2).build().unwrap();
    assert_eq!(race(policy.call(), &[(10, true)]).await, (Ok(1), ms(10)));
    assert_eq!(race(policy.call(), &[(1000, true), (5, true)]).await, (Ok(2), ms(25)));
    assert_eq!(race(policy.call(), &[(30, true), (1000, true)]).await, (Ok(1), ms(30)));
    assert_eq!(race(policy.call(), &[(100, true), (1, false)]).await, (Ok(1), ms(100)));
    assert_eq!(race(policy.call(), &[(25, false), (50, true)]).await, (Ok(2), ms(70)));
    assert_eq!(policy.bulkhead().unwrap().in_flight(), 0);
}

#[tokio::test(start_paused = true)]
async fn there_is_no_hedge_without_idempotence_budget_or_room() {
    let hedged = || Policy::builder("test").hedge(Hedge::after(ms(20)));
    let broke = hedged()
        .retry(Retry::attempts(1).budget(Budget::percent(0).min_per_second(0)))
        .build()
        .unwrap();
    let (full, plain) = (hedged().max_in_flight(1).build().unwrap(), hedged().build().unwrap());
    for call in
        [broke.call(), full.call(), plain.call().idempotent(false), plain.call().hedged(false)]
    {
        assert_eq!(race(call, &[(1000, true)]).await, (Ok(1), secs(1)));
    }
}

#[tokio::test(start_paused = true)]
async fn the_delay_follows_recent_latency() {
    let policy = Policy::builder("test").hedge(Hedge::default()).build().unwrap();
    for latency in [200, 20] {
        for _ in 0..400 {
            race(policy.call(), &[(latency, true); 2]).await.0.unwrap();
        }
        let (winner, took) = race(policy.call(), &[(60_000, true), (latency, true)]).await;
        assert_eq!(winner, Ok(2));
        assert!((ms(latency * 28 / 10)..ms(latency * 34 / 10)).contains(&took), "{took:?}");
    }
}
