//! A day's rates against one base currency.

use std::time::Duration;

use foldhash::HashMap;
use jiff::{Timestamp, civil::Date, tz::TimeZone};
use money::{Currency, Rate, RateError, UnknownCurrency};

#[derive(Debug, PartialEq)]
pub(crate) struct Table {
    pub date: Date,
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
        if rates.len() == 1 { Err(TableError::Empty) } else { Ok(Self { date, rates }) }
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

    pub(crate) fn rate(&self, currency: Currency) -> Option<Rate> {
        self.rates.get(&currency).copied()
    }
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;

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
