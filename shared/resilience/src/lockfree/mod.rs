//! Everything that threads share without a lock. The loom tests compile the same files over
//! loom's atomics, so these import nothing but `super::AtomicU64`.

mod bucket;
mod counter;
mod lanes;
mod tally;

pub(crate) use bucket::{AtomicBucket, Shape};
pub(crate) use counter::BoundedCounter;
pub(crate) use lanes::current_lane;
use std::sync::atomic::AtomicU64;
pub(crate) use tally::Tally;
