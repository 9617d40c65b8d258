use crate::{after, ms, secs};
use resilience::{
    Breaker, Budget, Call, Deadline, Ending, Error, Failure, Policy, Rejected, Retry, Targets,
};
use std::{future::ready, rc::Rc, time::Duration};
use tokio::time::Instant;

fn retrying(retry: Retry) -> Policy {
    Policy::builder("test").retry(retry).build().expect("valid settings")
}

/// When each attempt of a call that always fails began.
async fn attempts(call: Call<'_>, failure: Failure) -> Vec<Duration> {
    let (began, mut times) = (Instant::now(), Vec::new());
    let result = call.run(|_| {
        times.push(began.elapsed());
        ready(Err::<(), _>(failure))
    });
    assert_eq!(result.await, Err(Error::Failed(failure)));
    times
}

#[tokio::test(start_paused = true)]
async fn waits_double_up_to_the_cap() {
    let policy = retrying(Retry::attempts(5).backoff(ms(100), ms(300)).jitter(0.0));
    assert_eq!(attempts(policy.call(), Failure::Transient).await, [0, 100, 300, 600, 900].map(ms));
}

#[tokio::test(start_paused = true)]
async fn a_budget_of_20_percent_turns_1000_requests_into_1200_calls() {
    let budget = Budget::percent(20).min_per_second(0).build().unwrap();
    let policies = ["one", "two"].map(|name| {
        Policy::builder(name)
            .retry(Retry::attempts(5))
            .shared_budget(budget.clone())
            .build()
            .unwrap()
    });
    let mut calls = 0;
    for request in 0..1000 {
        calls += attempts(policies[request % 2].call(), Failure::Transient).await.len();
    }
    assert_eq!(calls, 1200);
}

