//! Times as the API reads and writes them.

use std::{fmt, ops::Range};

use jiff::{Timestamp, civil::Date, tz::TimeZone};
use serde::{Deserialize, Serialize, Serializer};
use utoipa::ToSchema;

const DAY: i64 = 24 * 60 * 60 * 1000;

/// A time in UTC. It always has three decimals, so times sort as text.
#[derive(Clone, Copy, ToSchema)]
#[schema(value_type = String, format = DateTime, example = "2027-01-02T18:20:00.120Z")]
pub(crate) struct Time(pub i64);

impl fmt::Display for Time {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:.3}", Timestamp::from_millisecond(self.0).unwrap_or(Timestamp::MAX))
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A whole day in UTC, or a time with its offset.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub(super) enum Moment {
    Day(i64),
    Instant(Timestamp),
}

impl TryFrom<String> for Moment {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        // A date's parser would also take a time with no offset, and drop it.
        let day = text.parse::<Date>().ok().filter(|day| day.to_string() == text);
        let day = day.and_then(|day| TimeZone::UTC.to_timestamp(day.at(0, 0, 0, 0)).ok());
        let day = day.map(|day| Self::Day(day.as_millisecond()));
        day.or_else(|| text.parse().ok().map(Self::Instant)).ok_or(
            "expected a day such as 2027-01-31, or a time such as 2027-01-31T12:00:00Z; \
             write the + of an offset as %2B",
        )
    }
}

impl Moment {
    /// The first millisecond that is not before it.
    fn start(self) -> i64 {
        match self {
            Self::Day(start) => start,
            Self::Instant(time) => {
                time.as_millisecond() + i64::from(time.subsec_nanosecond() % 1_000_000 > 0)
            }
        }
    }

    /// The first millisecond that is after it.
    pub(super) fn end(self) -> i64 {
        match self {
            Self::Day(start) => start + DAY,
            Self::Instant(time) => time.as_millisecond() + 1,
        }
    }

    /// A range includes a last day but not a last instant, so neighbouring ranges never overlap.
    pub(super) fn range(from: Option<Self>, to: Option<Self>) -> Range<i64> {
        let end = |to: Self| if matches!(to, Self::Day(_)) { to.end() } else { to.start() };
        from.map_or(i64::MIN, Self::start)..to.map_or(i64::MAX, end)
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Day(start) => {
                out.write_str(Time(start).to_string().split('T').next().unwrap_or_default())
            }
            Self::Instant(time) => time.fmt(out),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moment(text: &str) -> Option<Moment> {
        text.to_owned().try_into().ok()
    }

    #[test]
    fn every_time_has_the_same_width() {
        let shown = [0, 20, 71, 500].map(|millis| Time(millis).to_string());
        assert!(shown.is_sorted() && shown.iter().all(|text| text.len() == 24), "{shown:?}");
    }

    #[test]
    fn a_range_includes_its_last_day_but_not_its_last_instant() {
        assert_eq!(Moment::range(moment("1970-01-02"), moment("1970-01-02")), DAY..2 * DAY);
        let (from, to) = (moment("1970-01-01T01:00:00.0001+01:00"), moment("1970-01-02T00:00:00Z"));
        assert_eq!(Moment::range(from, to), 1..DAY);
    }

    #[test]
    fn a_time_without_its_offset_is_refused() {
        for text in ["2027-01-31T12:00:00", "2027-01-31T12:00:00 01:00", "01/02/2027", "2027-02-30"]
        {
            assert!(moment(text).is_none(), "{text}");
        }
    }
}
