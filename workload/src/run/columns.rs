//! The columns that a result stores before its own: the row's, then those picked from the response.

use std::collections::HashSet;

use super::{Options, is_result_column};
use crate::{Column, Kind};

/// An input that is named like a result or picked column is stored with `input_` before its name.
pub(super) fn stored(inputs: &[Column], options: &Options) -> Result<Vec<Column>, String> {
    let mut taken = HashSet::new();
    if let Some(twice) = inputs.iter().find(|column| !taken.insert(column.name.to_lowercase())) {
        return Err(format!("two input columns are named `{}`", twice.name));
    }
    let mut picked = HashSet::new();
    for (name, _) in &options.picked {
        if is_result_column(name) || !picked.insert(name.to_lowercase()) {
            return Err(format!("writer.columns: a result already has a column named `{name}`"));
        }
    }
    taken.extend(picked.iter().cloned());
    let mut columns = inputs.to_vec();
    for Column { name, .. } in &mut columns {
        if is_result_column(name) || picked.contains(&name.to_lowercase()) {
            name.insert_str(0, "input_");
            while !taken.insert(name.to_lowercase()) {
                name.insert_str(0, "input_");
            }
        }
    }
    columns.extend(options.picked.iter().map(|(name, _)| Column::new(name, Kind::Mixed)));
    Ok(columns)
}
