//! Warnings about faults that can recur on every request.

use parking_lot::Mutex;
use std::{
    fmt::Display,
    time::{Duration, Instant},
};

const INTERVAL: Duration = Duration::from_secs(5);

/// Logs at most one warning every five seconds, and counts the ones that it leaves out.
///
/// ```
/// static FAILURES: resilience::LimitedLog = resilience::LimitedLog::new();
/// FAILURES.warn(format_args!("the disk is {}% full", 99));
/// ```
#[derive(Debug, Default)]
pub struct LimitedLog(Mutex<Window>);

#[derive(Debug, Default)]
struct Window {
    last_line: Option<Instant>,
    suppressed: u64,
}

impl LimitedLog {
    /// A log whose first warning is written at once.
    pub const fn new() -> Self {
        Self(Mutex::new(Window { last_line: None, suppressed: 0 }))
    }

    /// Logs `message`, unless a warning was logged a moment ago.
    #[track_caller]
    pub fn warn(&self, message: impl Display) {
        let (target, admitted) =
            (std::panic::Location::caller().file(), self.admit(Instant::now()));
        match admitted {
            None => log::debug!(target: target, "{message}"),
            Some(0) => log::warn!(target: target, "{message}"),
            Some(more) => log::warn!(target: target, "{message} ({more} more since the last line)"),
        }
    }

    /// If a line may be written at `now`, how many were left out before it.
    pub fn admit(&self, now: Instant) -> Option<u64> {
        let mut window = self.0.lock();
        if window.last_line.is_some_and(|last| now.duration_since(last) < INTERVAL) {
            window.suppressed += 1;
            return None;
        }
        window.last_line = Some(now);
        Some(std::mem::take(&mut window.suppressed))
    }
}
