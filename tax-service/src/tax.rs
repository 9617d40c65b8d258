//! The rules: what makes a valid table of brackets, and the tax that it gives.

use money::Number;
use rust_decimal::Decimal;
use rust_decimal::RoundingStrategy::MidpointAwayFromZero;
use serde::ser::SerializeSeq;
use serde::{Serialize, Serializer};
use serde_json::value::{RawValue, to_raw_value};
use utoipa::ToSchema;

use crate::input::{Salary, Year};

const MOST_BRACKETS: usize = 100;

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
pub(crate) struct Table(Vec<Step>);

/// A bracket, with what is the same for every salary that reaches it.
#[derive(Debug)]
struct Step {
    bracket: Bracket,
    exact_tax_below: Decimal,
    /// The band of a salary that passes it, as JSON. The top bracket has none.
    whole_band: Option<Box<RawValue>>,
}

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
pub(crate) struct Assessment<'a> {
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
    #[schema(value_type = Vec<Band>)]
    bands: Bands<'a>,
}

#[derive(Debug)]
struct Bands<'a> {
    passed: &'a [Step],
    last: Option<Band>,
}

impl Serialize for Bands<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut bands = serializer.serialize_seq(None)?;
        self.passed.iter().try_for_each(|step| bands.serialize_element(&step.whole_band))?;
        self.last.iter().try_for_each(|band| bands.serialize_element(band))?;
        bands.end()
    }
}

impl Table {
    pub(crate) fn new(mut brackets: Vec<Bracket>) -> Result<Self, TableError> {
        if !(1..=MOST_BRACKETS).contains(&brackets.len()) {
            return Err(TableError::Count);
        }
        brackets.sort_by_key(|bracket| bracket.min);
        let (mut steps, mut covered_to, mut exact_tax_below) =
            (Vec::new(), Some(Decimal::ZERO), Decimal::ZERO);
        for bracket @ Bracket { min, max, rate } in brackets {
            if covered_to != Some(min) || max.is_some_and(|max| max <= min) {
                return Err(TableError::Discontinuous(min));
            }
            if !(Decimal::ZERO..=Decimal::ONE).contains(&rate) {
                return Err(TableError::Rate(rate));
            }
            let mut step = Step { bracket, exact_tax_below, whole_band: None };
            if let Some(max) = max {
                exact_tax_below = step.exact_tax_up_to(max);
                step.whole_band = Some(
                    to_raw_value(&step.band(cents(exact_tax_below))).expect("numbers are JSON"),
                );
            }
            steps.push(step);
            covered_to = max;
        }
        covered_to.map_or(Ok(Self(steps)), |_| Err(TableError::Capped))
    }

    pub(crate) fn assess(&self, Salary(salary): Salary, year: Option<Year>) -> Assessment<'_> {
        let reached = &self.0[..self.0.partition_point(|step| step.bracket.min < salary)];
        let (last, passed) = reached.split_last().unzip();
        let tax = last.map_or(Decimal::ZERO, |step| cents(step.exact_tax_up_to(salary)));
        let bands =
            Bands { passed: passed.unwrap_or_default(), last: last.map(|step| step.band(tax)) };
        let rate = tax.checked_div(salary).unwrap_or_default();
        let effective_rate = rate.round_dp_with_strategy(3, MidpointAwayFromZero).into();
        Assessment { salary: salary.into(), tax: tax.into(), effective_rate, year, bands }
    }
}

impl Step {
    fn exact_tax_up_to(&self, amount: Decimal) -> Decimal {
        self.exact_tax_below + (amount - self.bracket.min) * self.bracket.rate
    }

    /// A band is the step in the rounded running total, so the bands add up to the total.
    fn band(&self, running_total: Decimal) -> Band {
        let Bracket { min, max, rate } = self.bracket;
        let tax = running_total - cents(self.exact_tax_below);
        Band { min: min.into(), max: max.map(Into::into), rate: rate.into(), tax: tax.into() }
    }
}

fn cents(exact: Decimal) -> Decimal {
    exact.round_dp_with_strategy(2, MidpointAwayFromZero)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::input::LARGEST_SALARY;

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

            #[derive(serde::Deserialize)]
            struct Taxed {
                tax: money::Numeral,
            }
            let table = table(&rows).unwrap();
            let assessment = table.assess(Salary(Decimal::new(cents, 2)), None);
            let bands: Vec<Taxed> = serde_json::from_str(&serde_json::to_string(&assessment.bands).unwrap()).unwrap();
            let bands: Decimal = bands.iter().map(|band| Decimal::from(band.tax.exact().unwrap())).sum();
            prop_assert_eq!((assessment.tax.into(), bands), (expected, expected));
        }
    }
}
