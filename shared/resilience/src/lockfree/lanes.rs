//! Gives each live thread its own lane of every [`Tally`](super::Tally).

use super::tally::LANES;
use parking_lot::Mutex;
use std::cell::Cell;

const UNASSIGNED: usize = usize::MAX;

/// The lock also orders a lane's last write before its next owner's first read.
static TAKEN: Mutex<[bool; LANES]> = Mutex::new([false; LANES]);

thread_local! {
    // Apart from the lease, since a value with no destructor is cheaper to read.
    static LANE: Cell<usize> = const { Cell::new(UNASSIGNED) };
    static LEASE: Lease = Lease::take();
}

struct Lease(usize);

impl Lease {
    fn take() -> Self {
        let mut taken = TAKEN.lock();
        let Some(lane) = taken.iter().position(|taken| !taken) else { return Self(LANES) };
        taken[lane] = true;
        Self(lane)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        LANE.set(LANES);
        if let Some(taken) = TAKEN.lock().get_mut(self.0) {
            *taken = false;
        }
    }
}

#[inline]
pub(crate) fn current_lane() -> usize {
    match LANE.get() {
        UNASSIGNED => assign(),
        lane => lane,
    }
}

#[cold]
fn assign() -> usize {
    let lane = LEASE.try_with(|lease| lease.0).unwrap_or(LANES);
    LANE.set(lane);
    lane
}
