//! Which rate a pair of currencies gets.

use std::{sync::Arc, time::Duration};

use arc_swap::ArcSwapOption;
use jiff::{Timestamp, civil::Date};
use money::{Currency, Rate};
use serde::Serialize;
use utoipa::ToSchema;

use crate::table::{Table, day_of};

/// The test rate that clients expect, in both directions.
pub(crate) const FLAT_RATE: &str = "10.345";

pub(crate) enum Rates {
    Flat(Rate),
    Table { latest: Arc<ArcSwapOption<Table>>, max_age: Duration },
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Quote {
    #[schema(value_type = String, example = "INR")]
    from_currency: Currency,
    #[schema(value_type = String, example = "USD")]
    to_currency: Currency,
    /// What one unit of `fromCurrency` buys of `toCurrency`.
    #[schema(value_type = f64, example = 10.345)]
    cross_rate: Rate,
    /// `flat` for the test rate, or `table`.
    source: &'static str,
    /// The day that the table is for.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = String, format = Date, required = false)]
    date: Option<Date>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum NoQuote {
    #[error("the rate table has no rate for {0}")]
    NotListed(Currency),
    #[error("the rate from {0} to {1} is too extreme to be used")]
    Extreme(Currency, Currency),
    #[error("the rate table has not been loaded yet")]
    NotLoaded,
    #[error("the rate table is from {0}, which is too old to use")]
    TooOld(Date),
}

impl Rates {
    /// A currency is worth itself whatever state the table is in.
    pub(crate) fn quote(&self, from: Currency, to: Currency) -> Result<Quote, NoQuote> {
        let quote = |cross_rate, source, date| {
            Ok(Quote { from_currency: from, to_currency: to, cross_rate, source, date })
        };
        let (latest, max_age) = match self {
            Self::Flat(rate) => {
                return quote(if from == to { Rate::ONE } else { *rate }, "flat", None);
            }
            Self::Table { latest, max_age } => (latest.load(), *max_age),
        };
        if from == to {
            return quote(Rate::ONE, "table", latest.as_ref().map(|table| table.date));
        }
        let table = latest.as_ref().ok_or(NoQuote::NotLoaded)?;
        if table.is_older_than(max_age, day_of(Timestamp::now())) {
            return Err(NoQuote::TooOld(table.date));
        }
        let listed = |currency| table.rate(currency).ok_or(NoQuote::NotListed(currency));
        let rate =
            Rate::cross(listed(from)?, listed(to)?).map_err(|_| NoQuote::Extreme(from, to))?;
        quote(rate, "table", Some(table.date))
    }
}
