//! Reads a CSV file as spreadsheets and people save it.

use std::{
    collections::HashMap,
    io::{BufReader, Chain, Read, Take},
    path::{Path, PathBuf},
};

use csv::{ByteRecord, Reader, ReaderBuilder};

use super::format::{LONGEST_ROW, ReadError, open_text};
use crate::Value;

const SEPARATORS: [u8; 4] = *b",;\t|";
/// The records from which the separator and the header are found.
const SAMPLE: usize = 100;
/// The parser ends an open quote at the end of its input, and says nothing. So this line, which is
/// not UTF-8, is read after the file, and an open quote shows by swallowing it.
const END_MARK: &[u8] = b"\n\xff";

type Records = Reader<Take<Chain<Box<dyn Read>, &'static [u8]>>>;

pub(crate) struct CsvRows {
    path: PathBuf,
    records: Records,
    record: ByteRecord,
    names: Vec<String>,
    /// The place of each column in a record. One with no name and no values is left out.
    places: Vec<usize>,
    header: ByteRecord,
    separator: u8,
    /// Whether a space follows each separator of the header, as in a file that was typed.
    is_spaced: bool,
    /// Lines of text above the header, which are left out.
    pub titles: usize,
}

fn records(path: &Path, separator: u8) -> Result<Records, ReadError> {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true).buffer_capacity(64 << 10);
    Ok(builder.from_reader(open_text(path)?.chain(END_MARK).take(LONGEST_ROW)))
}

fn is_blank(cell: &[u8]) -> bool {
    cell.trim_ascii().is_empty()
}

fn filled(record: &ByteRecord) -> usize {
    record.iter().filter(|cell| !is_blank(cell)).count()
}

/// Reads the next record that has a value. False at the end.
fn read(records: &mut Records, record: &mut ByteRecord) -> Result<bool, ReadError> {
    loop {
        records.get_mut().set_limit(LONGEST_ROW);
        if !records.read_byte_record(record).map_err(std::io::Error::from)? {
            return Ok(false);
        }
        let last = record.iter().next_back().unwrap_or_default();
        if record.len() == 1 && *last == END_MARK[1..] {
            return Ok(false);
        } else if records.get_ref().limit() == 0 || last.ends_with(END_MARK) {
            return Err(error_in(record, "a quote is opened and never closed".into()));
        } else if record.iter().any(|cell| !is_blank(cell)) {
            return Ok(true);
        }
    }
}

fn error_in(record: &ByteRecord, why: String) -> ReadError {
    ReadError::Line(record.position().map_or(0, csv::Position::line), why)
}

/// The first records under one separator.
struct Sample {
    separator: u8,
    records: Vec<ByteRecord>,
    /// Where each of them ends in the text.
    ends: Vec<u64>,
    /// The commonest number of fields, and how many records have it.
    width: usize,
    agreeing: usize,
}

impl Sample {
    fn take(path: &Path, separator: u8) -> Result<Self, ReadError> {
        let (mut reader, mut record) = (records(path, separator)?, ByteRecord::new());
        let (mut records, mut widths) = (Vec::new(), HashMap::<usize, usize>::new());
        let mut ends = Vec::new();
        // A record that cannot be read is reported when its turn comes.
        while records.len() < SAMPLE
            && reader.position().byte() < LONGEST_ROW / 8
            && read(&mut reader, &mut record).unwrap_or(false)
        {
            *widths.entry(record.len()).or_default() += 1;
            records.push(record.clone());
            ends.push(reader.position().byte());
        }
        let commonest = widths.into_iter().max_by_key(|(width, count)| (*count, *width));
        let (width, agreeing) = commonest.unwrap_or_default();
        Ok(Self { separator, records, ends, width, agreeing })
    }

    /// The header is the first record, unless the lines above another are plainly a title: they
    /// have fewer cells than the table, and an empty line sets them apart from it.
    fn header_place(&self, path: &Path) -> Result<usize, ReadError> {
        let first = self.records.first().ok_or(ReadError::NoHeader)?;
        // Excel reads such a line as the name of the separator.
        let start =
            usize::from(first.len() == 2 && first.as_slice() == b"sep=" && self.records.len() > 1);
        let is_wide = |record| filled(record) >= 2 && filled(record) * 2 > self.width;
        let Some(place) = self.records.iter().position(is_wide).filter(|place| *place > start)
        else {
            return Ok(start);
        };
        let (top, wide) = (&self.records[start], &self.records[place]);
        let has_rows = place + 1 < self.records.len();
        if self.width > 1
            && has_rows
            && self.is_empty_line_below(path, place - 1)?
            && !self.is_empty_line_below(path, place)?
        {
            return Ok(place);
        }
        // A table that is saved with its index has no name for the first column.
        let names_the_rest = top.iter().skip(1).all(|name| !is_blank(name));
        if top.len() >= wide.len() && !names_the_rest {
            let why = "it may be a title, or a header that lacks names; name every column, or \
                       remove the title or put an empty line between it and the header";
            return Err(error_in(top, why.into()));
        }
        Ok(start)
    }

