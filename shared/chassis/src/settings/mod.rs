//! Settings: the environment goes over a YAML file, which goes over the defaults.

mod env;
mod server;
mod traces;
mod variables;
mod yaml;

pub use env::{Env, flag, open_redis};
pub use server::ServerSettings;
pub use traces::TraceSettings;
pub use variables::parse_yaml_with_variables;
pub use yaml::{parse_yaml, read_text, read_yaml};

/// A setting that stops the start.
#[derive(Debug, thiserror::Error)]
#[error("{setting}: {reason}")]
pub struct SettingsError {
    /// The variable, key or file at fault.
    pub setting: String,
    /// What is wrong with it.
    pub reason: String,
}

impl SettingsError {
    /// Blames `setting`.
    pub fn new(setting: impl ToString, reason: impl ToString) -> Self {
        Self { setting: setting.to_string(), reason: reason.to_string() }
    }
}
