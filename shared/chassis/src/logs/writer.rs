//! Writes log lines on a thread of their own, so that a slow pipe never stalls a worker.

use std::io::{self, Write};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;

const QUEUED_LINES: usize = 8192;
const DRAIN_LIMIT: Duration = Duration::from_secs(1);

enum Entry {
    Line(Vec<u8>),
    Drained(SyncSender<()>),
}

static DROPPED: AtomicU64 = AtomicU64::new(0);
static ENTRIES: LazyLock<SyncSender<Entry>> = LazyLock::new(|| {
    let (sender, entries) = mpsc::sync_channel(QUEUED_LINES);
    std::thread::spawn(move || write_all(&entries));
    sender
});

/// env_logger hands over each line in one `write`.
pub(super) struct Queue;

impl Write for Queue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if ENTRIES.try_send(Entry::Line(line.to_vec())).is_err() {
            DROPPED.fetch_add(1, Ordering::Relaxed);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) fn drain() {
    let (done, drained) = mpsc::sync_channel(1);
    // The queue may be full and stuck, so the blocking send gets a thread that can be left behind.
    std::thread::spawn(move || ENTRIES.send(Entry::Drained(done)));
    let _ = drained.recv_timeout(DRAIN_LIMIT);
}

fn write_all(entries: &Receiver<Entry>) {
    let mut out = io::BufWriter::new(io::stderr());
    // There is nowhere to report a failure to log.
    while let Ok(first) = entries.recv() {
        for entry in std::iter::once(first).chain(entries.try_iter()) {
            match entry {
                Entry::Line(line) => drop(out.write_all(&line)),
                Entry::Drained(done) => drop((out.flush(), done.send(()))),
            }
        }
        let _ = out.flush();
        let dropped = DROPPED.swap(0, Ordering::Relaxed);
        if dropped > 0 {
            log::warn!("dropped {dropped} log lines: standard error is not keeping up");
        }
    }
}
