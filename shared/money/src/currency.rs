use std::{fmt, str::FromStr};

use rust_decimal::Decimal;
use serde::{Serialize, Serializer};

use crate::Number;

/// An ISO 4217 currency that has a minor unit, which leaves out gold, `XXX` and the like.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Currency(iso_currency::Currency);

/// Text that names no currency. It keeps only the start of that text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not an ISO 4217 currency")]
pub struct UnknownCurrency(String);

impl Currency {
    /// The euro.
    pub const EUR: Self = Self(iso_currency::Currency::EUR);
    /// The United States dollar.
    pub const USD: Self = Self(iso_currency::Currency::USD);

    /// The three capital letters.
    pub fn code(self) -> &'static str {
        self.0.code()
    }

    /// The number of decimals: 2 for USD, 0 for JPY, 3 for KWD.
    pub fn decimals(self) -> u32 {
        self.0.exponent().map_or(0, u32::from)
    }

    /// A count of minor units in major units. Unlike one payment, a total may exceed 64 bits.
    /// None past 28 digits.
    pub fn major_units(self, minor: i128) -> Option<Number> {
        Decimal::try_from_i128_with_scale(minor, self.decimals()).ok().map(Number::from)
    }

    /// False for fund codes and withdrawn currencies. Those still parse, so that stored money
    /// stays readable after its currency is withdrawn.
    pub fn circulates(self) -> bool {
        // The library marks VES as replaced by VED, but ISO 4217's current list has both.
        let current = self.0.is_superseded().is_none() || self.0 == iso_currency::Currency::VES;
        current && !self.0.is_fund()
    }
}

impl FromStr for Currency {
    type Err = UnknownCurrency;

    /// Reads a code in any letter case.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        <[u8; 3]>::try_from(text.as_bytes())
            .ok()
            .map(|code| code.map(|letter| letter.to_ascii_uppercase()))
            .and_then(|code| iso_currency::Currency::from_code(str::from_utf8(&code).ok()?))
            .filter(|currency| currency.exponent().is_some())
            .map(Self)
            .ok_or_else(|| UnknownCurrency(text.chars().take(16).collect()))
    }
}

impl fmt::Display for Currency {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.code())
    }
}

impl Serialize for Currency {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.code())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_are_read_in_any_letter_case() {
        assert_eq!("usD".parse(), Ok(Currency::USD));
    }

    #[test]
    fn codes_without_a_minor_unit_are_unknown() {
        for code in ["XAU", "XXX", "ZZZ", "US", "USDD", "€", ""] {
            assert!(code.parse::<Currency>().is_err(), "{code}");
        }
    }

    #[test]
    fn funds_and_withdrawn_currencies_parse_but_do_not_circulate() {
        for (code, circulates) in
            [("HRK", false), ("USN", false), ("INR", true), ("VES", true), ("VED", true)]
        {
            assert_eq!(code.parse::<Currency>().unwrap().circulates(), circulates, "{code}");
        }
    }
}
