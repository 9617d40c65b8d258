//! Helpers that make an error name the key at fault.

use chassis::SettingsError;

/// Blames `key` for whatever error it is given.
pub(crate) fn at<E: ToString>(key: impl ToString) -> impl FnOnce(E) -> SettingsError {
    move |reason| SettingsError::new(key, reason)
}

/// Puts `parent` before the key that an error blames.
pub(crate) fn under(parent: impl std::fmt::Display) -> impl FnOnce(SettingsError) -> SettingsError {
    move |error| SettingsError::new(format!("{parent}.{}", error.setting), error.reason)
}

pub(crate) fn ensure(holds: bool, key: &str, reason: &str) -> Result<(), SettingsError> {
    if holds { Ok(()) } else { Err(SettingsError::new(key, reason)) }
}

/// Names the key as the file has it, without the parts of a policy that the file does not show.
pub(crate) fn out_of_range(error: resilience::InvalidSetting) -> SettingsError {
    let key = match error.setting.split_once('.') {
        Some(("retry" | "bulkhead" | "rate", key)) => key,
        _ => error.setting,
    };
    SettingsError::new(key, format!("must be {}", error.must_be))
}
