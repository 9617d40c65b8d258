//! A point in time after which nobody wants the answer.

use std::time::Duration;
use tokio::time::Instant;

/// When the caller stops waiting. Deadlines nest, and no method moves one later.
///
/// ```
/// use resilience::Deadline;
/// use std::time::Duration;
///
/// let request = Deadline::after(Duration::from_secs(1));
/// assert_eq!(request.within(Duration::from_secs(60)), request);
/// assert!(request.within(Duration::from_millis(10)).time_left() < request.time_left());
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Deadline(Option<Instant>);

/// The deadline passed first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the deadline passed")]
pub struct DeadlineExceeded;

impl Deadline {
    /// No limit.
    pub const NEVER: Self = Self(None);

    /// `time` from now.
    pub fn after(time: Duration) -> Self {
        Self::counted_from(Instant::now(), Some(time))
    }

    /// At `instant`.
    pub fn at(instant: Instant) -> Self {
        Self(Some(instant))
    }

    pub(crate) fn counted_from(start: Instant, time: Option<Duration>) -> Self {
        Self(time.and_then(|time| start.checked_add(time)))
    }

    /// The sooner of this deadline and `time` from now.
    #[must_use]
    pub fn within(self, time: Duration) -> Self {
        self.min(Self::after(time))
    }

    /// The sooner of two deadlines.
    #[must_use]
    pub fn min(self, other: Self) -> Self {
        match (self.0, other.0) {
            (Some(one), Some(other)) => Self(Some(one.min(other))),
            (one, other) => Self(one.or(other)),
        }
    }

    /// `margin` sooner, which leaves time to serve a fallback.
    #[must_use]
    pub fn earlier_by(self, margin: Duration) -> Self {
        Self(self.0.map(|at| at.checked_sub(margin).unwrap_or_else(|| at.min(Instant::now()))))
    }

    /// The instant, unless there is no limit.
    pub fn instant(self) -> Option<Instant> {
        self.0
    }

    /// The time until it passes: zero once it has, and `None` if there is no limit.
    pub fn time_left(self) -> Option<Duration> {
        self.0.map(|at| at.saturating_duration_since(Instant::now()))
    }

    /// Whether it has passed.
    pub fn has_passed(self) -> bool {
        self.time_left() == Some(Duration::ZERO)
    }

    pub(crate) fn passed_by(self, now: Instant) -> bool {
        self.0.is_some_and(|at| at <= now)
    }

    /// Runs `work`, and drops it when the deadline passes.
    pub async fn run<T>(self, work: impl IntoFuture<Output = T>) -> Result<T, DeadlineExceeded> {
        match self.0 {
            Some(at) => tokio::time::timeout_at(at, work).await.map_err(|_| DeadlineExceeded),
            None => Ok(work.await),
        }
    }
}
