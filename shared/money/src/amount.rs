use rust_decimal::Decimal;

use crate::{Currency, Number, Rate};

/// The most that one payment may move.
pub const MAX_MINOR_UNITS: i64 = 1_000_000_000_000_000;

/// A whole number of a currency's smallest unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Money {
    /// Cents, paise, yen.
    pub minor: i64,
    /// What they are units of.
    pub currency: Currency,
}

/// Why a number cannot be paid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AmountError {
    /// Zero or negative.
    #[error("the amount must be positive")]
    NotPositive,
    /// Finer than the currency's minor unit.
    #[error("the amount has more decimals than {0}, which has {decimals}", decimals = .0.decimals())]
    TooPrecise(Currency),
    /// Over [`MAX_MINOR_UNITS`], before or after conversion.
    #[error("the amount is over the limit of 10^15 minor units of {0}")]
    TooLarge(Currency),
    /// Worth less than one minor unit after conversion.
    #[error("the amount converts to zero {0}")]
    ConvertsToZero(Currency),
}

impl Money {
    /// A positive amount, exactly as given.
    pub fn payment(amount: Number, currency: Currency) -> Result<Self, AmountError> {
        if amount.0 <= Decimal::ZERO {
            return Err(AmountError::NotPositive);
        }
        let spare = currency.decimals().checked_sub(amount.0.scale());
        let spare = spare.ok_or(AmountError::TooPrecise(currency))?;
        Self::within_limit(amount.0.mantissa().checked_mul(10_i128.pow(spare)), currency)
    }

    /// This payment in another currency. It is rounded down, so that no conversion gains value.
    pub fn convert(self, rate: Rate, to: Currency) -> Result<Self, AmountError> {
        // Decimal's multiplication rounds past 28 digits, and might round up.
        let rate = rate.number().0;
        let scaled = (i128::from(self.minor).checked_mul(rate.mantissa()))
            .and_then(|product| product.checked_mul(10_i128.pow(to.decimals())));
        let divisor = 10_i128.pow(rate.scale() + self.currency.decimals());
        match scaled.map(|scaled| scaled / divisor) {
            Some(0) => Err(AmountError::ConvertsToZero(to)),
            rounded => Self::within_limit(rounded, to),
        }
    }

    /// The amount in major units, as people write it.
    pub fn number(self) -> Number {
        Number::from(Decimal::new(self.minor, self.currency.decimals()))
    }

    fn within_limit(minor: Option<i128>, currency: Currency) -> Result<Self, AmountError> {
        minor
            .and_then(|minor| i64::try_from(minor).ok())
            .filter(|minor| *minor <= MAX_MINOR_UNITS)
            .map(|minor| Self { minor, currency })
            .ok_or(AmountError::TooLarge(currency))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pay(amount: &str, code: &str) -> Result<Money, AmountError> {
        Money::payment(amount.parse().unwrap(), code.parse().unwrap())
    }

    fn convert(amount: &str, from: &str, rate: &str, to: &str) -> Result<String, AmountError> {
        let converted = pay(amount, from)?.convert(rate.parse().unwrap(), to.parse().unwrap())?;
        Ok(converted.number().to_string())
    }

    #[test]
    fn a_payment_is_positive_bounded_and_no_finer_than_its_currency() {
        assert_eq!(pay("1.234", "KWD").unwrap().minor, 1234);
        assert_eq!(pay("1e13", "USD").unwrap().minor, MAX_MINOR_UNITS);
        assert!(matches!(pay("10000000000000.01", "USD"), Err(AmountError::TooLarge(_))));
        assert!(matches!(pay("0.5", "JPY"), Err(AmountError::TooPrecise(_))));
        assert_eq!(pay("0", "USD"), Err(AmountError::NotPositive));
        assert_eq!(pay("-1", "USD"), Err(AmountError::NotPositive));
    }

    #[test]
    fn conversion_rounds_down() {
        assert_eq!(convert("100", "INR", "10.345", "USD").unwrap(), "1034.5");
        assert_eq!(convert("1", "INR", "10.345", "USD").unwrap(), "10.34");
        assert_eq!(convert("3", "INR", "10.345", "USD").unwrap(), "31.03");
        assert_eq!(convert("1", "USD", "150.9", "JPY").unwrap(), "150");
    }

    #[test]
    fn conversion_refuses_nothing_and_too_much() {
        assert!(matches!(
            convert("0.01", "INR", "0.5", "USD"),
            Err(AmountError::ConvertsToZero(_))
        ));
        assert!(matches!(convert("1e13", "INR", "2", "USD"), Err(AmountError::TooLarge(_))));
    }

    #[test]
    fn no_cycle_of_conversions_at_one_table_gains() {
        let mut random = fastrand::Rng::with_seed(13);
        let currencies = ["JPY", "KRW", "USD", "EUR", "KWD", "BHD"];
        let mut cycles = 0;
        for _ in 0..30_000 {
            let table = currencies.map(|code| {
                let digits = random.u32(1..=18);
                let scale = (digits + random.u32(0..6)).saturating_sub(4);
                let rate = Decimal::new(random.i64(1..10_i64.pow(digits)), scale);
                (code.parse::<Currency>().unwrap(), Rate::try_from(Number::from(rate)))
            });
            let mut path: Vec<_> = (0..random.usize(2..6)).map(|_| random.usize(..6)).collect();
            path.push(path[0]);
            let minor = match random.u32(..=16) {
                16 => MAX_MINOR_UNITS,
                digits => random.i64(1..=10_i64.pow(digits)),
            };
            let start = Money { minor, currency: table[path[0]].0 };
            let end = path.windows(2).try_fold(start, |money, step| {
                let (from, to) = (table[step[0]], table[step[1]]);
                money.convert(Rate::cross(from.1.ok()?, to.1.ok()?).ok()?, to.0).ok()
            });
            let Some(end) = end else { continue };
            assert!(end.minor <= start.minor, "{start:?} became {end:?} by {path:?} at {table:?}");
            cycles += 1;
        }
        assert!(cycles > 15_000, "only {cycles} cycles could be completed");
    }

    #[test]
    fn conversion_agrees_with_decimal_arithmetic_where_that_is_exact() {
        let mut random = fastrand::Rng::with_seed(4);
        let currencies = ["JPY", "USD", "KWD"].map(|code| code.parse::<Currency>().unwrap());
        for _ in 0..10_000 {
            let [from, to] = [(); 2].map(|()| currencies[random.usize(..3)]);
            let source = Money { minor: random.i64(1..1_000_000), currency: from };
            let rate = Decimal::new(random.i64(1..100_000), random.u32(0..7));
            let expected = (source.number().0 * rate).trunc_with_scale(to.decimals());
            let converted = source.convert(rate.to_string().parse().unwrap(), to);
            assert_eq!(converted.map_or(Decimal::ZERO, |money| money.number().0), expected);
        }
    }
}