#[tokio::test(start_paused = true)]
async fn the_floor_of_a_budget_refills_each_second() {
    let budget = Budget::percent(0).min_per_second(3).build().unwrap();
    for _ in 0..2 {
        assert_eq!((0..10).filter(|_| budget.try_withdraw()).count(), 3);
        tokio::time::advance(secs(5)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn no_attempt_starts_after_the_deadline() {
    let policy =
        Policy::builder("test").deadline(ms(500)).retry(Retry::attempts(u32::MAX)).build().unwrap();
    for seed in 0..1000 {
        fastrand::seed(seed);
        let began = Instant::now();
        let starts = attempts(policy.call(), Failure::Transient).await;
        assert!(starts.len() > 2 && starts.iter().all(|start| *start < ms(500)), "{starts:?}");
        // A timer rounds up to a millisecond, so the last wait may end on the deadline itself.
        assert!(began.elapsed() <= ms(500));
    }
    let late = policy
        .within(Deadline::after(ms(0)))
        .run(|_| -> std::future::Ready<Result<(), Failure>> { panic!("started") });
    assert_eq!(late.await, Err(Error::DeadlineExceeded));
}

#[tokio::test(start_paused = true)]
async fn a_wait_hint_is_kept_or_answered_at_once() {
    let policy = retrying(Retry::attempts(2));
    assert_eq!(attempts(policy.call(), Failure::Throttled(secs(2))).await, [ms(0), secs(2)]);
    let began = Instant::now();
    for (deadline, hint) in [
        (Deadline::after(ms(500)), secs(2)),
        (Deadline::NEVER, secs(60)),
        (Deadline::NEVER, Duration::MAX),
    ] {
        assert_eq!(attempts(policy.within(deadline), Failure::Unavailable(hint)).await.len(), 1);
    }
    assert_eq!(began.elapsed(), ms(0));
}

#[tokio::test(start_paused = true)]
async fn what_may_have_arrived_is_repeated_only_if_idempotent() {
    let policy = retrying(Retry::attempts(3));
    for (failure, idempotent, expected) in [
        (Failure::Transient, false, 1),
        (Failure::Unsent, false, 3),
        (Failure::Transient, true, 3),
        (Failure::Permanent, true, 1),
        (Failure::Neutral, true, 1),
    ] {
        assert_eq!(
            attempts(policy.call().idempotent(idempotent), failure).await.len(),
            expected,
            "{failure:?}"
        );
    }
}

#[test]
fn attempt_ten_thousand_stays_under_the_cap() {
    for first in [ms(0), ms(100)] {
        let retry = Retry::attempts(u32::MAX).backoff(first, secs(30));
        for attempt in [0, 1, 64, 1024, 10_000, u32::MAX] {
            assert!(retry.delay(attempt) <= secs(30));
        }
    }
    let waits: Vec<_> = (0..100).map(|_| Retry::default().delay(10_000)).collect();
    assert!(
        waits.iter().all(|wait| *wait >= ms(2500)) && waits.iter().any(|wait| *wait != waits[0])
    );
}

#[tokio::test(start_paused = true)]
async fn a_breaker_that_opens_between_attempts_leaves_the_last_error() {
    let policy = Policy::builder("test")
        .retry(Retry::attempts(5))
        .breaker(Breaker::consecutive(2))
        .build()
        .unwrap();
    assert_eq!(attempts(policy.call(), Failure::Transient).await.len(), 2);
}

struct Replicas(Vec<&'static str>);

impl Targets<Failure> for Replicas {
    type Target = &'static str;
    type Lease = ();

    fn pick(&mut self) -> Result<(&'static str, ()), Rejected> {
        self.0.pop().map(|replica| (replica, ())).ok_or(Rejected::NoTarget)
    }

    fn settle(&mut self, (): (), _: Ending<'_, Failure>) {}

    fn has_untried(&self) -> bool {
        !self.0.is_empty()
    }
}

#[tokio::test(start_paused = true)]
async fn failover_to_an_untried_target_waits_for_nothing() {
    let (policy, began) = (retrying(Retry::attempts(3)), Instant::now());
    let answer = policy.call().run_on(Replicas(vec!["up", "busy"]), |replica, _| {
        ready(if replica == "up" { Ok(replica) } else { Err(Failure::Unavailable(secs(60))) })
    });
    assert_eq!((answer.await, began.elapsed()), (Ok("up"), ms(0)));
}

#[tokio::test(start_paused = true)]
async fn a_call_may_borrow_and_need_not_be_send_and_is_send_if_it_can_be() {
    let (policy, local) = (retrying(Retry::default()), Rc::new(7));
    assert_eq!(
        policy.run(|_| async { Ok::<_, Failure>(*after(ms(1), local.clone()).await) }).await,
        Ok(7)
    );
    let spawned =
        tokio::spawn(async move { policy.run(|_| after(ms(1), Ok::<_, Failure>(7))).await });
    assert_eq!(spawned.await.unwrap(), Ok(7));
}

#[test]
fn a_whole_policy_allocates_nothing_around_a_ready_call() {
    let policy = Policy::builder("test")
        .retry(Retry::default().budget(Budget::default()))
        .breaker(Breaker::default());
    let policy =
        policy.max_in_flight(8).deadline(secs(5)).attempt_timeout(secs(1)).build().unwrap();
    // There is no runtime here, so arming a timer would panic.
    let call = || {
        let call = std::pin::pin!(policy.run(|_| ready(Ok::<_, Failure>(()))));
        assert!(
            call.poll(&mut std::task::Context::from_waker(std::task::Waker::noop())).is_ready()
        );
    };
    (0..20).for_each(|_| call());
    assert_eq!(allocation_counter::measure(|| (0..1000).for_each(|_| call())).count_total, 0);
}

#[tokio::test(start_paused = true)]
async fn an_inner_policy_can_be_given_the_callers_deadline_and_not_the_outer_timeout() {
    let outer = Policy::builder("outer").attempt_timeout(secs(1)).build().unwrap();
    let callers = Deadline::after(secs(5));
    let seen =
        outer.within(callers).run(async |attempt| Ok::<_, Failure>(attempt.caller_deadline()));
    assert_eq!(seen.await, Ok(callers));
}
