use std::path::Path;

use serde::de::DeserializeOwned;

use super::SettingsError;

/// Reads a UTF-8 file, with or without the byte order mark that Windows editors add.
pub fn read_text(path: &Path) -> Result<String, SettingsError> {
    let text = std::fs::read_to_string(path);
    let text = text.map_err(|error| SettingsError::new(path.display(), error))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// Parses YAML. An error names `origin`, the key and the line.
pub fn parse_yaml<T: DeserializeOwned>(origin: &str, text: &str) -> Result<T, SettingsError> {
    yaml_serde::from_str(text).map_err(|error| SettingsError::new(origin, error))
}

/// Reads and parses a YAML file.
pub fn read_yaml<T: DeserializeOwned>(path: &Path) -> Result<T, SettingsError> {
    parse_yaml(&path.display().to_string(), &read_text(path)?)
}
