use std::future::poll_fn;
use std::task::Poll;

/// Lets every other request that is ready on this thread go first, once.
///
/// Awaited before a write, it gathers a busy thread's writes into bursts. The peer is then woken
/// once for a burst and not for each message, and waking it is the dearest part of a write. On an
/// idle thread it costs one more poll. `yield_now` would also wait for a turn of the I/O driver.
pub fn join_burst() -> impl Future<Output = ()> {
    let mut waited = false;
    poll_fn(move |task| {
        if std::mem::replace(&mut waited, true) {
            return Poll::Ready(());
        }
        task.waker().wake_by_ref();
        Poll::Pending
    })
}
