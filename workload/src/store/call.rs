//! What a source or a sink asks of a database.

use std::time::Duration;

use super::{cell::Cell, flavor::Described, statement::Statement};
use crate::{Kind, Value};

/// A call that takes longer has a dead connection, or needs a smaller batch.
pub(super) const CALL_LIMIT: Duration = Duration::from_mins(10);

/// The value of a `:name`, and the type that it should be taken as.
pub(super) struct Parameter<'a> {
    pub name: &'a str,
    pub value: Value,
    pub type_name: &'a str,
}

/// A query, and expressions over its columns to read from each row.
pub(super) struct Query<'a> {
    pub statement: &'a Statement,
    pub parameters: &'a [Parameter<'a>],
    pub outputs: &'a [(String, Kind)],
}

/// Rows to insert, all or none.
pub(super) struct Insert<'a> {
    /// Quoted.
    pub table: &'a str,
    /// One for each cell of a row.
    pub columns: &'a [Described],
    /// Takes the columns by name, in place of a plain insert.
    pub statement: Option<&'a Statement>,
    pub rows: &'a [Vec<Cell<'a>>],
}
