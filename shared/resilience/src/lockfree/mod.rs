//! What threads share on each call without a lock. The loom tests compile the bucket, the counter
//! and the tally over loom's atomics, so those take theirs from `super::AtomicU64`.

mod bucket;
mod counter;
mod lanes;
mod tally;

pub(crate) use bucket::{AtomicBucket, Shape};
pub(crate) use counter::BoundedCounter;
pub(crate) use lanes::current_lane;
use std::sync::atomic::AtomicU64;
pub(crate) use tally::Tally;
