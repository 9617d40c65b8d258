//! Time per call beside recloser, failsafe, governor and tower-resilience.

use failsafe::CircuitBreaker as _;
use resilience::{Breaker, Failure, KeyedLimiter, Limiter, Outcome, Policy, Rate, Retry};
use std::{
    error::Error,
    future::ready,
    hint::black_box,
    num::NonZeroU32,
    sync::Barrier,
    thread,
    time::{Duration, Instant},
};
use tower::{Service, ServiceBuilder, ServiceExt};
use tower_resilience::{
    bulkhead::BulkheadLayer, circuitbreaker::CircuitBreakerLayer, retry::RetryLayer,
    timelimiter::TimeLimiterLayer,
};

const ROUNDS: usize = 11;
const WINDOW: u32 = 100;
const KEYS: u64 = 10_000;
/// High enough that every call is allowed, which is the path that writes.
const RATE: u32 = 1_000_000_000;

type Fallible<T> = Result<T, Box<dyn Error>>;

/// A name, and a loop that makes the given number of calls and counts those that were let through.
type Contender<'a> = (&'a str, &'a (dyn Fn(u64) -> u64 + Sync));

fn repeat(call: impl Fn(u64) -> bool + Sync) -> impl Fn(u64) -> u64 + Sync {
    move |calls| (0..calls).filter(|number| call(black_box(*number))).count() as u64
}

/// Nanoseconds per call, as each thread sees it.
fn time((name, run): Contender<'_>, threads: usize, calls: u64) -> f64 {
    let start = Barrier::new(threads);
    let work = || {
        start.wait();
        let began = Instant::now();
        assert_eq!(run(calls), calls, "{name} refused a call");
        began.elapsed().as_nanos() as f64 / calls as f64
    };
    let total: f64 = thread::scope(|scope| {
        let running: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        running.into_iter().map(|thread| thread.join().expect("a contender failed")).sum()
    });
    total / threads as f64
}

/// Ours comes first. Contenders take turns, so that a slow moment hits them alike.
fn row(name: &str, calls: u64, contenders: &[Contender<'_>]) -> [String; 2] {
    [1, 2].map(|threads| {
        let mut times = vec![Vec::new(); contenders.len()];
        for _ in 0..ROUNDS {
            for (contender, times) in contenders.iter().zip(&mut times) {
                times.push(time(*contender, threads, calls));
            }
        }
        let medians: Vec<_> = times
            .iter_mut()
            .map(|times| *times.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1)
            .collect();
        for ((contender, _), median) in contenders.iter().zip(&medians) {
            println!("{:<18} {contender:<18} {median:>8.1} ns", format!("{name}/{threads}"));
        }
        let fastest_peer = medians[1..].iter().copied().fold(f64::INFINITY, f64::min);
        format!("ratio {name}/{threads} {:.2}", medians[0] / fastest_peer)
    })
}

fn breakers(name: &str, fails: impl Fn(u64) -> bool + Sync) -> Fallible<[String; 2]> {
    let call = |number| if fails(number) { Err(()) } else { Ok(()) };
    let ours = Breaker::failure_rate(0.5).window(WINDOW).min_calls(WINDOW).build(name)?;
    let recloser = recloser::Recloser::custom().error_rate(0.5).closed_len(WINDOW as usize).build();
    let backoff = failsafe::backoff::constant(Duration::from_secs(30));
    let failsafe = failsafe::Config::new()
        .failure_policy(failsafe::failure_policy::consecutive_failures(WINDOW, backoff))
        .build();
    let outcome = |number| call(number).map_or(Outcome::Failure, |()| Outcome::Success);
    let guarded = |number| ours.try_acquire().map(|permit| permit.record(outcome(number)));
    let contenders: [Contender<'_>; 3] = [
        ("resilience", &repeat(|number| guarded(number).is_ok())),
        (
            "recloser",
            &repeat(|number| {
                !matches!(recloser.call(|| call(number)), Err(recloser::Error::Rejected))
            }),
        ),
        (
            "failsafe",
            &repeat(|number| {
                !matches!(failsafe.call(|| call(number)), Err(failsafe::Error::Rejected))
            }),
        ),
    ];
    Ok(row(name, 1_000_000, &contenders))
}

fn limiters() -> Fallible<[[String; 2]; 2]> {
    let quota = governor::Quota::per_second(NonZeroU32::try_from(RATE)?);
    let (ours, governor) =
        (Limiter::new(Rate::per_second(RATE))?, governor::RateLimiter::direct(quota));
    let single: [Contender<'_>; 2] = [
        ("resilience", &repeat(|_| ours.check().is_allowed())),
        ("governor", &repeat(|_| governor.check().is_ok())),
    ];

    let (ours, governor) =
        (KeyedLimiter::new(Rate::per_second(RATE), 100_000)?, governor::RateLimiter::keyed(quota));
    // Threads that walked the keys in one order would march in step through the same buckets.
    let key = || fastrand::u64(..KEYS);
    let keyed: [Contender<'_>; 2] = [
        ("resilience", &repeat(|_| ours.check(&key()).is_allowed())),
        ("governor", &repeat(|_| governor.check_key(&key()).is_ok())),
    ];
    Ok([row("limiter", 1_000_000, &single), row("limiter-keyed", 1_000_000, &keyed)])
}

fn on_a_runtime(calls: u64, mut call: impl AsyncFnMut(u64) -> bool) -> u64 {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().build().expect("a runtime");
    runtime.block_on(async {
        let mut passed = 0;
        for number in 0..calls {
            passed += u64::from(call(black_box(number)).await);
        }
        passed
    })
}

fn policies() -> Fallible<[String; 2]> {
    let timeout = Duration::from_secs(1);
    let ours = Policy::builder("policy")
        .retry(Retry::attempts(3))
        .breaker(Breaker::failure_rate(0.5).window(WINDOW));
    let ours = ours.max_in_flight(64).attempt_timeout(timeout).build()?;
    let stack = ServiceBuilder::new()
        .layer(RetryLayer::<u64, u64, ()>::builder().max_attempts(3).build())
        .map_err(|_| ())
        .layer(
            CircuitBreakerLayer::builder()
                .failure_rate_threshold(0.5)
                .sliding_window_size(WINDOW as usize)
                .build()?,
        )
        .layer(BulkheadLayer::builder().max_concurrent_calls(64).reject_when_full().build()?)
        .layer(TimeLimiterLayer::builder().timeout_duration(timeout).build())
        .service_fn(|number: u64| ready(Ok::<_, std::convert::Infallible>(number)));
    let stack = parking_lot::Mutex::new(stack);
    let run_ours = |calls| {
        on_a_runtime(calls, async |number| {
            ours.run(|_| ready(Ok::<_, Failure>(number))).await.is_ok()
        })
    };
    let run_tower = |calls| {
        let mut stack = stack.lock().clone();
        on_a_runtime(calls, async |number| {
            stack.ready().await.is_ok() && stack.call(number).await.is_ok()
        })
    };
    Ok(row("policy", 100_000, &[("resilience", &run_ours), ("tower-resilience", &run_tower)]))
}

fn main() -> Fallible<()> {
    let (healthy, mixed) =
        (breakers("breaker", |_| false)?, breakers("breaker-mixed", |number| number % 20 == 0)?);
    let ([single, keyed], policy) = (limiters()?, policies()?);
    for ratio in [healthy, mixed, single, keyed, policy].as_flattened() {
        println!("{ratio}");
    }
    Ok(())
}
