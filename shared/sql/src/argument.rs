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
}

impl Argument<'_> {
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
