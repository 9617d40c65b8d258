//! The breaker against a model that keeps every outcome in a list.

use crate::{paused_runtime, secs, seeded};
use proptest::{collection::vec, prelude::*};
use resilience::{Breaker, Outcome, State};

const OPEN_FOR: u64 = 5;

#[derive(Debug, Clone)]
enum Step {
    Start,
    Finish(usize, Outcome),
    Calls(usize, Outcome),
    Wait(u64),
    Look,
}

struct Model {
    settings: Breaker,
    state: State,
    epoch: u32,
    failures: Vec<bool>,
    probes_out: usize,
    open_left: u64,
}

impl Model {
    fn enter(&mut self, state: State) {
        *self = Self {
            state,
            epoch: self.epoch + 1,
            failures: vec![],
            probes_out: 0,
            open_left: OPEN_FOR,
            settings: self.settings.clone(),
        };
    }

    fn admit(&mut self) -> Option<u32> {
        let room = self.probes_out + self.failures.len() < self.settings.probes as usize;
        let admitted = self.state == State::Closed || (self.state == State::HalfOpen && room);
        self.probes_out += usize::from(admitted);
        admitted.then_some(self.epoch)
    }

    fn window(&self) -> &[bool] {
        let size =
            if self.state == State::Closed { self.settings.window } else { self.settings.probes };
        &self.failures[self.failures.len().saturating_sub(size as usize)..]
    }

    fn failed(&self) -> usize {
        self.window().iter().filter(|failed| **failed).count()
    }

    fn finish(&mut self, epoch: u32, outcome: Outcome) {
        if epoch != self.epoch {
            return;
        }
        self.probes_out -= 1;
        if outcome == Outcome::Neutral {
            return;
        }
        self.failures.push(outcome == Outcome::Failure);
        let calls = self.window().len() as u32;
        let bad = Some(self.failed() as f64 / f64::from(calls)) >= self.settings.failure_rate;
        let streak = self.failures.iter().rev().take_while(|failed| **failed).count() as u32;
        let judged = calls >= self.settings.min_calls.min(self.settings.window);
        match self.state {
            State::Closed
                if (judged && bad) || Some(streak) == self.settings.consecutive_failures =>
            {
                self.enter(State::Open)
            }
            State::HalfOpen if calls == self.settings.probes => {
                self.enter(if bad { State::Open } else { State::Closed })
            }
            _ => {}
        }
    }

    fn wait(&mut self, seconds: u64) {
        self.open_left = self.open_left.saturating_sub(seconds);
        if self.state == State::Open && self.open_left == 0 {
            self.enter(State::HalfOpen);
        }
    }
}

fn step() -> impl Strategy<Value = Step> {
    let outcome = || prop_oneof![4 => Just(Outcome::Success), 2 => Just(Outcome::Failure), 1 => Just(Outcome::Neutral)];
    prop_oneof![
        Just(Step::Start),
        (0..8usize, outcome()).prop_map(|(index, outcome)| Step::Finish(index, outcome)),
        (1..4usize, outcome()).prop_map(|(calls, outcome)| Step::Calls(calls, outcome)),
        (1..30usize).prop_map(|calls| Step::Calls(calls, Outcome::Success)),
        (0..7u64).prop_map(Step::Wait),
        Just(Step::Look),
    ]
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_breaker_agrees_with_a_plain_model(
        (rate, window, min_calls, streak, probes) in (0.1..=1.0, 1..20u32, 1..12u32, 1..9u32, 1..5u32),
        steps in vec(step(), 0..200),
    ) {
        let settings = Breaker::failure_rate(rate).window(window).min_calls(min_calls).consecutive_failures(streak);
        let settings = settings.probes(probes).open_for(secs(OPEN_FOR)).probe_timeout(secs(100_000));
        paused_runtime().block_on(check(settings, steps));
    }
}

async fn check(settings: Breaker, steps: Vec<Step>) {
    let breaker = settings.clone().build("test").expect("valid settings");
    let mut model = Model {
        settings,
        state: State::Closed,
        epoch: 0,
        failures: vec![],
        probes_out: 0,
        open_left: 0,
    };
    let start = |model: &mut Model| {
        let (permit, epoch) = (breaker.try_acquire().ok(), model.admit());
        assert_eq!(permit.is_some(), epoch.is_some());
        permit.zip(epoch)
    };
    let mut running = Vec::new();
    for step in steps.into_iter().chain([Step::Look]) {
        match step {
            Step::Start => running.extend(start(&mut model)),
            Step::Finish(index, outcome) if index < running.len() => {
                let (permit, epoch) = running.remove(index);
                permit.record(outcome);
                model.finish(epoch, outcome);
            }
            Step::Finish(..) => {}
            Step::Calls(calls, outcome) => {
                for _ in 0..calls {
                    let Some((permit, epoch)) = start(&mut model) else { continue };
                    permit.record(outcome);
                    model.finish(epoch, outcome);
                }
            }
            Step::Wait(seconds) => {
                tokio::time::advance(secs(seconds)).await;
                model.wait(seconds);
            }
            Step::Look => {
                let snapshot = breaker.snapshot();
                assert_eq!(snapshot.state, model.state);
                if model.state != State::Open {
                    let counts = (snapshot.buffered_calls as usize, snapshot.failed_calls as usize);
                    assert_eq!(counts, (model.window().len(), model.failed()));
                }
            }
        }
    }
}
