use std::borrow::Cow;

use serde_json::value::RawValue;

use super::flavor::Flavor;
use crate::Value;

/// A value on its way into a table, which converts it to its column's type.
#[derive(serde::Serialize)]
#[serde(untagged)]
pub(super) enum Cell<'a> {
    Null,
    Integer(i64),
    Real(f64),
    Text(Cow<'a, str>),
}

impl<'a> From<&'a Value> for Cell<'a> {
    fn from(value: &'a Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Integer(number) => Self::Integer(*number),
            // All three read 1 and 0 as booleans.
            Value::Json(json) if json == "true" || json == "false" => {
                Self::Integer((json == "true").into())
            }
            Value::Text(text) | Value::Json(text) => Self::Text(text.into()),
        }
    }
}

impl<'a> Cell<'a> {
    /// A value that SQLite gave, on its way back. In a column that has no type, a fraction would
    /// stay text, and sort above every number.
    pub(super) fn from_sqlite(value: &'a Value) -> Self {
        let Value::Json(json) = value else { return value.into() };
        json.parse().map_or_else(|_| value.into(), Self::Real)
    }

    /// An input, as a column of this type takes it. `read_from` is given if it came from that
    /// very column, where text from JSON is a JSON string and not a document.
    pub(super) fn input(value: &'a Value, type_name: &str, read_from: Option<Flavor>) -> Self {
        match (value, type_name) {
            _ if read_from == Some(Flavor::Sqlite) => match Self::from_sqlite(value) {
                // Rows travel as JSON, where it would become null.
                Self::Real(number) if number.is_infinite() => value.into(),
                cell => cell,
            },
            (Value::Json(json), "JSON" | "JSONB" | "TEXT") => Self::Text(json.into()),
            (Value::Json(json), _) if type_name.ends_with("[]") => {
                Self::Text(postgres_array(json).into())
            }
            (Value::Text(text), "JSON" | "JSONB") if read_from == Some(Flavor::Postgres) => {
                Self::Text(serde_json::Value::from(&**text).to_string().into())
            }
            _ => value.into(),
        }
    }
}

/// Turns `[1, null]` into `{"1",NULL}`.
fn postgres_array(json: &str) -> String {
    if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(json) {
        let items: Vec<_> = items.iter().map(|item| postgres_array(item.get())).collect();
        return format!("{{{}}}", items.join(","));
    }
    match Value::from_json(json) {
        Value::Null => "NULL".into(),
        item => format!("\"{}\"", item.text().replace('\\', "\\\\").replace('"', "\\\"")),
    }
}
