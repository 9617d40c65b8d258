use crate::{after, ms, paused_runtime, secs};
use parking_lot::Mutex;
use resilience::{
    Breaker, CircuitBreaker, Deadline, Error, EventKind, Failure, Outcome, Policy, Retry, State,
    Transition,
};
use std::{future::pending, panic, sync::Arc};
use tokio::time::advance;

fn record(breaker: &CircuitBreaker, outcome: Outcome, times: usize) {
    (0..times).for_each(|_| breaker.try_acquire().expect("a permit").record(outcome));
}

async fn half_open(settings: Breaker) -> CircuitBreaker {
    let breaker =
        settings.consecutive_failures(1).open_for(secs(5)).build("test").expect("valid settings");
    record(&breaker, Outcome::Failure, 1);
    advance(secs(5)).await;
    breaker
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_is_neutral_dropped_or_panics_frees_its_slot() {
    let breaker = half_open(Breaker::default().probes(1)).await;
    record(&breaker, Outcome::Neutral, 1);
    let probe = breaker.try_acquire().unwrap();
    assert!(probe.is_probe() && breaker.try_acquire().is_err());
    drop(probe);
    let probe = panic::AssertUnwindSafe(breaker.try_acquire_owned().unwrap());
    let panicked = panic::catch_unwind(move || {
        let _held = probe;
        panic::resume_unwind(Box::new(()))
    });
    assert!(panicked.is_err());
    record(&breaker, Outcome::Success, 1);
    assert_eq!(breaker.state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn a_hung_probe_fails_at_its_time_limit() {
    let breaker = half_open(Breaker::default().probes(1).probe_timeout(secs(2))).await;
    let hung = breaker.try_acquire().unwrap();
    advance(secs(3)).await;
    assert_eq!((breaker.state(), breaker.snapshot().retry_after), (State::Open, Some(secs(4))));
    hung.success();
    assert_eq!(breaker.state(), State::Open);
}

#[test]
fn of_64_threads_at_the_end_of_the_open_period_exactly_the_probes_get_in() {
    let runtime = paused_runtime();
    let breaker = runtime.block_on(half_open(Breaker::default().probes(3)));
    let heard = Arc::new(Mutex::new(Vec::new()));
    let log = heard.clone();
    breaker.on_transition(move |_, transition| log.lock().push(transition));
    let permits = testkit::at_once(64, |_| {
        let _clock = runtime.enter();
        breaker.try_acquire().ok()
    });
    assert_eq!(permits.iter().flatten().count(), 3);
    assert_eq!(*heard.lock(), [Transition { from: State::Open, to: State::HalfOpen }]);
}

#[tokio::test(start_paused = true)]
async fn a_call_from_an_earlier_state_decides_nothing() {
    let breaker = Breaker::consecutive(1).probes(1).open_for(secs(1)).build("test").unwrap();
    let (late_success, late_failure) =
        (breaker.try_acquire().unwrap(), breaker.try_acquire().unwrap());
    record(&breaker, Outcome::Failure, 1);
    advance(secs(1)).await;
    assert_eq!(breaker.state(), State::HalfOpen);
    late_success.success();
    assert_eq!(breaker.state(), State::HalfOpen);
    record(&breaker, Outcome::Success, 1);
    late_failure.failure();
    assert_eq!(breaker.state(), State::Closed);
}

#[test]
fn a_listener_may_read_and_control_the_breaker() {
    let breaker = Breaker::consecutive(1).build("test").unwrap();
    let handle = breaker.clone();
    breaker.on_transition(move |_, _| {
        if handle.snapshot().state == State::Open && handle.try_acquire().is_err() {
            handle.force_closed();
        }
    });
    record(&breaker, Outcome::Failure, 1);
    assert_eq!(breaker.state(), State::ForcedClosed);
}

#[tokio::test]
async fn five_failures_open_it_and_fifty_neutral_errors_do_not() {
    for (failure, calls, state) in
        [(Failure::Transient, 5, State::Open), (Failure::Neutral, 50, State::Closed)]
    {
        let breaker = Breaker::failure_rate(0.5).min_calls(5).build("test").unwrap();
        for _ in 0..calls {
            assert_eq!(
                breaker.run(async { Err::<(), _>(failure) }).await,
                Err(Error::Failed(failure))
            );
        }
        assert_eq!(breaker.state(), state);
    }
}

#[tokio::test(start_paused = true)]
async fn impatient_callers_are_neutral_but_an_attempt_timeout_counts() {
    let policy = Policy::builder("test")
        .breaker(Breaker::consecutive(1))
        .attempt_timeout(ms(500))
        .build()
        .unwrap();
    let slow = |_| after(ms(100), Ok::<_, Failure>(()));
    for _ in 0..20 {
        assert_eq!(
            policy.within(Deadline::after(ms(1))).run(slow).await,
            Err(Error::DeadlineExceeded)
        );
        assert!(tokio::time::timeout(ms(1), policy.run(slow)).await.is_err());
    }
    assert_eq!(policy.breaker().unwrap().snapshot().buffered_calls, 0);
    assert_eq!(policy.run(|_| pending::<Result<(), Failure>>()).await, Err(Error::TimedOut));
    assert_eq!(policy.breaker().unwrap().state(), State::Open);
}

#[tokio::test(start_paused = true)]
async fn an_outer_breaker_sees_one_outcome_for_all_retries() {
    let outer = Policy::builder("outer").breaker(Breaker::default()).build().unwrap();
    let inner = Policy::builder("inner").retry(Retry::attempts(4)).build().unwrap();
    let retried = |_| {
        inner.run(|attempt| async move {
            Some(()).filter(|()| attempt.number() == 4).ok_or(Failure::Transient)
        })
    };
    assert_eq!(outer.run(retried).await, Ok(()));
    let snapshot = outer.breaker().unwrap().snapshot();
    assert_eq!((snapshot.buffered_calls, snapshot.failed_calls), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn slow_calls_open_it() {
    let breaker = Breaker::default().window(4).slow_calls(ms(100), 0.75).build("test").unwrap();
    for delay in [10, 10, 10, 10, 100, 100, 100] {
        breaker.run(after(ms(delay), Ok::<_, Failure>(()))).await.unwrap();
    }
    let snapshot = breaker.snapshot();
    assert_eq!(
        (snapshot.state, snapshot.slow_calls, snapshot.slow_call_rate),
        (State::Open, 3, Some(0.75))
    );
}

#[tokio::test(start_paused = true)]
async fn a_time_window_forgets_without_traffic() {
    let breaker =
        Breaker::failure_rate(0.5).window_time(secs(10)).min_calls(4).build("test").unwrap();
    record(&breaker, Outcome::Failure, 3);
    advance(secs(10)).await;
    assert_eq!(breaker.snapshot().buffered_calls, 0);
    record(&breaker, Outcome::Failure, 2);
    advance(secs(9)).await;
    record(&breaker, Outcome::Success, 2);
    assert_eq!(breaker.state(), State::Open);
}

#[tokio::test(start_paused = true)]
async fn failures_per_interval_start_again_each_interval() {
    let breaker =
        Breaker::consecutive(100).failures_per_interval(3, secs(60)).build("test").unwrap();
    record(&breaker, Outcome::Failure, 2);
    advance(secs(60)).await;
    record(&breaker, Outcome::Failure, 2);
    record(&breaker, Outcome::Success, 500);
    assert_eq!(breaker.state(), State::Closed);
    record(&breaker, Outcome::Failure, 1);
    assert_eq!(breaker.state(), State::Open);
}

#[tokio::test(start_paused = true)]
async fn the_open_period_doubles_up_to_its_cap_and_starts_again_after_closing() {
    let breaker = half_open(Breaker::default().probes(1).max_open_for(secs(15))).await;
    for period in [10, 15, 15] {
        record(&breaker, Outcome::Failure, 1);
        assert_eq!(breaker.try_acquire().unwrap_err().retry_after(), Some(secs(period)));
        advance(secs(period)).await;
    }
    record(&breaker, Outcome::Success, 1);
    record(&breaker, Outcome::Failure, 1);
    assert_eq!(breaker.snapshot().retry_after, Some(secs(5)));
}

#[tokio::test(start_paused = true)]
async fn forced_states_hold_until_a_reset() {
    let breaker = Breaker::consecutive(1).build("test").unwrap();
    breaker.force_open();
    advance(secs(3600)).await;
    assert!(breaker.try_acquire().is_err());
    breaker.force_closed();
    record(&breaker, Outcome::Failure, 50);
    breaker.reset();
    record(&breaker, Outcome::Failure, 1);
    assert_eq!(breaker.state(), State::Open);
}

#[tokio::test(start_paused = true)]
async fn events_come_in_order_with_durations_and_ages() {
    let breaker = Breaker::consecutive(1).open_for(secs(5)).build("test").unwrap();
    let heard = Arc::new(Mutex::new(Vec::new()));
    let log = heard.clone();
    breaker.on_event(move |event| log.lock().push((event.kind, event.age)));
    let _ = breaker.run(after(ms(30), Err::<(), _>(Failure::Permanent))).await;
    assert!(breaker.try_acquire().is_err());
    advance(secs(7)).await;
    breaker.snapshot();
    let change = |from, to| EventKind::Transition(Transition { from, to });
    let expected = [
        (EventKind::Call(Outcome::Failure, ms(30)), ms(0)),
        (change(State::Closed, State::Open), ms(0)),
        (EventKind::Rejected, ms(0)),
        (change(State::Open, State::HalfOpen), secs(2)),
    ];
    assert_eq!(*heard.lock(), expected);
}

#[test]
fn no_success_is_lost_among_more_threads_than_lanes() {
    let breaker = Breaker::default().build("test").unwrap();
    let all_running = std::sync::Barrier::new(40);
    for _ in 0..2 {
        testkit::at_once(40, |_| {
            record(&breaker, Outcome::Success, 5000);
            all_running.wait();
        });
    }
    assert_eq!(breaker.snapshot().totals.successes, 400_000);
}
