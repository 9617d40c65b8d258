use std::io;

use crate::SettingsError;

/// Why a process could not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// A setting is bad.
    #[error(transparent)]
    Settings(#[from] SettingsError),
    /// A port is taken, or not ours to use.
    #[error("cannot listen on {address}: {cause}")]
    Listen {
        /// Host and port.
        address: String,
        /// What the system said.
        cause: io::Error,
    },
    /// Some other part could not be set up.
    #[error("{part}: {cause}")]
    Other {
        /// Such as `database`.
        part: &'static str,
        /// What went wrong.
        cause: String,
    },
}

impl From<resilience::InvalidSetting> for StartError {
    fn from(error: resilience::InvalidSetting) -> Self {
        SettingsError::new(error.setting, format!("must be {}", error.must_be)).into()
    }
}

impl StartError {
    /// Blames `part`.
    pub fn other(part: &'static str, cause: impl ToString) -> Self {
        Self::Other { part, cause: cause.to_string() }
    }
}
