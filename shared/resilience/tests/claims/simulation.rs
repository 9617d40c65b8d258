//! Whole policies under random faults, deadlines and cancellations.

use crate::{ms, paused_runtime, secs};
use fastrand::Rng;
use resilience::{
    Adaptive, Attempt, Breaker, Budget, Concurrency, Deadline, Error, Failure, Hedge, Policy,
    Retry, State,
};
use std::{cell::RefCell, rc::Rc};
use tokio::{
    task::{JoinSet, LocalSet},
    time::{Instant, sleep, timeout},
};

const CALLS: u32 = 600;
const PLACES: u32 = 6;
const PROBES: u32 = 2;

#[derive(Default)]
struct World {
    running: u32,
    running_probes: u32,
    repeats: u32,
    hedges: u32,
    probes: u32,
    failure_share: f32,
}

type Shared = Rc<RefCell<World>>;

/// Lives as long as an attempt's future does.
struct Running(Shared, Attempt);

impl Running {
    fn start(shared: &Shared, attempt: Attempt) -> Self {
        let mut world = shared.borrow_mut();
        world.running += 1;
        world.running_probes += u32::from(attempt.is_probe());
        world.probes += u32::from(attempt.is_probe());
        world.hedges += u32::from(attempt.is_hedge());
        world.repeats += u32::from(attempt.number() > 1);
        assert!(world.running <= PLACES && world.running_probes <= PROBES);
        assert!(!attempt.deadline().has_passed());
        Self(shared.clone(), attempt)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let mut world = self.0.borrow_mut();
        world.running -= 1;
        world.running_probes -= u32::from(self.1.is_probe());
    }
}

async fn call(policy: Policy, world: Shared, mut rng: Rng) {
    let (began, patience, leaves_after) =
        (Instant::now(), ms(rng.u64(0..600)), ms(rng.u64(0..900)));
    let (idempotent, mut attempts) = (rng.u8(..4) > 0, 0);
    let run = policy.within(Deadline::after(patience)).idempotent(idempotent).run(|attempt| {
        attempts += 1;
        assert!(idempotent || !attempt.is_hedge());
        let running = Running::start(&world, attempt);
        let delay = if rng.u8(..10) == 0 { secs(3600) } else { ms(rng.u64(0..40)) };
        let failures = [
            Failure::Neutral,
            Failure::Transient,
            Failure::Unsent,
            Failure::Permanent,
            Failure::Throttled(ms(30)),
        ];
        let failure = rng.choice(failures).filter(|_| rng.f32() < world.borrow().failure_share);
        async move {
            let _running = running;
            sleep(delay).await;
            failure.map_or(Ok(()), Err)
        }
    });
    let result = timeout(leaves_after, run).await;
    assert!(began.elapsed() <= patience.min(ms(400)));
    assert!(attempts == 0 || !matches!(result, Ok(Err(Error::Rejected(_)))));
}

async fn simulate(seed: u64) -> Shared {
    let policy = Policy::builder("simulated")
        .deadline(ms(400))
        .attempt_timeout(ms(150))
        .retry(
            Retry::attempts(4).backoff(ms(5), ms(50)).budget(Budget::percent(20).min_per_second(0)),
        )
        .hedge(Hedge::default())
        .breaker(Breaker::failure_rate(0.5).window(10).probes(PROBES).open_for(ms(100)))
        .bulkhead(Concurrency::max_in_flight(PLACES).queue(4, ms(50)))
        .adaptive(Adaptive::between(2, 16));
    let policy = policy.build().expect("valid settings");
    let (mut rng, world, mut calls) = (Rng::with_seed(seed), Shared::default(), JoinSet::new());
    // The retries' jitter comes from the thread's own generator.
    fastrand::seed(seed);
    for number in 0..CALLS {
        if number % 50 == 0 {
            world.borrow_mut().failure_share = rng.f32().powi(2);
        }
        calls.spawn_local(call(policy.clone(), world.clone(), rng.fork()));
        sleep(ms(rng.u64(0..15))).await;
    }
    calls.join_all().await;

    let parts = policy.breaker().zip(policy.bulkhead()).zip(policy.adaptive_limit());
    let ((breaker, bulkhead), adaptive) = parts.expect("all three parts");
    assert_eq!(
        (world.borrow().running, bulkhead.in_flight(), bulkhead.queued(), adaptive.in_flight()),
        (0, 0, 0, 0)
    );
    assert!(world.borrow().repeats <= CALLS / 5, "seed {seed}");
    // A leaked probe would keep it half-open. One round may hold earlier failures, so it gets two.
    for _ in 0..2 * PROBES {
        sleep(ms(100)).await;
        breaker.try_acquire().expect("a free probe").success();
    }
    assert_eq!(breaker.state(), State::Closed, "seed {seed}");
    world
}

#[test]
fn no_permit_leaks_and_probes_budgets_and_deadlines_hold() {
    let worlds: Vec<_> =
        (0..40).map(|seed| LocalSet::new().block_on(&paused_runtime(), simulate(seed))).collect();
    assert!(worlds.iter().all(|world| world.borrow().hedges > 0));
    assert!(worlds.iter().filter(|world| world.borrow().probes > 0).count() > 30);
}
