//! CSV and JSON Lines files, as a source and as a sink. Both are streamed.

mod csv_rows;
mod encode;
mod format;
mod held;
mod json_rows;
mod sink;
mod source;

pub(crate) use csv_rows::CsvRows;
pub use format::{DataFile, Format};
pub use sink::FileSink;
pub use source::FileSource;
