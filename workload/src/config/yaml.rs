//! Reads YAML into text under dotted keys.

use std::{collections::BTreeMap, fmt};

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, Visitor};

const SECTIONS: [&str; 15] = [
    "api",
    "api.auth",
    "api.auth.oauth2",
    "provider",
    "provider.source",
    "provider.source.credentials",
    "provider.continuous_mode",
    "fetcher",
    "fetcher.circuit_breaker",
    "writer",
    "writer.sink",
    "writer.sink.credentials",
    "writer.correction",
    "log",
    "shutdown",
];
const MAPS: [&str; 3] = ["api.headers", "api.extra_params", "writer.columns"];
/// Takes a list of names or one word, and is kept as the text of a list.
const LIST: &str = "api.columns";

pub(super) type Written = BTreeMap<String, Option<String>>;

/// Adds what `yaml` sets, under `path`.
pub(super) fn flatten(yaml: &str, path: &str, into: &mut Written) -> Result<(), yaml_serde::Error> {
    Section { path, into }.deserialize(yaml_serde::Deserializer::from_str(yaml))
}

pub(super) struct WholeFile(pub Written);

impl<'de> serde::Deserialize<'de> for WholeFile {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut written = Written::new();
        Section { path: "", into: &mut written }.deserialize(deserializer).map(|()| Self(written))
    }
}

struct Section<'a> {
    path: &'a str,
    into: &'a mut Written,
}

impl<'de> DeserializeSeed<'de> for Section<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_option(self)
    }
}

impl<'de> Visitor<'de> for Section<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("keys with values")
    }

    fn visit_none<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }

    /// The usual error would quote the text, which may be a token or a URL with a password.
    fn visit_str<E: de::Error>(self, _: &str) -> Result<(), E> {
        Err(E::invalid_type(de::Unexpected::Other("text"), &self))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let mut merged = Written::new();
        while let Some(name) = map.next_key::<String>()? {
            // YAML's merge key, with which a source and a sink share their credentials.
            if name == "<<" {
                map.next_value_seed(Section { path: self.path, into: &mut merged })?;
                continue;
            }
            let path = if self.path.is_empty() { name } else { format!("{}.{name}", self.path) };
            if SECTIONS.contains(&&*path) || MAPS.contains(&&*path) {
                map.next_value_seed(Section { path: &path, into: self.into })?;
                continue;
            }
            if path == LIST {
                let text = match map.next_value::<Option<serde_json::Value>>()? {
                    Some(serde_json::Value::String(word)) => Some(word),
                    list => list.map(|list| list.to_string()),
                };
                self.into.insert(path, text);
                continue;
            }
            let value = map.next_value().map_err(|_| {
                de::Error::custom(format!(
                    "`{path}` is not a section; a value that starts with {{ or [ needs quotes"
                ))
            })?;
            if self.into.insert(path.clone(), value).is_some() {
                return Err(de::Error::custom(format!("`{path}` is set twice")));
            }
        }
        for (path, value) in merged {
            self.into.entry(path).or_insert(value);
        }
        Ok(())
    }
}
