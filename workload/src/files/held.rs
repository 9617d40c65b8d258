//! Finds out which results an output file already has.

use std::{
    borrow::Cow,
    collections::HashSet,
    fs::File,
    io::{self, BufRead, BufReader},
    ops::Range,
    os::unix::fs::FileExt,
};

use rusqlite::{Connection, OptionalExtension};

use super::{Format, format::ReadError};
use crate::run::{RESULT_COLUMNS, is_failure};

/// One result in a file.
pub(super) struct Stored<'a> {
    pub task_id: &'a str,
    pub is_failed: bool,
    pub bytes: Range<u64>,
}

/// Shows each whole result to `each`, and gives the length of the file that they cover. Whatever
/// follows was cut short by a crash.
pub(super) fn scan(
    file: &File,
    format: Format,
    each: &mut dyn FnMut(Stored<'_>) -> io::Result<()>,
) -> Result<u64, ReadError> {
    match format {
        Format::Csv => scan_csv(file, each),
        Format::JsonLines => scan_lines(file, each),
    }
}

fn not_a_result(line: u64) -> ReadError {
    ReadError::Line(line, "it is not a result that this program wrote".into())
}

fn scan_lines(
    file: &File,
    each: &mut dyn FnMut(Stored<'_>) -> io::Result<()>,
) -> Result<u64, ReadError> {
    #[derive(serde::Deserialize)]
    struct Line<'a> {
        #[serde(borrow)]
        task_id: Cow<'a, str>,
        status: u16,
        error: Option<serde::de::IgnoredAny>,
    }
    let (mut lines, mut line, mut end) = (BufReader::with_capacity(64 << 10, file), Vec::new(), 0);
    for number in 1.. {
        line.clear();
        let bytes = end..end + lines.read_until(b'\n', &mut line)? as u64;
        if !line.ends_with(b"\n") {
            break;
        }
        end = bytes.end;
        if !line.trim_ascii().is_empty() {
            let Line { task_id, status, error } =
                serde_json::from_slice(&line).map_err(|_| not_a_result(number))?;
            each(Stored {
                task_id: &task_id,
                is_failed: is_failure(status, error.is_some()),
                bytes,
            })?;
        }
    }
    Ok(end)
}

fn scan_csv(
    file: &File,
    each: &mut dyn FnMut(Stored<'_>) -> io::Result<()>,
) -> Result<u64, ReadError> {
    let (length, mut last_byte) = (file.metadata()?.len(), [0]);
    file.read_at(&mut last_byte, length.saturating_sub(1))?;
    let mut records = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(file);
    let (mut record, mut end, mut width) = (csv::ByteRecord::new(), 0, None);
    while records.read_byte_record(&mut record).map_err(io::Error::from)? {
        let (bytes, is_header) = (end..records.position().byte(), width.is_none());
        let is_whole = record.len() == *width.get_or_insert(record.len());
        // A cut inside quotes leaves too few fields, and one in the last field leaves no line end.
        if bytes.end == length && (!is_whole || last_byte != *b"\n") {
            break;
        }
        end = bytes.end;
        let field = |name| {
            let from_end = RESULT_COLUMNS.iter().rev().position(|column| *column == name)?;
            str::from_utf8(record.iter().nth_back(from_end).filter(|_| is_whole)?).ok()
        };
        let status = field("status").and_then(|status| status.parse().ok());
        match (status, field("error"), field("task_id")) {
            _ if is_header => {}
            (Some(status), Some(error), Some(task_id)) => {
                each(Stored { task_id, is_failed: is_failure(status, !error.is_empty()), bytes })?
            }
            _ => return Err(not_a_result(record.position().map_or(0, csv::Position::line))),
        }
    }
    Ok(end)
}

/// The task ids of a resumed run. They are on disk, so memory does not grow with their number.
pub(super) struct HeldIds(Connection);

impl HeldIds {
    pub(super) fn new() -> rusqlite::Result<Self> {
        // With no name, SQLite makes a temporary file that no crash can leave behind.
        let database = Connection::open("")?;
        database.execute_batch(
            "PRAGMA cache_size = -4000;
             CREATE TABLE held (task_id TEXT PRIMARY KEY, failed INTEGER) WITHOUT ROWID; BEGIN",
        )?;
        Ok(Self(database))
    }

    pub(super) fn add(&self, result: &Stored<'_>) -> rusqlite::Result<()> {
        let mut insert = self.0.prepare_cached("INSERT OR REPLACE INTO held VALUES (?, ?)")?;
        insert.execute((result.task_id, result.is_failed)).map(drop)
    }

    /// Those of `ids` that are held, or with `only_failed` those whose result failed.
    pub(super) fn find(
        &self,
        ids: &[&str],
        only_failed: bool,
    ) -> rusqlite::Result<HashSet<String>> {
        let mut lookup = self.0.prepare_cached("SELECT failed FROM held WHERE task_id = ?")?;
        let mut found = HashSet::new();
        for id in ids {
            let failed: Option<bool> = lookup.query_row([id], |row| row.get(0)).optional()?;
            if failed.is_some_and(|failed| failed || !only_failed) {
                found.insert((*id).to_owned());
            }
        }
        Ok(found)
    }
}
