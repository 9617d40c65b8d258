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
    serde_path_to_error::deserialize(yaml_serde::Deserializer::from_str(text)).map_err(|error| {
        let (path, cause) = (error.path().to_string(), error.inner().to_string());
        // The parser's own path stops at the parent of a value that is checked after parsing.
        let own_path = cause.split_once(": ").filter(|(own, _)| path.starts_with(own));
        let cause = own_path.map_or(&*cause, |(_, rest)| rest);
        SettingsError::new(
            if path == "." { origin.into() } else { format!("{origin}: {path}") },
            cause,
        )
    })
}

/// Reads and parses a YAML file.
pub fn read_yaml<T: DeserializeOwned>(path: &Path) -> Result<T, SettingsError> {
    parse_yaml(&path.display().to_string(), &read_text(path)?)
}
