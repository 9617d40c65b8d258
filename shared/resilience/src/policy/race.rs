//! Waits for the first of an attempt, its hedge and the timer.

use crate::Deadline;
use std::{
    pin::Pin,
    task::{Context, Poll},
};
use tokio::time::{Instant, Sleep};

pub(super) enum Wake<T, E> {
    Finished(usize, Result<T, E>),
    Timer,
}

/// Arms the timer only once every attempt is pending.
#[inline]
pub(super) fn poll<T, E, F: Future<Output = Result<T, E>>>(
    futures: &mut [Pin<&mut Option<F>>; 2],
    timer: &mut Pin<&mut Option<Sleep>>,
    wake_at: Deadline,
    cx: &mut Context<'_>,
) -> Poll<Wake<T, E>> {
    for (slot, future) in futures.iter_mut().enumerate() {
        if let Some(Poll::Ready(result)) =
            future.as_mut().as_pin_mut().map(|future| future.poll(cx))
        {
            return Poll::Ready(Wake::Finished(slot, result));
        }
    }
    wake_at.instant().map_or(Poll::Pending, |at| poll_timer(timer, at, cx).map(|()| Wake::Timer))
}

pub(super) fn poll_timer(
    timer: &mut Pin<&mut Option<Sleep>>,
    at: Instant,
    cx: &mut Context<'_>,
) -> Poll<()> {
    if timer.as_ref().as_pin_ref().is_none_or(|sleep| sleep.deadline() != at) {
        timer.set(Some(tokio::time::sleep_until(at)));
    }
    timer.as_mut().as_pin_mut().map_or(Poll::Pending, |sleep| sleep.poll(cx))
}
