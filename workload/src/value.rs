//! Rows, whichever database they come from.

use std::borrow::Cow;

use jiff::Timestamp;

/// One cell. No number passes through a float.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Value {
    /// SQL's `NULL`.
    #[default]
    Null,
    /// A whole number that fits 64 bits.
    Integer(i64),
    /// Text, and whatever a database prints as text, such as a date.
    Text(String),
    /// Any other JSON, as written: a decimal, a boolean, an array or an object. In a column of
    /// [`Kind::Json`], every value but `NULL` is this.
    Json(String),
}

impl Value {
    /// Reads one JSON value.
    pub(crate) fn from_json(json: &str) -> Self {
        match json {
            "null" => Self::Null,
            _ if json.starts_with('"') => {
                Self::Text(serde_json::from_str(json).unwrap_or_else(|_| json.into()))
            }
            _ => json.parse().map_or_else(|_| Self::Json(json.into()), Self::Integer),
        }
    }

    /// The value as it goes into a URL; empty for `NULL`.
    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Null => "".into(),
            Self::Integer(number) => number.to_string().into(),
            Self::Json(json) if json.starts_with('"') => {
                serde_json::from_str::<String>(json).map_or(json.into(), Into::into)
            }
            Self::Text(text) | Self::Json(text) => text.into(),
        }
    }

    /// Appends the value as JSON.
    pub(crate) fn write_json(&self, out: &mut String) {
        match self {
            Self::Null => out.push_str("null"),
            Self::Integer(_) => out.push_str(&self.text()),
            Self::Text(text) => out.push_str(&serde_json::Value::from(&**text).to_string()),
            Self::Json(json) => out.push_str(json),
        }
    }

    /// Roughly the memory that it takes.
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Null | Self::Integer(_) => size_of::<Self>(),
            Self::Text(text) | Self::Json(text) => size_of::<Self>() + text.len(),
        }
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Integer(number)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

/// What a column holds, which decides its type in a result table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Signed, 64 bits.
    Integer,
    /// Unsigned, 64 bits.
    Unsigned,
    /// A float.
    Real,
    /// An exact decimal.
    Decimal,
    /// True or false.
    Boolean,
    /// A JSON document, or an array, a tuple or a map.
    Json,
    /// A UUID, as text.
    Uuid,
    /// Values of any type, such as those picked from a response.
    Mixed,
    /// Anything else.
    Text,
}

/// An input column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    /// Its name in the source, in requests and in the result table.
    pub name: String,
    /// What it holds.
    pub kind: Kind,
    /// Its type in its database, which a result table in the same kind of database keeps.
    pub(crate) native: Option<(Flavor, String)>,
}

/// The kinds of database.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flavor {
    Sqlite,
    Postgres,
    ClickHouse,
}

impl Column {
    /// Names a column.
    pub fn new(name: impl Into<String>, kind: Kind) -> Self {
        Self { name: name.into(), kind, native: None }
    }

    /// The place of `name`, preferring an exact match to one in another letter case.
    pub(crate) fn find(columns: &[Self], name: &str) -> Option<usize> {
        let exact = columns.iter().position(|column| column.name == name);
        exact.or_else(|| columns.iter().position(|column| column.name.eq_ignore_ascii_case(name)))
    }
}

/// One row of a source.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Row {
    /// One for each of the source's columns, in their order.
    pub values: Vec<Value>,
    /// In continuous mode, the newest `corr_ts` of the row's key.
    pub corr_ts: Option<Timestamp>,
}

impl Row {
    pub(crate) fn size(&self) -> usize {
        size_of::<Self>() + self.values.iter().map(Value::size).sum::<usize>()
    }
}

impl From<Vec<Value>> for Row {
    fn from(values: Vec<Value>) -> Self {
        Self { values, corr_ts: None }
    }
}
