use std::borrow::Cow;

use crate::Error;

/// The value of a statement's parameter.
#[derive(Clone, Debug, PartialEq)]
pub enum Argument<'a> {
    /// `NULL`, which PostgreSQL takes to be text.
    Null,
    /// A 64-bit integer.
    Integer(i64),
    /// A double.
    Real(f64),
    /// Text.
    Text(Cow<'a, str>),
    /// A column of many rows, for [`Dialect::rows`](crate::Dialect::rows).
    Integers(Vec<Option<i64>>),
    /// The same, of text.
    Texts(Vec<Option<Cow<'a, str>>>),
}

impl<'a> Argument<'a> {
    /// A column of integers, with one from each of `rows`.
    pub fn integers<R, V: Into<Option<i64>>>(rows: &'a [R], value: impl Fn(&'a R) -> V) -> Self {
        Self::Integers(rows.iter().map(|row| value(row).into()).collect())
    }

    /// A column of text, with one value from each of `rows`.
    pub fn texts<R, V: Into<Cow<'a, str>>>(
        rows: &'a [R],
        value: impl Fn(&'a R) -> Option<V>,
    ) -> Self {
        Self::Texts(rows.iter().map(|row| value(row).map(Into::into)).collect())
    }

    /// Many values as one parameter, for [`Dialect`](crate::Dialect)'s statements.
    pub fn json(values: &impl serde::Serialize) -> Result<Self, Error> {
        let json = serde_json::to_string(values).map_err(|why| Error::Invalid(why.into()))?;
        Ok(Self::Text(json.into()))
    }

    pub(crate) fn to_static(&self) -> Argument<'static> {
        match self {
            Self::Null => Argument::Null,
            Self::Integer(value) => Argument::Integer(*value),
            Self::Real(value) => Argument::Real(*value),
            Self::Text(value) => Argument::Text(value.to_string().into()),
            Self::Integers(values) => Argument::Integers(values.clone()),
            Self::Texts(values) => {
                let owned = |value: &Option<Cow<str>>| Some(value.as_ref()?.to_string().into());
                Argument::Texts(values.iter().map(owned).collect())
            }
        }
    }

    /// How many rows a column holds. None for a single value.
    pub(crate) fn rows(&self) -> Option<usize> {
        match self {
            Self::Integers(values) => Some(values.len()),
            Self::Texts(values) => Some(values.len()),
            _ => None,
        }
    }
}

impl From<i64> for Argument<'_> {
    fn from(value: i64) -> Self {
        Self::Integer(value)
    }
}

impl<'a> From<&'a str> for Argument<'a> {
    fn from(value: &'a str) -> Self {
        Self::Text(value.into())
    }
}
