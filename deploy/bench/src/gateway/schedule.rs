//! Open-loop traffic, which is sent on time however slow the responses are.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use testkit::at_once;

/// Sends each request at its time, from the first of `clients` that is free. Gives, in no
/// particular order, what `send` returned and the latency from the scheduled time.
pub(super) fn offer<R: Sync, T: Send>(
    schedule: &[(Duration, R)],
    clients: usize,
    send: impl Fn(&R) -> T + Sync,
) -> Vec<(T, Duration)> {
    let (next, began) = (AtomicUsize::new(0), Instant::now() + Duration::from_millis(100));
    let run = |(after, request): &(Duration, R)| {
        let due = began + *after;
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
        (send(request), due.elapsed())
    };
    let client = |_| {
        std::iter::from_fn(|| schedule.get(next.fetch_add(1, Relaxed))).map(run).collect::<Vec<_>>()
    };
    at_once(clients, client).into_iter().flatten().collect()
}
