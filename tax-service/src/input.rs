//! What a caller may ask about.

use std::ops::RangeInclusive;

use money::Number;
use rust_decimal::Decimal;
use serde::Serialize;

const YEARS: RangeInclusive<u16> = 1900..=2100;
/// With this bound on salaries and rates of at most 1, no sum or product can overflow.
pub(crate) const LARGEST_SALARY: i64 = 1_000_000_000_000_000;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum InputError {
    #[error("must be between 0 and 10^15")]
    Salary,
    #[error("must be a whole number from 1900 to 2100")]
    Year,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Salary(pub(crate) Decimal);

impl TryFrom<Number> for Salary {
    type Error = InputError;

    fn try_from(amount: Number) -> Result<Self, InputError> {
        let amount = Decimal::from(amount);
        let plausible = (Decimal::ZERO..=LARGEST_SALARY.into()).contains(&amount);
        plausible.then_some(Self(amount)).ok_or(InputError::Salary)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, serde::Deserialize)]
#[serde(try_from = "u16")]
pub(crate) struct Year(u16);

impl TryFrom<u16> for Year {
    type Error = InputError;

    fn try_from(year: u16) -> Result<Self, InputError> {
        YEARS.contains(&year).then_some(Self(year)).ok_or(InputError::Year)
    }
}

impl From<Year> for u16 {
    fn from(year: Year) -> Self {
        year.0
    }
}

impl TryFrom<Number> for Year {
    type Error = InputError;

    fn try_from(year: Number) -> Result<Self, InputError> {
        let whole = Some(Decimal::from(year)).filter(Decimal::is_integer);
        whole.and_then(|year| u16::try_from(year).ok()).ok_or(InputError::Year)?.try_into()
    }
}

impl std::fmt::Display for Year {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(out)
    }
}
