use std::{fmt, ops::RangeInclusive, str::FromStr};

use rust_decimal::Decimal;
use serde::Serialize;

use crate::{Number, NumberError};

/// Twice the digits that central banks publish, so rounding a cross rate adds no error of note.
const CROSS_RATE_DIGITS: u32 = 12;
/// With this many digits, any payment converts within 128 bits.
const MAX_DIGITS: u32 = 19;
const PLAUSIBLE: RangeInclusive<Decimal> =
    Decimal::from_parts(1, 0, 0, false, 12)..=Decimal::from_parts(0xD4A5_1000, 0xE8, 0, false, 0);

/// How many units of one currency a unit of another buys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct Rate(Number);

/// Why a value is not a [`Rate`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RateError {
    /// It is not a number.
    #[error(transparent)]
    Number(#[from] NumberError),
    /// It is zero, negative or absurd.
    #[error("a rate lies between 1e-12 and 1e12 and has at most 19 significant digits")]
    OutOfRange,
}

impl Rate {
    /// The rate between a currency and itself.
    pub const ONE: Self = Self(Number(Decimal::ONE));

    /// The rate from one currency to another, given what a unit of a common base buys of each.
    /// It is rounded down, so that the rates around any cycle multiply to at most 1.
    pub fn cross(from: Self, to: Self) -> Result<Self, RateError> {
        // This is long division, because Decimal's own division rounds its last digit up.
        let (from, to) = (from.0.0, to.0.0);
        let (mut digits, mut rest) =
            (to.mantissa() / from.mantissa(), to.mantissa() % from.mantissa());
        let mut scale = i64::from(to.scale()) - i64::from(from.scale());
        while digits >= 10_i128.pow(CROSS_RATE_DIGITS) {
            (digits, scale) = (digits / 10, scale - 1);
        }
        while digits < 10_i128.pow(CROSS_RATE_DIGITS - 1) {
            digits = digits * 10 + rest * 10 / from.mantissa();
            (rest, scale) = (rest * 10 % from.mantissa(), scale + 1);
        }
        let quotient = format!("{digits}e{}", -scale).parse::<Number>();
        quotient.map_err(|_| RateError::OutOfRange)?.try_into()
    }

    /// The rate as a number.
    pub fn number(self) -> Number {
        self.0
    }
}

impl TryFrom<Number> for Rate {
    type Error = RateError;

    fn try_from(number: Number) -> Result<Self, Self::Error> {
        let usable = PLAUSIBLE.contains(&number.0) && number.0.mantissa() < 10_i128.pow(MAX_DIGITS);
        usable.then_some(Self(number)).ok_or(RateError::OutOfRange)
    }
}

impl FromStr for Rate {
    type Err = RateError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse::<Number>()?.try_into()
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cross_rate_is_rounded_down_to_twelve_significant_digits() {
        for (from, to, expected) in [
            ("90", "1.1", "0.0122222222222"),
            ("3", "2", "0.666666666666"),
            ("1.125", "90", "80"),
            ("1", "1.999999999999999999", "1.99999999999"),
            ("1e-6", "1e6", "1000000000000"),
            ("1e6", "1e-6", "0.000000000001"),
        ] {
            let cross = Rate::cross(from.parse().unwrap(), to.parse().unwrap()).unwrap();
            assert_eq!(cross.to_string(), expected);
        }
    }

    #[test]
    fn a_rate_is_positive_and_plausible() {
        for text in ["0", "-1", "1000000000001", "9e-13", "1.2345678901234567891"] {
            assert_eq!(text.parse::<Rate>(), Err(RateError::OutOfRange), "{text}");
        }
        assert!("1e12".parse::<Rate>().is_ok() && "1e-12".parse::<Rate>().is_ok());
    }
}
