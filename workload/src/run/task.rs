use std::fmt::Write;

use jiff::Timestamp;
use sha2::{Digest, Sha256};

use crate::{Row, Value};

/// The columns that a result adds to its row, in the order of a new table.
pub const RESULT_COLUMNS: [&str; 9] =
    ["status", "attempts", "elapsed_ms", "body", "error", "tag", "ts", "corr_ts", "task_id"];
/// The status of a task that got no response.
pub const NO_ANSWER: u16 = 599;
const LONGEST_PLAIN_KEY: usize = 64;

pub(crate) fn is_result_column(name: &str) -> bool {
    RESULT_COLUMNS.iter().any(|column| column.eq_ignore_ascii_case(name))
}

/// Whether a result lacks a real, whole response. A 404 is one, and a 429 or a 5xx is not.
pub(crate) fn is_failure(status: u16, has_error: bool) -> bool {
    has_error || status == 429 || status >= 500
}

/// A row on its way to a result.
#[derive(Default)]
pub(super) struct Task {
    pub id: String,
    pub key: Value,
    pub row: Row,
    /// Roughly the memory that the row takes.
    pub size: usize,
    /// Whether the sink holds a failed result that this task's will replace.
    pub replaces: bool,
    /// In a shared run, the lease under which it was claimed.
    pub lease: u64,
    /// The place of its latest request among all that were sent.
    pub number: u64,
    /// Requests sent, for whatever reason.
    pub attempts: u32,
    /// Those that spent a retry.
    pub failures: u32,
    pub failed_probes: u32,
    /// The 429s that it got while other rows got through.
    pub own_refusals: u32,
    pub token_renewals: u32,
}

impl Task {
    pub(super) fn new(run_id: &str, key: Value, row: Row) -> Self {
        let id = task_id(run_id, &key, row.corr_ts);
        Self { id, key, size: row.size(), row, ..Self::default() }
    }
}

/// The key stays legible where it can, which also keeps a run's ids close together in an index.
fn task_id(run_id: &str, key: &Value, previous: Option<Timestamp>) -> String {
    let (key, mut id) = (key.text(), String::with_capacity(run_id.len() + 16));
    _ = write!(id, "{run_id}:{}", upstream::escape(&key));
    if id.len() > run_id.len() + 1 + LONGEST_PLAIN_KEY {
        id = format!("{run_id}={}", hex::encode(Sha256::digest(key.as_bytes())));
    }
    if let Some(previous) = previous {
        _ = write!(id, ":{}", previous.as_millisecond());
    }
    id
}

/// What is stored for one task.
#[derive(Clone, Debug)]
pub struct TaskResult {
    /// The row that the request was made from, followed by the values picked from the response.
    pub row: Row,
    /// Of the last attempt, or [`NO_ANSWER`].
    pub status: u16,
    /// Requests sent in this process.
    pub attempts: u32,
    /// The duration of the last attempt.
    pub elapsed_ms: u32,
    /// The whole body, as text.
    pub body: Option<String>,
    /// Why there is no response, or no body.
    pub error: Option<String>,
    /// The run's tag.
    pub tag: std::rc::Rc<str>,
    /// When the last attempt ended.
    pub ts: Timestamp,
    /// When the key counts as refreshed.
    pub corr_ts: Timestamp,
    /// Unique to the task, and the `Idempotency-Key` of each of its attempts.
    pub task_id: String,
    pub(super) error_kind: Option<&'static str>,
    pub(super) key: Value,
    pub(super) replaces: bool,
}

impl TaskResult {
    /// Whether it has an `error`, a 429 or a 5xx in place of a real, whole response.
    pub fn is_failed(&self) -> bool {
        is_failure(self.status, self.error.is_some())
    }

    /// Roughly the memory that it takes.
    pub(super) fn size(&self) -> usize {
        size_of::<Self>() + self.row.size() + self.body.as_ref().map_or(0, String::len)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_short_fit_a_header_and_differ_whenever_their_parts_do() {
        let (long, at) = ("é".repeat(500), Timestamp::from_millisecond(5).ok());
        let parts = [
            ("1", None),
            ("1", at),
            ("1:5", None),
            ("a\r\n", None),
            (&long, None),
            (&long[2..], None),
        ];
        let ids = parts.map(|(key, previous)| task_id("run", &key.into(), previous));
        assert_eq!(ids[..3], ["run:1", "run:1:5", "run:1%3A5"]);
        assert!(
            ids.iter().all(|id| id.len() < 100 && id.bytes().all(|byte| byte.is_ascii_graphic()))
        );
        assert_ne!(ids[4], ids[5]);
    }
}
