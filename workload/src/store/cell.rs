use std::borrow::Cow;

use serde_json::value::RawValue;

use super::{clickhouse_text, flavor::Flavor};
use crate::{Column, Kind, Value};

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

    /// A value of `input`, as a column of `type_name` in a database of `flavor` takes it.
    pub(super) fn input(value: &'a Value, input: &Column, flavor: Flavor, type_name: &str) -> Self {
        let is_from_sqlite = matches!(input.native, Some((Flavor::Sqlite, _)));
        match (value, type_name) {
            (Value::Json(json), _) if flavor == Flavor::Postgres && type_name.ends_with("[]") => {
                Self::Text(postgres_array(json).into())
            }
            (Value::Json(json), _)
                if flavor == Flavor::ClickHouse && clickhouse_text::is_composite(type_name) =>
            {
                Self::Text(clickhouse_text::from_json(json, type_name).into())
            }
            (Value::Json(json), _) if input.kind == Kind::Json => Self::Text(json.into()),
            (Value::Text(text), "JSON" | "JSONB") if input.kind == Kind::Mixed => {
                Self::Text(serde_json::Value::from(&**text).to_string().into())
            }
            (Value::Text(text), _) if input.kind == Kind::Mixed => Self::text(text, flavor),
            _ if flavor == Flavor::Sqlite && (is_from_sqlite || input.kind == Kind::Mixed) => {
                match Self::from_sqlite(value) {
                    // Rows travel as JSON, where infinity would become null.
                    Self::Real(number) if number.is_infinite() => value.into(),
                    // A float would round a longer number from a response.
                    Self::Real(_) if !is_from_sqlite && value.text().len() > 16 => value.into(),
                    cell => cell,
                }
            }
            (Value::Json(json), "JSON" | "JSONB" | "TEXT") => Self::Text(json.into()),
            (Value::Json(json), _) if input.kind == Kind::Mixed && type_name.contains("String") => {
                Self::Text(json.into())
            }
            _ => value.into(),
        }
    }

    /// Text from a response. PostgreSQL cannot store a NUL, so U+FFFD marks its place.
    pub(super) fn text(text: &'a str, flavor: Flavor) -> Self {
        match flavor {
            Flavor::Postgres if text.contains('\0') => {
                Self::Text(text.replace('\0', "\u{fffd}").into())
            }
            _ => Self::Text(text.into()),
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
