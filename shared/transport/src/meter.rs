use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::task::Poll;

/// What a [`Socket`](crate::Socket) and the code that runs its connection tell each other.
///
/// Both are on one thread. The fields are atomic only because hyper wants a socket that is `Send`.
#[derive(Debug, Default)]
pub struct Meter {
    expects_head: AtomicBool,
    head_bytes: AtomicUsize,
    write_blocked: AtomicBool,
    reads: AtomicU64,
    writes: AtomicU64,
    retired: AtomicBool,
}

impl Meter {
    /// Says whether the next bytes belong to a head.
    pub fn expect_head(&self, expected: bool) {
        self.expects_head.store(expected, Relaxed);
        self.head_bytes.store(0, Relaxed);
    }

    /// Whether part of a head has arrived.
    pub fn has_partial_head(&self) -> bool {
        self.head_bytes.load(Relaxed) > 0
    }

    /// Whether the peer is not taking what is written. A body should then hold back its next piece.
    pub fn is_write_blocked(&self) -> bool {
        self.write_blocked.load(Relaxed)
    }

    /// A number that changes whenever bytes are read.
    pub fn reads(&self) -> u64 {
        self.reads.load(Relaxed)
    }

    /// A number that changes whenever bytes are written.
    pub fn writes(&self) -> u64 {
        self.writes.load(Relaxed)
    }

    /// Marks the connection as one that should get no new request.
    pub(crate) fn retire(&self) {
        self.retired.store(true, Relaxed);
    }

    pub(crate) fn is_retired(&self) -> bool {
        self.retired.load(Relaxed)
    }

    /// Counts a read, and gives the length of the head so far if one is expected.
    pub(crate) fn read(&self, bytes: usize) -> Option<usize> {
        self.reads.store(self.reads() + 1, Relaxed);
        let head =
            self.expects_head.load(Relaxed).then(|| self.head_bytes.load(Relaxed) + bytes)?;
        self.head_bytes.store(head, Relaxed);
        Some(head)
    }

    pub(crate) fn wrote(&self, result: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        self.set_write_blocked(result.is_pending());
        self.writes.store(self.writes() + u64::from(result.is_ready()), Relaxed);
        result
    }

    pub(crate) fn set_write_blocked(&self, blocked: bool) {
        self.write_blocked.store(blocked, Relaxed);
    }
}
