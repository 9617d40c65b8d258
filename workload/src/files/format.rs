use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use encoding_rs_io::DecodeReaderBytesBuilder;

/// How a file holds its rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// A header and rows, separated by commas, semicolons, tabs or bars. It is written with commas.
    Csv,
    /// One JSON object on each line.
    JsonLines,
}

/// A file of rows or results.
#[derive(Clone, Debug)]
pub struct DataFile {
    /// Where it is.
    pub path: PathBuf,
    /// What it holds.
    pub format: Format,
}

/// Why a file of rows cannot be read. Line numbers start at 1.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("line {0}: {1}")]
    Line(u64, String),
    #[error("the file has no header line")]
    NoHeader,
    #[error("the file has no object with a member, so its columns are not known")]
    NoColumns,
}

/// A row that is longer is taken for a mistake, such as a quote that is never closed.
pub(super) const LONGEST_ROW: u64 = 32 << 20;

/// The file's text as UTF-8, without its byte order mark.
pub(super) fn open_text(path: &Path) -> io::Result<Box<dyn Read>> {
    let mut decoder = DecodeReaderBytesBuilder::new();
    Ok(Box::new(decoder.utf8_passthru(true).strip_bom(true).build(File::open(path)?)))
}
