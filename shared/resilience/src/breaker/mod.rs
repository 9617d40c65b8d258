//! The circuit breaker: a handle that shares the [`machine`] between threads.

mod machine;
mod permit;
mod report;
mod settings;
mod window;

pub use permit::Permit;
pub use report::{Event, EventKind, Outcome, Snapshot, State, Totals, Transition};
pub use settings::Breaker;

use crate::{
    Classify, Error, Rejected,
    lockfree::{Tally, current_lane},
};
use machine::{Machine, Ticket};
use parking_lot::Mutex;
use std::{
    borrow::Borrow,
    fmt, mem,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};
use tokio::time::Instant;

// The published word holds the generation above these flags.
/// Every call is admitted.
const PASSES: u64 = 1;
/// A prompt success only needs to be tallied.
const TALLIES: u64 = 2;
/// Calls are timed.
const TIMES: u64 = 4;
const FLAG_BITS: u32 = 3;

type Listener = Arc<dyn Fn(Event<'_>) + Send + Sync>;

/// Stops calling something that keeps failing, and finds out when it is back.
///
/// ```
/// use resilience::{Breaker, State};
///
/// let breaker = Breaker::consecutive(2).build("ledger")?;
/// breaker.try_acquire()?.failure();
/// breaker.try_acquire()?.failure();
/// assert_eq!(breaker.state(), State::Open);
/// assert!(breaker.try_acquire().is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct CircuitBreaker(Arc<Shared>);

struct Shared {
    word: AtomicU64,
    /// Successes that took no lock. Whoever takes it next hands them to the machine.
    tally: Tally,
    name: String,
    settings: Breaker,
    locked: Padded<Mutex<Locked>>,
}

/// Keeps the lock off the cache line that every call reads.
#[repr(align(64))]
struct Padded<T>(T);

struct Locked {
    machine: Machine,
    tallied: u64,
    listeners: Arc<[Listener]>,
    reports_calls: bool,
}

impl CircuitBreaker {
    fn new(name: String, settings: Breaker) -> Self {
        let machine = Machine::new(settings.clone());
        let locked = Padded(Mutex::new(Locked {
            machine,
            tallied: 0,
            listeners: Arc::new([]),
            reports_calls: false,
        }));
        let breaker = Self(Arc::new(Shared {
            word: 0.into(),
            tally: Tally::default(),
            name,
            settings,
            locked,
        }));
        breaker.update(|_| ((), None));
        breaker
    }

    /// The name that it was built with.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The settings that it was built with.
    pub fn settings(&self) -> &Breaker {
        &self.0.settings
    }

    /// Asks to make one call.
    #[inline]
    pub fn try_acquire(&self) -> Result<Permit<&Self>, Rejected> {
        Self::acquire(self)
    }

    /// Like [`try_acquire`](Self::try_acquire), for a permit that borrows nothing.
    pub fn try_acquire_owned(&self) -> Result<Permit, Rejected> {
        self.clone().into_permit()
    }

    /// Like [`try_acquire_owned`](Self::try_acquire_owned), for a handle that is not needed again.
    pub fn into_permit(self) -> Result<Permit, Rejected> {
        Self::acquire(self)
    }

    /// Runs `call` if the breaker allows it, and records how it ended.
    pub async fn run<T, E: Classify>(
        &self,
        call: impl IntoFuture<Output = Result<T, E>>,
    ) -> Result<T, Error<E>> {
        let permit = self.try_acquire()?;
        let result = call.await;
        permit.record(
            result.as_ref().map_or_else(|error| error.classify().outcome(), |_| Outcome::Success),
        );
        result.map_err(Error::Failed)
    }

    /// Why a call would be refused now. Takes no permit and counts nothing.
    #[inline]
    pub fn refusal(&self) -> Option<Rejected> {
        if self.0.word.load(Ordering::Acquire) & PASSES != 0 {
            return None;
        }
        self.at_present(|machine, now| machine.refusal(now))
    }

    /// The state now.
    pub fn state(&self) -> State {
        self.at_present(|machine, _| machine.state())
    }

    /// The state, rates and counts now.
    pub fn snapshot(&self) -> Snapshot {
        self.at_present(Machine::snapshot)
    }

    /// Refuses every call until [`reset`](Self::reset).
    pub fn force_open(&self) {
        self.at_present(|machine, now| machine.force(true, now));
    }

    /// Admits every call until [`reset`](Self::reset).
    pub fn force_closed(&self) {
        self.at_present(|machine, now| machine.force(false, now));
    }

    /// Closes the breaker and empties its window.
    pub fn reset(&self) {
        self.update(|locked| (locked.machine.reset(Instant::now()), Some(EventKind::Reset)));
    }

    /// Calls `listener` with the breaker's name at each change of state. This costs calls nothing.
    /// Listeners run outside the lock, on the thread that caused the event, and may use the breaker.
    pub fn on_transition(&self, listener: impl Fn(&str, Transition) + Send + Sync + 'static) {
        self.listen(false, move |event| {
            if let EventKind::Transition(transition) = event.kind {
                listener(event.breaker, transition);
            }
        });
    }

    /// Calls `listener` for every event. From now on each call is timed and takes the lock.
    pub fn on_event(&self, listener: impl Fn(Event<'_>) + Send + Sync + 'static) {
        self.listen(true, listener);
    }

    fn listen(&self, to_calls: bool, listener: impl Fn(Event<'_>) + Send + Sync + 'static) {
        self.update(|locked| {
            locked.listeners =
                locked.listeners.iter().cloned().chain([Arc::new(listener) as Listener]).collect();
            locked.reports_calls |= to_calls;
            ((), None)
        });
    }

    #[inline]
    fn acquire<B: Borrow<Self>>(handle: B) -> Result<Permit<B>, Rejected> {
        let word = handle.borrow().0.word.load(Ordering::Acquire);
        let ticket = match word & PASSES {
            0 => handle.borrow().admit()?,
            _ => Ticket { generation: word >> FLAG_BITS, probe: 0 },
        };
        Ok(Permit::new(handle, ticket, (word & TIMES != 0).then(Instant::now)))
    }

    #[cold]
    fn admit(&self) -> Result<Ticket, Rejected> {
        self.update(|locked| {
            let ticket = locked.machine.admit(Instant::now());
            (ticket, ticket.is_err().then_some(EventKind::Rejected))
        })
    }

    #[inline]
    fn record(&self, ticket: Ticket, started: Option<Instant>, outcome: Outcome) {
        if started.is_some() || outcome != Outcome::Success || !self.tally(ticket) {
            self.record_in_full(ticket, started, outcome);
        }
    }

    #[inline]
    fn tally(&self, ticket: Ticket) -> bool {
        let word = self.0.word.load(Ordering::Acquire);
        let tallies = word | TIMES == ticket.generation << FLAG_BITS | PASSES | TALLIES | TIMES;
        if tallies {
            self.0.tally.raise(current_lane());
        }
        tallies
    }

    fn record_in_full(&self, ticket: Ticket, started: Option<Instant>, outcome: Outcome) {
        let elapsed = started.map_or(Duration::ZERO, |started| started.elapsed());
        let slow = self.0.settings.slow_call.is_some_and(|slow| elapsed >= slow);
        let needs_no_lock = match outcome {
            Outcome::Success => !slow && self.tally(ticket),
            Outcome::Neutral => ticket.probe == 0 && started.is_none(),
            Outcome::Failure => false,
        };
        if !needs_no_lock {
            let event = Some(EventKind::Call(outcome, elapsed));
            self.update(|locked| {
                (locked.machine.record(ticket, outcome, slow, Instant::now), event)
            });
        }
    }

    fn at_present<T>(&self, act: impl FnOnce(&mut Machine, Instant) -> T) -> T {
        self.update(|locked| {
            let now = Instant::now();
            locked.machine.advance(now);
            (act(&mut locked.machine, now), None)
        })
    }

    /// Brings the machine up to date, changes it, publishes the word, and then tells the listeners.
    fn update<T>(&self, change: impl FnOnce(&mut Locked) -> (T, Option<EventKind>)) -> T {
        let mut locked = self.0.locked.0.lock();
        let published = self.0.word.load(Ordering::Relaxed);
        let sum = self.0.tally.sum();
        let successes = sum - mem::replace(&mut locked.tallied, sum);
        locked.machine.totals.successes += successes;
        if published & TALLIES != 0 {
            locked.machine.add_successes(successes, Instant::now);
        }

        let (value, event) = change(&mut locked);

        let flag = |flag, set| if set { flag } else { 0 };
        let word = locked.machine.generation() << FLAG_BITS
            | flag(PASSES, matches!(locked.machine.state(), State::Closed | State::ForcedClosed))
            | flag(TALLIES, locked.machine.successes_can_wait() && !locked.reports_calls)
            | flag(TIMES, self.0.settings.slow_call.is_some() || locked.reports_calls);
        if word != published {
            self.0.word.store(word, Ordering::Release);
        }

        let event = event.filter(|_| locked.reports_calls);
        if event.is_some() || !locked.machine.transitions.is_empty() {
            let (transitions, listeners) =
                (mem::take(&mut locked.machine.transitions), locked.listeners.clone());
            drop(locked);
            self.tell(&listeners, event, transitions);
        }
        value
    }

    #[cold]
    fn tell(
        &self,
        listeners: &[Listener],
        event: Option<EventKind>,
        transitions: Vec<(Transition, Instant)>,
    ) {
        let transitions = transitions
            .into_iter()
            .map(|(change, at)| (EventKind::Transition(change), at.elapsed()));
        for (kind, age) in event.map(|kind| (kind, Duration::ZERO)).into_iter().chain(transitions) {
            listeners
                .iter()
                .for_each(|listener| listener(Event { breaker: self.name(), kind, age }));
        }
    }
}

impl fmt::Debug for CircuitBreaker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CircuitBreaker").field(&self.name()).finish()
    }
}
