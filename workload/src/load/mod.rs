//! Load tests: a fixed concurrency or a schedule, and statistics in constant memory.

mod engine;
mod html;
mod plan;
mod report;
mod scenario;
mod stats;
mod threshold;

pub use engine::offer;
pub use plan::{Plan, Ramp, Scenario};
pub use report::Report;
pub(crate) use scenario::{Tax, Templated};
pub use stats::Point;
pub use threshold::{Threshold, Verdict};
