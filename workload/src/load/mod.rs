//! Load tests: a fixed concurrency or a schedule, and statistics in constant memory.

mod compare;
mod distribution;
mod engine;
mod merge;
mod output;
mod plan;
mod report;
mod schedule;
pub(crate) mod script;
mod search;
mod stats;
mod threshold;
mod timeline;
mod turn;

pub(crate) use compare::compare;
pub use distribution::Distribution;
pub use engine::offer;
pub(crate) use engine::run;
pub(crate) use merge::merge;
pub(crate) use plan::Test;
pub use plan::{Plan, Scenario};
pub use report::{Report, Search, Trial, Verdict};
pub use schedule::Ramp;
pub(crate) use schedule::Stage;
pub(crate) use search::RateSearch;
pub use stats::Sample;
pub use threshold::Threshold;
pub use timeline::Point;
