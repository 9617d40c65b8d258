//! Where in which file something is written, so that an error can name the line.

use std::fmt;
use std::sync::Arc;

use chassis::SettingsError;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

const FOUND: &str = "the key was found";

pub(super) struct Document {
    pub(super) name: String,
    pub(super) text: String,
}

/// A key in one of the files, such as `routes[3]`.
#[derive(Clone)]
pub(crate) struct Location {
    pub(super) document: Arc<Document>,
    pub(super) key: String,
}

impl Location {
    /// Makes an error about a key below this one name the file, the whole key and the line.
    pub(crate) fn blame(&self) -> impl FnOnce(SettingsError) -> SettingsError {
        move |error| {
            let keys =
                [self.key.as_str(), &error.setting].into_iter().filter(|key| !key.is_empty());
            let key = keys.collect::<Vec<_>>().join(".");
            let line = line_of(&self.document.text, &key).map(|line| format!(" at line {line}"));
            let reason = format!("{}{}", error.reason, line.unwrap_or_default());
            SettingsError::new(format!("{}: {key}", self.document.name), reason)
        }
    }

    pub(crate) fn error(&self, reason: impl ToString) -> SettingsError {
        self.blame()(SettingsError::new("", reason))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} of {}", self.key, self.document.name)
    }
}

/// The line of `key`, or of the nearest key above it that is written out. The parser tells
/// positions only in its errors, so this walks down to the key and fails there.
fn line_of(text: &str, key: &str) -> Option<usize> {
    // A variable's braces would end an inline map early.
    let mut pieces = text.split("${");
    let start = pieces.next().unwrap_or_default().to_owned();
    let text = pieces.fold(start, |text, piece| text + "x" + &piece.replacen('}', "x", 1));
    let steps: Vec<_> = key.split(['.', '[', ']']).filter(|step| !step.is_empty()).collect();
    (1..=steps.len()).rev().find_map(|length| {
        let error =
            Walk(&steps[..length]).deserialize(yaml_serde::Deserializer::from_str(&text)).err()?;
        error.location().filter(|_| error.to_string().contains(FOUND)).map(|place| place.line())
    })
}

struct Walk<'a>(&'a [&'a str]);

impl<'de> DeserializeSeed<'de> for Walk<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Walk<'_> {
    type Value = ();

    /// Any plain value fails with this text.
    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(FOUND)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let (step, rest) = self.0.split_first().ok_or_else(|| A::Error::custom(FOUND))?;
        while let Some(key) = map.next_key::<String>()? {
            if key == *step {
                map.next_value_seed(Walk(rest))?
            } else {
                map.next_value::<IgnoredAny>().map(drop)?
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        let (step, rest) = self.0.split_first().ok_or_else(|| A::Error::custom(FOUND))?;
        for _ in 0..step.parse().unwrap_or(0_usize) {
            list.next_element::<IgnoredAny>()?;
        }
        list.next_element_seed(Walk(rest)).map(drop)
    }
}
