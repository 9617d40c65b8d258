use std::collections::BTreeMap;

use resilience::{InvalidSetting, Redis};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};

use super::SettingsError;

/// Environment variables as a plain map, so that tests fill it without touching the process.
///
/// An empty variable counts as unset: that is how Compose passes on one that the shell lacks.
#[derive(Clone, Default)]
pub struct Env(BTreeMap<String, String>);

impl Env {
    /// The variables of this process that are valid Unicode.
    pub fn from_process() -> Self {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        std::env::vars_os().filter_map(text).collect()
    }

    /// Sets one variable, or unsets it if `value` is empty.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        match value.to_string().trim() {
            "" => self.0.remove(name),
            value => self.0.insert(name.to_owned(), value.to_owned()),
        };
        self
    }

    /// Sets one variable, unless it is set.
    #[must_use]
    pub fn or(self, name: &str, value: impl ToString) -> Self {
        if self.0.contains_key(name) { self } else { self.with(name, value) }
    }

    /// One variable.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// The Redis that `REDIS_URL` names, if it is set. Nothing connects until it is used.
    pub fn redis(&self) -> Result<Option<Redis>, SettingsError> {
        let redis = self.get("REDIS_URL").map(open_redis).transpose();
        redis.map_err(|error| SettingsError::new("REDIS_URL", format!("must be {}", error.must_be)))
    }

    /// Reads the variables that start with `prefix` into the flat struct `T`, whose fields are
    /// the rest of each name in lower case.
    pub fn section<T: DeserializeOwned>(&self, prefix: &str) -> Result<T, SettingsError> {
        // envy folds case, and would take a stray `port` for a second `PORT`.
        let variables = self.0.iter().filter(|(name, _)| !name.contains(char::is_lowercase));
        let variables = variables.map(|(name, value)| (name.clone(), value.clone()));
        let reader = envy::prefixed(prefix);
        reader.from_iter(variables.clone()).map_err(|error| match error {
            envy::Error::MissingValue(field) => {
                SettingsError::new(format!("{prefix}{}", field.to_uppercase()), "must be set")
            }
            // envy names the variable only for numbers, so find the one that fails alone.
            envy::Error::Custom(reason) => {
                let culprit = variables.clone().find(|variable| {
                    let alone = reader.from_iter::<_, T>([variable.clone()]);
                    matches!(alone, Err(envy::Error::Custom(_)))
                });
                SettingsError::new(culprit.map_or("environment".into(), |(name, _)| name), reason)
            }
        })
    }
}

impl IntoIterator for Env {
    type Item = (String, String);
    type IntoIter = std::collections::btree_map::IntoIter<String, String>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<Name: AsRef<str>, Value: ToString> FromIterator<(Name, Value)> for Env {
    fn from_iter<Pairs: IntoIterator<Item = (Name, Value)>>(pairs: Pairs) -> Self {
        pairs.into_iter().fold(Self::default(), |env, (name, value)| env.with(name.as_ref(), value))
    }
}

/// A Redis whose `rediss://` URL trusts what every other outgoing connection does.
pub fn open_redis(url: &str) -> Result<Redis, InvalidSetting> {
    Redis::open_with_tls(url, Some(client::Trust::default().client_config(&[])))
}

/// For `#[serde(default, deserialize_with = "flag")]`: a boolean in any letter case, or 1 or 0.
pub fn flag<'de, D: Deserializer<'de>, T: From<bool>>(from: D) -> Result<T, D::Error> {
    match String::deserialize(from)?.to_lowercase().as_str() {
        "true" | "1" => Ok(true.into()),
        "false" | "0" => Ok(false.into()),
        other => Err(D::Error::custom(format!("expected true or false, found `{other}`"))),
    }
}
