//! What a placeholder in a scenario stands for.

use std::{
    borrow::Cow,
    ops::RangeInclusive,
    path::Path,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use crate::{Column, Kind, Value, files::CsvRows};

/// A data file is held in memory, so that reading it takes none of the test's time.
const MOST_DATA_BYTES: usize = 1 << 30;

#[derive(Clone, Debug)]
pub(super) enum Hole {
    Sequence,
    Random(RangeInclusive<i64>),
    Uuid,
    /// By its place among the flow's captures.
    Captured(usize),
    Data {
        file: usize,
        column: usize,
    },
}

pub(super) struct Data {
    name: String,
    columns: Vec<Column>,
    rows: Vec<Vec<Value>>,
    next: AtomicUsize,
}

impl Data {
    pub(super) fn read(name: &str, path: &Path) -> Result<Self, String> {
        let fail = |why: &dyn std::fmt::Display| format!("{}: {why}", path.display());
        let mut file = CsvRows::open(path).map_err(|why| fail(&why))?;
        let (mut rows, mut bytes) = (Vec::new(), 0);
        while let Some(row) = file.next_row().map_err(|why| fail(&why))? {
            bytes += row.iter().map(Value::size).sum::<usize>();
            if bytes > MOST_DATA_BYTES {
                return Err(fail(&"its rows take over 1 GiB of memory"));
            }
            rows.push(row);
        }
        if rows.is_empty() {
            return Err(fail(&"it has no rows"));
        }
        let columns = file.names().iter().map(|name| Column::new(name, Kind::Text)).collect();
        Ok(Self { name: name.into(), columns, rows, next: 0.into() })
    }

    /// After the last row comes the first again.
    pub(super) fn next_row(&self) -> usize {
        self.next.fetch_add(1, Relaxed) % self.rows.len()
    }

    /// The placeholders that it offers.
    pub(super) fn names(&self) -> impl Iterator<Item = String> {
        self.columns.iter().map(|column| format!("{}.{}", self.name, column.name))
    }
}

/// `captures` are the names that earlier steps of the flow have captured.
pub(super) fn resolve(name: &str, captures: &[String], data: &[Data]) -> Option<Hole> {
    if let Some(place) = captures.iter().position(|captured| captured == name) {
        return Some(Hole::Captured(place));
    }
    match name {
        "seq" => Some(Hole::Sequence),
        "uuid" => Some(Hole::Uuid),
        // The largest integer that every JSON reader holds exactly.
        "random" => Some(Hole::Random(0..=(1 << 53) - 1)),
        _ if let Some(range) = name.strip_prefix("random:") => {
            let (low, high) = range.split_once('-')?;
            Some(low.parse().ok()?..=high.parse().ok()?)
                .filter(|it| !it.is_empty())
                .map(Hole::Random)
        }
        _ => {
            let (own, column) = name.split_once('.')?;
            let file = data.iter().position(|data| data.name == own)?;
            Some(Hole::Data { file, column: Column::find(&data[file].columns, column)? })
        }
    }
}

/// The values of one flow.
#[derive(Default)]
pub(super) struct Values {
    pub sequence: u64,
    pub captured: Vec<Value>,
    /// For each data file, this flow's row.
    pub rows: Vec<usize>,
}

impl Values {
    pub(super) fn get<'a>(&'a self, hole: &Hole, data: &'a [Data]) -> Cow<'a, Value> {
        match hole {
            Hole::Sequence => Cow::Owned(Value::Integer(self.sequence.cast_signed())),
            Hole::Random(range) => Cow::Owned(Value::Integer(fastrand::i64(range.clone()))),
            Hole::Uuid => {
                let random = uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes());
                Cow::Owned(Value::Text(random.into_uuid().to_string()))
            }
            Hole::Captured(place) => Cow::Borrowed(&self.captured[*place]),
            Hole::Data { file, column } => {
                Cow::Borrowed(&data[*file].rows[self.rows[*file]][*column])
            }
        }
    }
}