    /// The parser passes over empty lines, so this looks at the text. Separators count as empty.
    fn is_empty_line_below(&self, path: &Path, place: usize) -> Result<bool, ReadError> {
        let mut text = Vec::new();
        open_text(path)?.take(self.ends[place + 1]).read_to_end(&mut text)?;
        let from_line_break = text.iter().skip(self.ends[place] as usize - 1);
        let gap = from_line_break
            .take_while(|byte| byte.is_ascii_whitespace() || [self.separator, b'"'].contains(byte));
        Ok(b"\n\r".iter().any(|end| gap.clone().filter(|byte| *byte == end).count() > 1))
    }
}

impl CsvRows {
    pub(crate) fn open(path: &Path) -> Result<Self, ReadError> {
        let mut best = Sample::take(path, SEPARATORS[0])?;
        for separator in &SEPARATORS[1..] {
            let other = Sample::take(path, *separator)?;
            // In a file of one column, a separator in the values is not in the header too.
            let splits_first = other.records.first().is_some_and(|first| first.len() > 1);
            let is_table =
                other.width > 1 && (splits_first || other.width > 2 || other.agreeing > 2);
            if is_table
                && (best.width == 1 || (other.agreeing, other.width) > (best.agreeing, best.width))
            {
                best = other;
            }
        }
        let titles = best.header_place(path)?;
        let (mut records, mut header) = (records(path, best.separator)?, ByteRecord::new());
        for _ in 0..=titles {
            read(&mut records, &mut header)?;
        }
        let (mut names, mut places) = (Vec::new(), Vec::new());
        for (place, name) in header.iter().enumerate() {
            let name = text(name, &header)?.trim();
            let has_values = |row: &ByteRecord| row.get(place).is_some_and(|cell| !is_blank(cell));
            if !name.is_empty() || best.records[titles..].iter().any(has_values) {
                names.push(if name.is_empty() {
                    format!("column_{}", place + 1)
                } else {
                    name.into()
                });
                places.push(place);
            }
        }
        let is_spaced =
            header.len() > 1 && header.iter().skip(1).all(|name| name.starts_with(b" "));
        Ok(Self {
            path: path.into(),
            separator: best.separator,
            is_spaced,
            records,
            record: ByteRecord::new(),
            names,
            places,
            header,
            titles,
        })
    }

    pub(crate) fn names(&self) -> &[String] {
        &self.names
    }

    /// Every value is text, so that a code such as `007` stays as it is.
    pub(crate) fn next_row(&mut self) -> Result<Option<Vec<Value>>, ReadError> {
        match self.read_row() {
            Err(ReadError::Line(line, why)) => {
                Err(ReadError::Line(line + self.breaks_before()?, why))
            }
            other => other,
        }
    }

    /// The parser puts a record's start before any empty lines, and before the LF of a CRLF.
    fn breaks_before(&self) -> Result<u64, ReadError> {
        let mut text = BufReader::new(open_text(&self.path)?);
        let start = self.record.position().map_or(0, csv::Position::byte);
        std::io::copy(&mut text.by_ref().take(start), &mut std::io::sink())?;
        let breaks = text.bytes().map_while(Result::ok).take_while(|byte| b"\r\n".contains(byte));
        Ok(breaks.filter(|byte| *byte == b'\n').count() as u64)
    }

    fn read_row(&mut self) -> Result<Option<Vec<Value>>, ReadError> {
        if !read(&mut self.records, &mut self.record)? {
            return Ok(None);
        }
        let (record, places) = (&self.record, &self.places);
        let is_stray = |(place, cell): (usize, &[u8])| !places.contains(&place) && !is_blank(cell);
        let is_short = places.last().is_some_and(|last| record.len() <= *last);
        if is_short || record.len() != places.len() && record.iter().enumerate().any(is_stray) {
            let (found, expected) = (record.len(), places.len());
            let mut why = format!("it has {found} values, but the header names {expected} columns");
            if found > expected {
                why += &format!(
                    "; put quotes around a value that holds {:?}, or name every column, or, if \
                     `{}` begins a title, remove that or put an empty line between it and the header",
                    char::from(self.separator),
                    self.names[0],
                );
            }
            return Err(error_in(record, why));
        } else if places.len() > 1 && record.as_slice() == self.header.as_slice() {
            return Err(error_in(record, "the header is repeated here; remove this line".into()));
        }
        let cell = |place: &usize| {
            let value = text(&record[*place], record)?;
            Ok(Value::Text(if self.is_spaced { value.trim() } else { value }.into()))
        };
        places.iter().map(cell).collect::<Result<_, _>>().map(Some)
    }
}

fn text<'a>(cell: &'a [u8], record: &ByteRecord) -> Result<&'a str, ReadError> {
    str::from_utf8(cell)
        .map_err(|_| error_in(record, "it is not UTF-8; save the file as CSV UTF-8".into()))
}
