//! What a run did, and whether that is good enough.

use std::{collections::BTreeMap, fmt, str::FromStr};

use super::task::TaskResult;

/// What a run did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// Attempts that ended, retries and probes included.
    pub requests: u64,
    /// Results stored.
    pub saved: u64,
    /// Those of them that [failed](TaskResult::is_failed).
    pub failed: u64,
    /// The stored results that have no `error`, by status.
    pub statuses: BTreeMap<u16, u64>,
    /// The others, by the kind of error.
    pub errors: BTreeMap<&'static str, u64>,
    /// Rows that were skipped, since the sink held their result.
    pub already_done: u64,
    /// Those of them whose result had failed.
    pub already_failed: u64,
    /// Results that the sink refused even without their body.
    pub unstorable: u64,
    /// Whether a stop came before the last row had its result.
    pub interrupted: bool,
}

/// How many rows of a run may fail.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MaxFailed {
    /// A number of rows.
    Rows(u64),
    /// A percentage of the rows that have a result.
    Percent(f64),
}

impl Summary {
    pub(super) fn count(&mut self, result: &TaskResult) {
        self.saved += 1;
        self.failed += u64::from(result.is_failed());
        match result.error_kind {
            Some(kind) => *self.errors.entry(kind).or_default() += 1,
            None => *self.statuses.entry(result.status).or_default() += 1,
        }
    }

    /// The rows that have a result, from this process or an earlier one.
    pub fn done(&self) -> u64 {
        self.saved + self.already_done
    }

    /// Whether the failed rows, earlier ones included, are within `limit`.
    pub fn is_within(&self, limit: MaxFailed) -> bool {
        let failed = self.failed + self.already_failed;
        match limit {
            MaxFailed::Rows(most) => failed <= most,
            MaxFailed::Percent(most) => failed as f64 * 100.0 <= most * self.done() as f64,
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { requests, saved, failed, already_done, already_failed, .. } = self;
        let statuses = self.statuses.iter().map(|(status, count)| format!("{status}: {count}"));
        let errors = self.errors.iter().map(|(kind, count)| format!("{kind}: {count}"));
        let counts = statuses.chain(errors).collect::<Vec<_>>().join(", ");
        write!(out, "{saved} results saved")?;
        if !counts.is_empty() {
            write!(out, " ({counts})")?;
        }
        write!(out, " from {requests} requests, and {failed} of them failed; ")?;
        write!(out, "{already_done} rows were already done")?;
        if *already_failed > 0 {
            write!(out, ", and {already_failed} of them had failed")?;
        }
        Ok(())
    }
}

impl FromStr for MaxFailed {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = match text.strip_suffix('%') {
            Some(share) => {
                share.trim().parse().ok().filter(|it| (0.0..=100.0).contains(it)).map(Self::Percent)
            }
            None => text.parse().ok().map(Self::Rows),
        };
        parsed.ok_or("expected a number of rows, or a percentage such as 1%")
    }
}

impl fmt::Display for MaxFailed {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rows(rows) => write!(out, "{rows}"),
            Self::Percent(share) => write!(out, "{share}%"),
        }
    }
}
