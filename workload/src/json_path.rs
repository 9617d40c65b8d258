//! Paths that name one value in a JSON document, such as `$.items[0].id`.

use std::{borrow::Cow, fmt, str::FromStr};

use serde::de::{Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// The part of JSONPath that selects a single value: `.name`, `['a name']` and `[0]`.
///
/// It reads the document's text directly, so no number passes through a float.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JsonPath {
    text: String,
    segments: Vec<Segment>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Segment {
    Member(String),
    Index(usize),
}

impl FromStr for JsonPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid =
            || format!("`{text}` is not a path to one value, like $.items[0].id or $['a b']");
        let (mut rest, mut segments) = (text.trim().strip_prefix('$').ok_or_else(invalid)?, vec![]);
        while !rest.is_empty() {
            let (segment, after) = first_segment(rest).ok_or_else(invalid)?;
            segments.push(segment);
            rest = after;
        }
        Ok(Self { text: text.trim().into(), segments })
    }
}

fn first_segment(text: &str) -> Option<(Segment, &str)> {
    if let Some(rest) = text.strip_prefix('.') {
        let (name, rest) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
        let is_plain = !name.is_empty() && !name.contains(['*', '(']);
        return is_plain.then(|| (Segment::Member(name.into()), rest));
    }
    for (open, close) in [("['", "']"), ("[\"", "\"]")] {
        if let Some((name, rest)) = text.strip_prefix(open).and_then(|it| it.split_once(close)) {
            return Some((Segment::Member(name.into()), rest));
        }
    }
    let (index, rest) = text.strip_prefix('[')?.split_once(']')?;
    Some((Segment::Index(index.parse().ok()?), rest))
}

impl JsonPath {
    /// The text of the value that it names in `document`, if there is one.
    pub(crate) fn find<'a>(&self, document: &'a RawValue) -> Option<&'a str> {
        let step = |value: &'a RawValue, segment| {
            serde_json::Deserializer::from_str(value.get()).deserialize_any(segment).ok().flatten()
        };
        self.segments.iter().try_fold(document, step).map(RawValue::get)
    }
}

impl<'de> Visitor<'de> for &Segment {
    type Value = Option<&'de RawValue>;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        let mut found = None;
        while let Some((Key(key), value)) = members.next_entry()? {
            if matches!(self, Segment::Member(name) if *name == key) {
                found = Some(value);
            }
        }
        Ok(found)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let Segment::Index(index) = self else { return Ok(None) };
        for _ in 0..*index {
            if items.next_element::<IgnoredAny>()?.is_none() {
                return Ok(None);
            }
        }
        let found = items.next_element()?;
        while found.is_some() && items.next_element::<IgnoredAny>()?.is_some() {}
        Ok(found)
    }
}

/// A member's name, which is borrowed unless it has an escape.
#[derive(serde::Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl fmt::Display for JsonPath {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_finds_one_value_as_it_was_written() {
        let text = r#"{"a": {"b c": [1, {"n": 0.10000000000000000001}, 3]}, "\u00e9": null}"#;
        let document: &RawValue = serde_json::from_str(text).unwrap();
        for (path, found) in [
            ("$.a['b c'][1].n", Some("0.10000000000000000001")),
            ("$.é", Some("null")),
            ("$", Some(text)),
            ("$.a['b c'][3]", None),
            ("$.a['b c'].n", None),
            ("$.a[0]", None),
            ("$.é.x", None),
        ] {
            assert_eq!(path.parse::<JsonPath>().unwrap().find(document), found, "{path}");
        }
        for path in ["a.b", "$..a", "$.a[*]", "$.*", "$[-1]", "$['a"] {
            assert!(path.parse::<JsonPath>().is_err(), "{path}");
        }
    }
}
