//! A day's rates against one base currency.

use std::time::Duration;

use foldhash::HashMap;
use jiff::{Timestamp, civil::Date, tz::TimeZone};
use money::{Currency, Rate, RateError, UnknownCurrency};
use rust_decimal::Decimal;

#[derive(Debug, PartialEq)]
pub(crate) struct Table {
    pub date: Date,
    base: Currency,
    rates: HashMap<Currency, Rate>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum TableError {
    #[error("{0}")]
    Syntax(String),
    #[error(transparent)]
    Currency(#[from] UnknownCurrency),
    #[error("the rate {1:?} for {0}: {2}")]
    Rate(Currency, String, RateError),
    #[error("{0} is listed twice")]
    Repeated(Currency),
    #[error("{0} is the base, so its rate can only be 1")]
    Base(Currency),
    #[error("there are no rates")]
    Empty,
    #[error("the date {0:?} is not a day written like 2027-01-31")]
    Date(String),
    #[error("the date {0} is in the future")]
    Future(Date),
    #[error(
        "it moves the rate from {from} to {to} from {old} to {new}, which is more than \
         RATES_MAX_CHANGE allows; if that is right, restart bank-rates to accept it"
    )]
    Jump { from: Currency, to: Currency, old: Rate, new: Rate },
}

pub(crate) fn day_of(time: Timestamp) -> Date {
    TimeZone::UTC.to_datetime(time).date()
}

impl Table {
    /// Each rate is what one unit of `base` buys.
    pub(crate) fn new<'a>(
        base: Currency,
        date: Date,
        listed: impl IntoIterator<Item = (Currency, &'a str)>,
    ) -> Result<Self, TableError> {
        let mut rates = HashMap::default();
        for (currency, text) in listed {
            let rate = text.trim().parse();
            let rate = rate.map_err(|why| TableError::Rate(currency, text.into(), why))?;
            if rates.insert(currency, rate).is_some() {
                return Err(TableError::Repeated(currency));
            }
        }
        if rates.insert(base, Rate::ONE).is_some_and(|listed| listed != Rate::ONE) {
            return Err(TableError::Base(base));
        }
        if rates.len() == 1 { Err(TableError::Empty) } else { Ok(Self { date, base, rates }) }
    }

    /// Whole days since its date; negative for a date that is still to come.
    fn age(&self, today: Date) -> jiff::SignedDuration {
        today.duration_since(self.date)
    }

    pub(crate) fn is_older_than(&self, max_age: Duration, today: Date) -> bool {
        Duration::try_from(self.age(today)).is_ok_and(|age| age > max_age)
    }

    /// A mistyped year would never grow old. Tomorrow is allowed, as it is today further east.
    pub(crate) fn not_after(self, today: Date) -> Result<Self, TableError> {
        if self.age(today).as_hours() < -24 { Err(TableError::Future(self.date)) } else { Ok(self) }
    }

    /// Refuses a table that moves a rate by more than `share` of what it was in `last`.
    pub(crate) fn close_to(self, last: &Self, share: Decimal) -> Result<Self, TableError> {
        let mut shared: Vec<_> =
            self.rates.keys().copied().filter(|it| last.rates.contains_key(it)).collect();
        // The base may have changed, so both tables are read against one currency that they share.
        shared.sort_by_key(|currency| (*currency != self.base, currency.code()));
        let Some((&from, others)) = shared.split_first() else { return Ok(self) };
        for &to in others {
            let cross = |table: &Self| Rate::cross(table.rates[&from], table.rates[&to]);
            // A rate too extreme to compare is also too extreme to be quoted.
            let (Ok(old), Ok(new)) = (cross(last), cross(&self)) else { continue };
            let [before, after] = [old, new].map(|rate| Decimal::from(rate.number()));
            if (after - before).abs() > before.saturating_mul(share) {
                return Err(TableError::Jump { from, to, old, new });
            }
        }
        Ok(self)
    }

    pub(crate) fn rate(&self, currency: Currency) -> Option<Rate> {
        self.rates.get(&currency).copied()
    }
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;

    #[test]
    fn a_rate_may_move_by_the_share_and_no_further_whatever_the_base() {
        let table = |base, listed| Table::new(base, date(2027, 1, 1), [listed]).unwrap();
        let last = table(Currency::EUR, (Currency::USD, "1.25"));
        for (base, listed, accepted) in [
            (Currency::EUR, (Currency::USD, "1.5"), true),
            (Currency::EUR, (Currency::USD, "1"), true),
            (Currency::EUR, (Currency::USD, "1.5001"), false),
            (Currency::EUR, (Currency::USD, "0.9999"), false),
            (Currency::USD, (Currency::EUR, "0.8"), true),
            (Currency::USD, (Currency::EUR, "1.25"), false),
            (Currency::EUR, ("JPY".parse().unwrap(), "160"), true),
        ] {
            let verdict = table(base, listed).close_to(&last, Decimal::new(2, 1));
            assert_eq!(verdict.is_ok(), accepted, "{base} {listed:?}");
        }
    }

    #[test]
    fn a_table_serves_through_the_last_day_of_its_age() {
        let table = Table::new(Currency::EUR, date(2027, 1, 1), [(Currency::USD, "1.1")]).unwrap();
        let week = Duration::from_hours(7 * 24);
        assert!(!table.is_older_than(week, date(2027, 1, 8)));
        assert!(table.is_older_than(week, date(2027, 1, 9)));
        let table = table.not_after(date(2026, 12, 31)).unwrap();
        assert!(table.not_after(date(2026, 12, 30)).is_err());
    }
}
