use sha2::{Digest, Sha256};

use super::{CsvRows, DataFile, Format, format::ReadError, json_rows::JsonRows};
use crate::{
    Column, Kind, Row, Value,
    run::{Page, Source, StoreError},
};

/// Reading holds up the requests, so pages are short.
const PAGE: (usize, usize) = (1000, 1 << 20);

/// A file's rows, which are known by their number.
pub struct FileSource {
    file: DataFile,
    columns: Vec<Column>,
    total: u64,
    digest: String,
    /// With the number of rows that have been read.
    reading: Option<(Rows, u64)>,
}

enum Rows {
    Csv(Box<CsvRows>),
    Json(JsonRows),
}

impl Rows {
    fn open(file: &DataFile, columns: &[Column]) -> Result<Self, ReadError> {
        let names = columns.iter().map(|column| column.name.clone());
        Ok(match file.format {
            Format::Csv => Self::Csv(CsvRows::open(&file.path)?.into()),
            Format::JsonLines => Self::Json(JsonRows::open(&file.path, names.collect())?),
        })
    }

    fn next(&mut self) -> Result<Option<Vec<Value>>, ReadError> {
        match self {
            Self::Csv(rows) => rows.next_row(),
            Self::Json(rows) => rows.next_row(),
        }
    }
}

impl FileSource {
    /// Reads the whole file once, so that a bad row is reported before any request is sent.
    pub fn open(file: DataFile) -> Result<Self, StoreError> {
        Self::scan(file.clone()).map_err(|why| fatal(&file, why))
    }

    fn scan(file: DataFile) -> Result<Self, ReadError> {
        if !file.path.metadata()?.is_file() {
            return Err(
                std::io::Error::other("it is read twice, so it must be a regular file").into()
            );
        }
        let (mut rows, mut total) = (Rows::open(&file, &[])?, 0);
        let (mut kinds, mut last, mut digest) = (Vec::new(), Vec::new(), Sha256::new());
        while let Some(values) = rows.next()? {
            kinds.resize(values.len(), None);
            for (value, kind) in values.iter().zip(&mut kinds) {
                *kind = widen(*kind, value);
                digest.update(value.text().as_bytes());
                digest.update([0xfe]);
            }
            digest.update([0xff]);
            (total, last) = (total + 1, values);
        }
        let label = last.iter().map(Value::text).find(|text| !text.is_empty()).unwrap_or_default();
        if ["total", "totals", "grand total", "sum"].contains(&&*label.trim().to_lowercase()) {
            let path = file.path.display();
            log::warn!("{path}: the last row starts with `{label}`, and is sent like any other");
        }
        let names: Vec<String> = match rows {
            Rows::Json(rows) if rows.names.is_empty() => return Err(ReadError::NoColumns),
            Rows::Json(rows) => rows.names.into_iter().collect(),
            Rows::Csv(rows) => {
                if rows.titles > 0 {
                    let (path, lines) = (file.path.display(), rows.titles);
                    log::warn!("{path}: the {lines} lines of text above the header are left out");
                }
                rows.names().to_vec()
            }
        };
        let kind = |place: usize| kinds.get(place).copied().flatten().unwrap_or(Kind::Text);
        let columns = names.into_iter().enumerate().map(|(at, name)| Column::new(name, kind(at)));
        let digest = hex::encode(&digest.finalize()[..8]);
        Ok(Self { file, columns: columns.collect(), total, digest, reading: None })
    }

    /// Names the rows by their content, since a row's number means nothing once the file changes.
    pub fn identity(&self) -> String {
        format!("a file of {} rows with the checksum {}", self.total, self.digest)
    }

    fn read(&mut self, after: u64, limit: usize) -> Result<Vec<Row>, ReadError> {
        let (mut rows, mut count) = match self.reading.take().filter(|(_, count)| *count <= after) {
            Some(reading) => reading,
            None => (Rows::open(&self.file, &self.columns)?, 0),
        };
        let (mut page, mut bytes) = (Vec::new(), 0);
        while count < self.total && page.len() < limit.min(PAGE.0) && bytes < PAGE.1 {
            let changed = || std::io::Error::other("the file changed during the run");
            let mut values = rows.next()?.ok_or_else(changed)?;
            count += 1;
            for (value, column) in values.iter_mut().zip(&self.columns) {
                if column.kind == Kind::Json && matches!(value, Value::Text(_) | Value::Integer(_))
                {
                    let mut json = String::new();
                    value.write_json(&mut json);
                    *value = Value::Json(json);
                }
            }
            let row = Row::from(values);
            if count > after {
                bytes += row.size();
                page.push(row);
            }
        }
        self.reading = Some((rows, count));
        Ok(page)
    }
}

/// The narrowest kind that holds both the values so far and `value`.
fn widen(so_far: Option<Kind>, value: &Value) -> Option<Kind> {
    let own = match value {
        Value::Null => return so_far,
        Value::Integer(_) => Kind::Integer,
        Value::Text(_) => Kind::Text,
        Value::Json(json) if json == "true" || json == "false" => Kind::Boolean,
        Value::Json(json) if json.starts_with(['[', '{']) => Kind::Json,
        Value::Json(_) => Kind::Decimal,
    };
    Some(match (so_far.unwrap_or(own), own) {
        (one, other) if one == other => own,
        (Kind::Integer | Kind::Decimal, Kind::Integer | Kind::Decimal) => Kind::Decimal,
        _ => Kind::Json,
    })
}

fn fatal(file: &DataFile, why: ReadError) -> StoreError {
    StoreError::Fatal(format!("{}: {why}", file.path.display()))
}

impl Source for FileSource {
    async fn columns(&mut self) -> Result<Vec<Column>, StoreError> {
        Ok(self.columns.clone())
    }

    async fn page(&mut self, page: Page<'_>) -> Result<Vec<Row>, StoreError> {
        let after = if let Some(Value::Integer(after)) = page.after { *after } else { 0 };
        self.read(after.unsigned_abs(), page.limit).map_err(|why| fatal(&self.file, why))
    }

    fn is_numbered(&self) -> bool {
        true
    }

    async fn total(&mut self) -> Option<u64> {
        Some(self.total)
    }
}
