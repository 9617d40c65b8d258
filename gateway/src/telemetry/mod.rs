//! What the gateway records: requests, recent failures, traffic and changes of state.

mod changes;
mod failures;
mod record;
mod recorder;
mod traffic;

pub(crate) use changes::Changes;
pub(crate) use record::{Ending, Record};
pub(crate) use recorder::{Recorder, Telemetry};
pub(crate) use traffic::Traffic;
