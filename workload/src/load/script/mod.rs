//! Scenarios: weighted flows of steps. `bench` of one URL and `tax` are scenarios too.

mod checks;
mod compile;
mod cookies;
mod file;
mod flows;
mod values;

pub(crate) use compile::compile;
pub(crate) use file::{FlowSpec, ScenarioFile, StepSpec};
pub(crate) use flows::Script;
