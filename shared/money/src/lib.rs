//! Exact amounts, ISO 4217 currencies and exchange rates. No value here passes through a float.
#![warn(missing_docs)]

mod amount;
mod currency;
mod number;
mod rate;

pub use amount::{AmountError, MAX_MINOR_UNITS, Money};
pub use currency::{Currency, UnknownCurrency};
pub use number::{Number, NumberError, Numeral};
pub use rate::{Rate, RateError};
