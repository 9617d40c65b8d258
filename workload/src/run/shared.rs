//! One worker's part in a run that several share: its lease, its claims and its turns at the rate.

use std::{
    cell::{Cell, RefCell},
    collections::{HashSet, VecDeque},
    convert::Infallible,
    time::{Duration, Instant},
};

use futures_util::future::LocalBoxFuture;
use tokio::{sync::Notify, time};

use super::{Options, StoreError, store_retry::retry_store};

/// The rate is handed out in turns of about this length.
const TURN: Duration = Duration::from_millis(100);
/// How soon to look again when only the database can change the answer.
const POLL: Duration = Duration::from_millis(5);

pub(crate) type Call<'a, T> = LocalBoxFuture<'a, Result<T, StoreError>>;

/// What the workers of a run agree through. All times are on its clock, never a worker's.
pub(crate) trait Coordinator {
    /// Gives a new `worker` a lease that lasts for `length`.
    fn join<'a>(&'a self, run_id: &'a str, worker: &'a str, length: Duration) -> Call<'a, ()>;

    /// Extends the lease. False if it has run out, which is final.
    fn renew<'a>(&'a self, worker: &'a str, length: Duration) -> Call<'a, bool>;

    /// Takes those of `ids` that no live worker has. The same `claim` number gives the same again.
    fn claim<'a>(
        &'a self,
        run_id: &'a str,
        worker: &'a str,
        claim: u64,
        ids: &'a [&'a str],
    ) -> Call<'a, HashSet<String>>;

    /// Books the next free `length` of the run's time, and gives the wait until it begins.
    fn book<'a>(&'a self, run_id: &'a str, length: Duration) -> Call<'a, Duration>;

    /// Ends the lease. If the run `is_complete`, its claims are removed too.
    fn leave<'a>(&'a self, run_id: &'a str, worker: &'a str, is_complete: bool) -> Call<'a, ()>;
}

/// A stretch of time in which this worker alone may send.
struct Turn {
    start: Instant,
    requests: u32,
}

pub(super) struct Membership<'a> {
    coordinator: &'a dyn Coordinator,
    run_id: &'a str,
    options: &'a Options,
    /// A random number that names the current lease.
    lease: Cell<u64>,
    /// By this worker's clock, from before it asked, so never later than the real end.
    valid_until: Cell<Instant>,
    claims: Cell<u64>,
    turns: RefCell<VecDeque<Turn>>,
    turn_wanted: Notify,
}

impl<'a> Membership<'a> {
    pub(super) fn new(
        coordinator: &'a dyn Coordinator,
        run_id: &'a str,
        options: &'a Options,
    ) -> Self {
        let (lease, claims, turns, turn_wanted) = Default::default();
        let valid_until = Instant::now().into();
        Self { coordinator, run_id, options, lease, valid_until, claims, turns, turn_wanted }
    }

    pub(super) fn lease(&self) -> u64 {
        self.lease.get()
    }

    fn name(lease: u64) -> String {
        format!("{lease:016x}")
    }

    /// Rows to claim at a time: about a second of work at most, so that all workers get some.
    pub(super) fn claim_size(&self) -> usize {
        let by_rate = self.options.rate.map_or(u32::MAX, |rate| (rate / 4.0).ceil() as u32);
        by_rate.min(self.options.workers).clamp(1, 200) as usize
    }

    /// The lease under which they were claimed, and those of `ids` that are now this worker's.
    pub(super) async fn claim(&self, ids: &[&str]) -> Result<(u64, HashSet<String>), StoreError> {
        while self.valid_until.get() <= Instant::now() {
            time::sleep(POLL).await;
        }
        self.claims.update(|claims| claims + 1);
        let (lease, number) = (self.lease(), self.claims.get());
        let worker = Self::name(lease);
        let claim = async || self.coordinator.claim(self.run_id, &worker, number, ids).await;
        Ok((lease, retry_store("the sink", None, claim).await?))
    }

    /// How long until this worker may send. Without a valid lease, it may not.
    pub(super) fn wait(&self, now: Instant) -> Duration {
        if self.valid_until.get() <= now {
            return TURN;
        }
        let Some((_, length)) = self.turn_size() else { return Duration::ZERO };
        let mut turns = self.turns.borrow_mut();
        // A timer may fire late, so a turn can be used for half its length more.
        let is_over = |turn: &mut Turn| turn.requests == 0 || turn.start + length * 3 / 2 < now;
        while turns.pop_front_if(is_over).is_some() {}
        if turns.back().is_none_or(|last| last.start <= now) {
            self.turn_wanted.notify_one();
        }
        turns.front().map_or(POLL, |turn| turn.start.saturating_duration_since(now))
    }

    pub(super) fn sent(&self) {
        if let Some(turn) = self.turns.borrow_mut().front_mut() {
            turn.requests -= 1;
        }
    }

    /// The requests in a turn, and its length.
    fn turn_size(&self) -> Option<(u32, Duration)> {
        let rate = self.options.rate?;
        let requests = (rate * TURN.as_secs_f64()).floor().max(1.0);
        Some((requests as u32, Duration::from_secs_f64(requests / rate)))
    }

    /// Keeps the lease and books turns, until the database fails for good.
    pub(super) async fn keep(&self) -> StoreError {
        let Err(error) = tokio::try_join!(self.keep_lease(), self.book_turns());
        error
    }

    async fn keep_lease(&self) -> Result<Infallible, StoreError> {
        let length = self.options.lease;
        loop {
            let (lease, asked) = (fastrand::u64(..), Instant::now());
            let worker = Self::name(lease);
            let join = async || self.coordinator.join(self.run_id, &worker, length).await;
            retry_store("the sink", None, join).await?;
            self.lease.set(lease);
            self.valid_until.set(asked + length);
            loop {
                time::sleep(length / 4).await;
                let asked = Instant::now();
                let renew = async || self.coordinator.renew(&worker, length).await;
                if !retry_store("the sink", None, renew).await? {
                    break;
                }
                self.valid_until.set(asked + length);
            }
            log::warn!("this worker's lease ran out, so others may have its rows; it joins again");
        }
    }

    async fn book_turns(&self) -> Result<Infallible, StoreError> {
        let Some((requests, length)) = self.turn_size() else {
            return std::future::pending().await;
        };
        loop {
            self.turn_wanted.notified().await;
            if self.turns.borrow().back().is_some_and(|last| last.start > Instant::now()) {
                continue;
            }
            let book = async || self.coordinator.book(self.run_id, length).await;
            let wait = retry_store("the sink", None, book).await?;
            self.turns.borrow_mut().push_back(Turn { start: Instant::now() + wait, requests });
        }
    }

    /// Lets the others have this worker's unsent rows at once, and not when its lease ends.
    pub(super) async fn leave(&self, is_complete: bool) {
        let worker = Self::name(self.lease());
        let leaving = self.coordinator.leave(self.run_id, &worker, is_complete);
        if !matches!(time::timeout(self.options.lease, leaving).await, Ok(Ok(()))) {
            log::warn!("this worker could not end its lease, which will run out by itself");
        }
    }
}
