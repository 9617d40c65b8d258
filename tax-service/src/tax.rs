//! The rules: what makes a valid table of brackets, and the tax that it gives.

use std::ops::RangeInclusive;

use money::Number;
use rust_decimal::Decimal;
use rust_decimal::RoundingStrategy::MidpointAwayFromZero;
use serde::Serialize;
use utoipa::ToSchema;

const YEARS: RangeInclusive<u16> = 1900..=2100;
/// With this bound on salaries and rates of at most 1, no sum or product can overflow.
const LARGEST_SALARY: i64 = 1_000_000_000_000_000;
const MOST_BRACKETS: usize = 100;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum InputError {
    #[error("must be between 0 and 10^15")]
    Salary,
    #[error("must be a whole number from 1900 to 2100")]
    Year,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Salary(Decimal);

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

#[derive(Clone, Copy, Debug)]
pub(crate) struct Bracket {
    pub(crate) min: Decimal,
    pub(crate) max: Option<Decimal>,
    pub(crate) rate: Decimal,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum TableError {
    #[error("there must be 1 to {MOST_BRACKETS} brackets")]
    Count,
    #[error("the brackets have a gap or an overlap at {0}")]
    Discontinuous(Decimal),
    #[error("the top bracket has an upper limit")]
    Capped,
    #[error("{0} is not a rate from 0 to 1")]
    Rate(Decimal),
}

/// Brackets that cover every salary exactly once.
#[derive(Debug)]
pub(crate) struct Table(Vec<Bracket>);

/// The part of a salary that falls in one bracket.
#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Band {
    #[schema(value_type = f64)]
    min: Number,
    /// Absent in the top bracket.
    #[schema(value_type = f64, required = false)]
    #[serde(skip_serializing_if = "Option::is_none")]
    max: Option<Number>,
    #[schema(value_type = f64)]
    rate: Number,
    #[schema(value_type = f64)]
    tax: Number,
}

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Assessment {
    #[schema(value_type = f64)]
    salary: Number,
    /// The exact total, rounded half up to the cent.
    #[schema(value_type = f64)]
    tax: Number,
    #[schema(value_type = f64)]
    effective_rate: Number,
    /// Absent when the tax API chose the year.
    #[schema(value_type = u16, required = false)]
    #[serde(skip_serializing_if = "Option::is_none")]
    year: Option<Year>,
    /// Their taxes add up to `tax`.
    bands: Vec<Band>,
}

impl Table {
    pub(crate) fn new(mut brackets: Vec<Bracket>) -> Result<Self, TableError> {
        if !(1..=MOST_BRACKETS).contains(&brackets.len()) {
            return Err(TableError::Count);
        }
        brackets.sort_by_key(|bracket| bracket.min);
        let mut covered_to = Some(Decimal::ZERO);
        for &Bracket { min, max, rate } in &brackets {
            if covered_to != Some(min) || max.is_some_and(|max| max <= min) {
                return Err(TableError::Discontinuous(min));
            }
            if !(Decimal::ZERO..=Decimal::ONE).contains(&rate) {
                return Err(TableError::Rate(rate));
            }
            covered_to = max;
        }
        covered_to.map_or(Ok(Self(brackets)), |_| Err(TableError::Capped))
    }

    pub(crate) fn assess(&self, Salary(salary): Salary, year: Option<Year>) -> Assessment {
        let (mut exact, mut tax) = (Decimal::ZERO, Decimal::ZERO);
        let reached = self.0.iter().take_while(|bracket| bracket.min < salary);
        // A band is the step in the rounded running total, so the bands add up to the total.
        let bands = reached.map(|&Bracket { min, max, rate }| {
            exact += (max.map_or(salary, |max| max.min(salary)) - min) * rate;
            let before =
                std::mem::replace(&mut tax, exact.round_dp_with_strategy(2, MidpointAwayFromZero));
            Band {
                min: min.into(),
                max: max.map(Into::into),
                rate: rate.into(),
                tax: (tax - before).into(),
            }
        });
        let bands = bands.collect();
        let rate = tax.checked_div(salary).unwrap_or_default();
        let effective_rate = rate.round_dp_with_strategy(3, MidpointAwayFromZero).into();
        Assessment { salary: salary.into(), tax: tax.into(), effective_rate, year, bands }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Each row is a start, an end and a rate in thousandths.
    fn table(rows: &[(i64, Option<i64>, i64)]) -> Result<Table, TableError> {
        let bracket = |&(min, max, rate): &(i64, Option<i64>, i64)| Bracket {
            min: min.into(),
            max: max.map(Into::into),
            rate: Decimal::new(rate, 3),
        };
        Table::new(rows.iter().map(bracket).collect())
    }

    #[test]
    fn a_table_must_cover_every_salary_once_at_a_possible_rate() {
        let broken_at = |at: i64| TableError::Discontinuous(at.into());
        for (rows, error) in [
            (&[][..], TableError::Count),
            (&[(1, None, 100)], broken_at(1)),
            (&[(0, Some(10), 100), (11, None, 200)], broken_at(11)),
            (&[(0, Some(10), 100), (9, None, 200)], broken_at(9)),
            (&[(0, None, 100), (10, None, 200)], broken_at(10)),
            (&[(0, Some(10), 100)], TableError::Capped),
            (&[(0, None, 15_000)], TableError::Rate(15.into())),
            (&[(0, None, -1000)], TableError::Rate((-1).into())),
        ] {
            assert_eq!(table(rows).unwrap_err(), error);
        }
        assert!(table(&[(10, None, 200), (0, Some(10), 0)]).is_ok());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..Default::default() })]

        #[test]
        fn the_total_matches_integer_arithmetic_and_the_bands_add_up_to_it(
            cents in prop_oneof![0..30_000_000i64, 0..=LARGEST_SALARY * 100],
            steps in prop::collection::vec((1..60_000i64, 0..=1000i64), 0..6),
            top_rate in 0..=1000i64,
        ) {
            let mut rows = Vec::new();
            let mut start = 0;
            for (width, rate) in steps {
                rows.push((start, Some(start + width), rate));
                start += width;
            }
            rows.push((start, None, top_rate));
            let thousandths: i128 = rows.iter().map(|&(min, max, rate)| {
                let within = max.map_or(cents, |max| cents.min(max * 100)) - min * 100;
                i128::from(within.max(0)) * i128::from(rate)
            }).sum();
            let expected = Decimal::from_i128_with_scale((thousandths + 500) / 1000, 2);

            let assessment = table(&rows).unwrap().assess(Salary(Decimal::new(cents, 2)), None);
            let bands: Decimal = assessment.bands.iter().map(|band| Decimal::from(band.tax)).sum();
            prop_assert_eq!((assessment.tax.into(), bands), (expected, expected));
        }
    }
}
