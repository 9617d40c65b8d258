use std::fmt::Display;

use actix_web::{HttpResponse, http::header::LINK};
use serde::{Deserialize, Serialize};

/// The size of a page: from 1 to 1,000, and 100 unless given.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "i64")]
pub struct Limit(u16);

impl Default for Limit {
    fn default() -> Self {
        Self(100)
    }
}

impl TryFrom<i64> for Limit {
    type Error = &'static str;

    fn try_from(limit: i64) -> Result<Self, Self::Error> {
        let limit = u16::try_from(limit).ok().filter(|limit| (1..=1000).contains(limit));
        limit.map(Self).ok_or("expected a number from 1 to 1000")
    }
}

impl Limit {
    /// The number of rows in a full page.
    pub fn rows(self) -> usize {
        self.0.into()
    }

    /// How many rows to read: one over, to learn whether another page follows.
    pub fn to_read(self) -> i64 {
        i64::from(self.0) + 1
    }
}

/// A JSON array of up to `limit` of `rows`, with a link to the next page if there are more.
///
/// Each row comes with its cursor. `path` and the cursors must need no escaping.
pub fn page<Cursor: Display, Row: Serialize>(
    path: &str,
    Limit(limit): Limit,
    rows: impl IntoIterator<Item = (Cursor, Row)>,
) -> HttpResponse {
    let mut rows = rows.into_iter();
    let (cursors, shown): (Vec<_>, Vec<_>) = rows.by_ref().take(limit.into()).unzip();
    let mut response = chassis::json(&shown);
    if let Some(last) = rows.next().and(cursors.last()) {
        link_to_next(&mut response, &format!("{path}?limit={limit}&cursor={last}"));
    }
    response
}

/// Adds a `Link` header that leads to `target`, which must need no escaping.
pub fn link_to_next(response: &mut HttpResponse, target: &str) {
    let link = format!("<{target}>; rel=\"next\"");
    response.headers_mut().insert(LINK, link.try_into().expect("text that needs no escaping"));
}
