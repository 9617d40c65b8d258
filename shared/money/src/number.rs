use std::{fmt, str::FromStr};

use rust_decimal::Decimal;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::value::RawValue;

/// An exact decimal. Equal by value, and written to JSON as a number with no trailing zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Number(pub(crate) Decimal);

/// Why text is not a [`Number`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NumberError {
    /// It is not written like `12`, `-0.5` or `1e3`.
    #[error("expected a decimal number such as 12.50")]
    Malformed,
    /// It could only be held by rounding it.
    #[error("the number has more than 28 digits")]
    TooManyDigits,
}

impl From<Decimal> for Number {
    fn from(value: Decimal) -> Self {
        Self(value.normalize())
    }
}

impl From<Number> for Decimal {
    fn from(number: Number) -> Self {
        number.0
    }
}

impl FromStr for Number {
    type Err = NumberError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (base, power) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let unsigned = base.strip_prefix('-').unwrap_or(base);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, "0"));
        // Decimal's own parser would take "1_0" and ".", and calls itself for each leading zero.
        let digits = |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit());
        if ![whole, fraction, power.strip_prefix(['+', '-']).unwrap_or(power)]
            .into_iter()
            .all(digits)
        {
            return Err(NumberError::Malformed);
        }
        let fraction = fraction.trim_end_matches('0');
        let exact = || {
            let append =
                |sum: i128, digit: u8| sum.checked_mul(10)?.checked_add((digit - b'0').into());
            let size = whole.bytes().chain(fraction.bytes()).try_fold(0, append)?;
            let scale = i64::try_from(fraction.len()).ok()? - i64::from(power.parse::<i32>().ok()?);
            let size =
                size.checked_mul(10_i128.checked_pow(u32::try_from((-scale).max(0)).ok()?)?)?;
            let mantissa = if base.starts_with('-') { -size } else { size };
            Decimal::try_from_i128_with_scale(mantissa, u32::try_from(scale.max(0)).ok()?).ok()
        };
        exact().map(Self::from).ok_or(NumberError::TooManyDigits)
    }
}

impl fmt::Display for Number {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mantissa, scale) = (self.0.mantissa(), self.0.scale() as usize);
        if let (Ok(whole), 0) = (i64::try_from(mantissa), scale) {
            return serializer.serialize_i64(whole);
        }
        // Decimal's own formatter divides 96 bits for each digit, and was a tenth of a request.
        let mut digits = itoa::Buffer::new();
        let digits = digits.format(mantissa.unsigned_abs());
        let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
        let mut text = String::with_capacity(32);
        text.push_str(if mantissa < 0 { "-" } else { "" });
        text.push_str(if whole.is_empty() { "0" } else { whole });
        text.push_str(if scale > 0 { "." } else { "" });
        text.extend(std::iter::repeat_n('0', scale - fraction.len()));
        text.push_str(fraction);
        serde_json::from_str::<&RawValue>(&text).map_err(ser::Error::custom)?.serialize(serializer)
    }
}

/// A JSON number, or a string that holds one, read from its digits.
///
/// A numeral with too many digits is well-formed JSON, so it is read, and refused by
/// [`Numeral::exact`].
#[derive(Clone, Copy, Debug)]
pub struct Numeral(Result<Number, NumberError>);

impl Numeral {
    /// The value, unless holding it would round it.
    pub fn exact(self) -> Result<Number, NumberError> {
        self.0
    }
}

impl<'de> Deserialize<'de> for Numeral {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        let parsed = match raw.get() {
            quoted if quoted.starts_with('"') => {
                serde_json::from_str::<String>(quoted).map_err(de::Error::custom)?.parse()
            }
            bare => bare.parse(),
        };
        match parsed {
            Err(error @ NumberError::Malformed) => Err(de::Error::custom(error)),
            other => Ok(Self(other)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(json: &str) -> Result<Number, NumberError> {
        serde_json::from_str::<Numeral>(json).unwrap().exact()
    }

    #[test]
    fn every_spelling_of_a_value_is_equal() {
        let padded = format!("100.{}", "0".repeat(40));
        for json in ["100", "\"100.00\"", "1e2", "1.0E+2", "10000e-2", "\"0100\"", &padded] {
            assert_eq!(serde_json::to_string(&read(json).unwrap()).unwrap(), "100", "{json}");
        }
    }

    #[test]
    fn a_long_run_of_leading_zeros_does_not_overflow_the_stack() {
        assert_eq!(format!("-{}1.5", "0".repeat(1 << 20)).parse::<Number>(), read("-1.5"));
    }

    #[test]
    fn digits_that_a_float_would_lose_survive() {
        assert_eq!(read("9007199254740993.01").unwrap().to_string(), "9007199254740993.01");
    }

    #[test]
    fn json_has_the_same_digits_as_decimals_own_formatter() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..10_000 {
            let mantissa = random.i128(..) >> random.u32(33..128);
            let number = Number::from(Decimal::from_i128_with_scale(mantissa, random.u32(..=28)));
            assert_eq!(serde_json::to_string(&number).unwrap(), number.to_string());
            assert_eq!(number.to_string().parse(), Ok(number));
        }
    }

    #[test]
    fn nothing_is_rounded_to_fit() {
        for json in ["1e40", "1e-40", "1e99999999999", "1.00000000000000000000000000000001e0"] {
            assert_eq!(read(json), Err(NumberError::TooManyDigits), "{json}");
        }
    }

    #[test]
    fn other_json_is_malformed() {
        for json in ["\"1_0\"", "\"\"", "\"1,5\"", "\"NaN\"", "\"1.\"", "null", "[1]", "true"] {
            assert!(serde_json::from_str::<Numeral>(json).is_err(), "{json}");
        }
    }
}
