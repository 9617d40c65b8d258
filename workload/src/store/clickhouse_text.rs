//! How ClickHouse writes and reads values as text. Nothing here does I/O.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::flavor::bare_type;
use crate::Value;

/// A string literal, escaped by the library.
pub(super) fn literal(text: &str) -> String {
    klickhouse::Value::String(text.into()).to_string()
}

pub(super) fn is_composite(type_name: &str) -> bool {
    ["Array(", "Tuple(", "Map("].iter().any(|start| type_name.starts_with(start))
}

/// An expression that reads `text`, itself an expression, as a value of `type_name`.
pub(super) fn convert(text: &str, type_name: &str) -> String {
    let zone = bare_type(type_name).strip_prefix("DateTime(").and_then(|it| it.strip_suffix(')'));
    match zone {
        // CAST would read the text in the server's zone, although it was written in the column's.
        Some(zone) => format!("toDateTime({text}, {zone})"),
        // These cannot be NULL, and an absent array is an empty one.
        None if is_composite(type_name) => format!("CAST(ifNull({text}, '[]') AS {type_name})"),
        None if type_name == "UUID" => format!("toUUID(ifNull({text}, 'NULL'))"),
        None => format!("CAST({text} AS {type_name})"),
    }
}

/// False for text that the server would wrap round or cut to fit an integer column.
pub(super) fn fits(text: &str, type_name: &str) -> bool {
    let name = bare_type(type_name);
    let bits = name.trim_start_matches('U').strip_prefix("Int").and_then(|it| it.parse().ok());
    let Some(bits @ 8..=64_u32) = bits else { return true };
    let range =
        if name.starts_with('U') { 0..1 << bits } else { -(1 << (bits - 1))..1 << (bits - 1) };
    text.parse::<i128>().is_ok_and(|number| range.contains(&number))
}

/// Turns the text of an array, a tuple or a map, such as `['a',NULL]`, into JSON.
pub(super) fn to_json(text: &str) -> String {
    let (mut json, mut letters) = (String::new(), text.chars().peekable());
    while let Some(letter) = letters.next() {
        match letter {
            '(' => json.push('['),
            ')' => json.push(']'),
            '[' | ']' | '{' | '}' | ',' | ':' => json.push(letter),
            '\'' => Value::Text(unquote(&mut letters)).write_json(&mut json),
            _ => {
                let mut word = String::from(letter);
                word.extend(std::iter::from_fn(|| {
                    letters.next_if(|next| !",:)]}".contains(*next))
                }));
                // A map's key, `nan` and `inf` can only be strings in JSON.
                let is_json = serde_json::from_str::<&RawValue>(&word).is_ok();
                match &*word {
                    "NULL" => json.push_str("null"),
                    _ if is_json && letters.peek() != Some(&':') => json.push_str(&word),
                    _ => Value::Text(word).write_json(&mut json),
                }
            }
        }
    }
    json
}

/// Reads a string up to and including its closing quote.
fn unquote(letters: &mut impl Iterator<Item = char>) -> String {
    let mut text = String::new();
    while let Some(letter) = letters.next().filter(|letter| *letter != '\'') {
        text.extend(match letter {
            '\\' => letters.next().map(|escaped| match escaped {
                'b' => '\x08',
                'f' => '\x0c',
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                '0' => '\0',
                other => other,
            }),
            _ => Some(letter),
        });
    }
    text
}

/// The reverse of [`to_json`], for a column of `type_name`.
pub(super) fn from_json(json: &str, type_name: &str) -> String {
    let inner = inner_types(type_name);
    let type_at = |place: usize| inner.get(place).or(inner.last()).copied().unwrap_or("String");
    if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(json) {
        let items = items.iter().enumerate().map(|(place, it)| from_json(it.get(), type_at(place)));
        let items = items.collect::<Vec<_>>().join(",");
        return if type_name.starts_with("Tuple(") {
            format!("({items})")
        } else {
            format!("[{items}]")
        };
    }
    if let Ok(members) = serde_json::from_str::<BTreeMap<String, &RawValue>>(json) {
        let member = |(key, value): (&String, &&RawValue)| {
            format!("{}:{}", scalar(key, type_at(0)), from_json(value.get(), type_at(1)))
        };
        return format!("{{{}}}", members.iter().map(member).collect::<Vec<_>>().join(","));
    }
    match Value::from_json(json) {
        Value::Null => "NULL".into(),
        value => scalar(&value.text(), type_name),
    }
}

fn scalar(text: &str, type_name: &str) -> String {
    let is_number = ["Int", "UInt", "Float", "Decimal", "Bool"];
    if is_number.iter().any(|start| bare_type(type_name).starts_with(start)) {
        return text.into();
    }
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
}

/// The types between a composite type's brackets, without a tuple's names for them.
fn inner_types(type_name: &str) -> Vec<&str> {
    let list = type_name.split_once('(').and_then(|(_, rest)| rest.strip_suffix(')'));
    let mut depth = 0;
    let parts = list.unwrap_or_default().split(move |letter| {
        depth += i32::from(letter == '(') - i32::from(letter == ')');
        letter == ',' && depth == 0
    });
    parts
        .map(|part| match part.trim().split_once(' ') {
            Some((name, rest)) if !name.contains('(') => rest,
            _ => part.trim(),
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn composite_values_become_json_and_come_back() {
        for (type_name, text, json) in [
            ("Array(Nullable(String))", r"['a,\'b\\',NULL,'[1]']", r#"["a,'b\\",null,"[1]"]"#),
            ("Array(Array(Float64))", "[[1.5,-inf],[]]", r#"[[1.5,"-inf"],[]]"#),
            ("Array(Tuple(n UInt8, s String))", "[(1,'x')]", r#"[[1,"x"]]"#),
            ("Map(UInt8, Array(Date))", "{1:['2027-01-02']}", r#"{"1":["2027-01-02"]}"#),
        ] {
            assert_eq!((&*to_json(text), &*from_json(json, type_name)), (json, text));
        }
    }

    #[test]
    fn only_whole_numbers_in_range_fit_an_integer_column() {
        let cases =
            [("255", "UInt8"), ("599", "UInt8"), ("-1", "UInt64"), ("1.5", "Nullable(Int64)")];
        assert_eq!(cases.map(|(text, name)| fits(text, name)), [true, false, false, false]);
        assert!(fits("-128", "Int8") && !fits("128", "Int8") && fits("x", "String"));
    }
}
