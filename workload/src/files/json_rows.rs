//! Reads a JSON Lines file, whose objects need not all have the same members.

use std::{
    io::{BufRead, BufReader, Read},
    path::Path,
};

use indexmap::{IndexMap, IndexSet};
use serde_json::value::RawValue;

use super::format::{LONGEST_ROW, ReadError, open_text};
use crate::Value;

const MOST_COLUMNS: usize = 1000;

pub(super) struct JsonRows {
    lines: BufReader<Box<dyn Read>>,
    line: Vec<u8>,
    number: u64,
    /// In the order in which they first appear.
    pub names: IndexSet<String>,
}

impl JsonRows {
    pub(super) fn open(path: &Path, names: IndexSet<String>) -> Result<Self, ReadError> {
        let lines = BufReader::with_capacity(64 << 10, open_text(path)?);
        Ok(Self { lines, line: Vec::new(), number: 0, names })
    }

    /// A value for each name that is known so far. A member that an object lacks is NULL.
    pub(super) fn next_row(&mut self) -> Result<Option<Vec<Value>>, ReadError> {
        self.line.clear();
        while self.line.trim_ascii().is_empty() {
            self.line.clear();
            self.number += 1;
            if (&mut self.lines).take(LONGEST_ROW).read_until(b'\n', &mut self.line)? == 0 {
                return Ok(None);
            }
        }
        let error = |why: String| ReadError::Line(self.number, why);
        let members: IndexMap<String, &RawValue> = serde_json::from_slice(&self.line)
            .map_err(|why| error(format!("each line must be one whole JSON object: {why}")))?;
        let mut values = vec![Value::Null; self.names.len()];
        for (name, value) in members {
            let (place, _) = self.names.insert_full(name);
            if place >= MOST_COLUMNS {
                return Err(error(format!("the file has over {MOST_COLUMNS} different members")));
            }
            values.resize(self.names.len(), Value::Null);
            values[place] = Value::from_json(value.get());
        }
        Ok(Some(values))
    }
}
