use std::fmt::Write;

use jiff::Timestamp;
use sha2::{Digest, Sha256};

use crate::{Row, Value};

/// The columns that a result adds to its row, in the order of a new table.
pub const RESULT_COLUMNS: [&str; 9] =
    ["status", "attempts", "elapsed_ms", "body", "error", "tag", "ts", "corr_ts", "task_id"];
/// The status of a task that got no answer.
pub const NO_ANSWER: u16 = 599;
pub(super) const LARGEST_BODY: usize = 64 << 10;
const LONGEST_PLAIN_KEY: usize = 64;

pub(crate) fn is_result_column(name: &str) -> bool {
    RESULT_COLUMNS.iter().any(|column| column.eq_ignore_ascii_case(name))
}

/// A row on its way to a result.
pub(super) struct Task {
    pub id: String,
    pub row: Row,
    /// Requests sent, probes included.
    pub attempts: u32,
    /// Failed probes, which spent no retry.
    pub excused: u32,
}

/// The key stays legible where it can, which also keeps a run's ids close together in an index.
pub(super) fn task_id(run_id: &str, key: &Value, previous: Option<Timestamp>) -> String {
    let (key, mut id) = (key.text(), String::with_capacity(run_id.len() + 16));
    _ = write!(id, "{run_id}:{}", client::escape(&key));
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
    /// The row that the request was made from.
    pub row: Row,
    /// Of the last attempt, or [`NO_ANSWER`].
    pub status: u16,
    /// Requests sent in this process.
    pub attempts: u32,
    /// The duration of the last attempt.
    pub elapsed_ms: u32,
    /// At most 64 KiB.
    pub body: Option<String>,
    /// Why there is no answer, or no body.
    pub error: Option<String>,
    /// The run's tag.
    pub tag: std::rc::Rc<str>,
    /// When the last attempt ended.
    pub ts: Timestamp,
    /// When the key counts as refreshed.
    pub corr_ts: Timestamp,
    /// Unique to the task, and the `Idempotency-Key` of each of its attempts.
    pub task_id: String,
}

impl TaskResult {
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
