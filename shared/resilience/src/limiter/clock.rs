use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

/// Where a rate limiter reads the time.
#[derive(Debug, Clone)]
pub struct Clock(Source);

#[derive(Debug, Clone)]
enum Source {
    System { clock: quanta::Clock, start: u64 },
    Tokio(tokio::time::Instant),
    Manual(ManualClock),
}

impl Clock {
    /// The processor's counter where that is steady, which is the cheapest exact clock.
    pub fn system() -> Self {
        let clock = quanta::Clock::new();
        Self(Source::System { start: clock.raw(), clock })
    }

    /// Tokio's clock, which a test can pause.
    pub fn tokio() -> Self {
        Self(Source::Tokio(tokio::time::Instant::now()))
    }

    /// A clock that stands at zero until it is set.
    pub fn manual() -> (Self, ManualClock) {
        let hands = ManualClock(Arc::default());
        (Self(Source::Manual(hands.clone())), hands)
    }

    /// Nanoseconds since the clock was made.
    #[inline]
    pub(super) fn now(&self) -> u64 {
        match &self.0 {
            Source::System { clock, start } => clock.delta_as_nanos(*start, clock.raw()),
            Source::Tokio(start) => start.elapsed().as_nanos() as u64,
            Source::Manual(hands) => hands.0.load(Relaxed),
        }
    }
}

/// Moves a [`Clock::manual`].
#[derive(Debug, Clone)]
pub struct ManualClock(Arc<AtomicU64>);

impl ManualClock {
    /// Sets the time since the start, forwards or back.
    pub fn set(&self, time: Duration) {
        self.0.store(time.as_nanos() as u64, Relaxed);
    }

    /// Moves the time forwards.
    pub fn advance(&self, time: Duration) {
        self.0.fetch_add(time.as_nanos() as u64, Relaxed);
    }
}
