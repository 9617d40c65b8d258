//! Results as lines of a file.

use std::{borrow::Cow, io, io::Write};

use serde_json::value::RawValue;

use super::Format;
use crate::{
    Column, Value,
    run::{RESULT_COLUMNS, TaskResult},
};

pub(super) struct Encoder {
    format: Format,
    /// The row's columns and then the result's.
    names: Vec<String>,
    /// Each name as it goes before its value in an object.
    labels: Vec<String>,
}

enum Field<'a> {
    Null,
    Number(i64),
    Text(&'a str),
    Json(&'a str),
}

impl Encoder {
    pub(super) fn new(format: Format, columns: &[Column]) -> Self {
        let names = columns.iter().map(|column| &*column.name).chain(RESULT_COLUMNS);
        let names: Vec<String> = names.map(Into::into).collect();
        let label = |(place, name): (usize, &String)| {
            format!("{}{}:", if place == 0 { '{' } else { ',' }, serde_json::Value::from(&**name))
        };
        Self { format, labels: names.iter().enumerate().map(label).collect(), names }
    }

    /// What a file starts with.
    pub(super) fn header(&self) -> io::Result<Vec<u8>> {
        let mut out = Vec::new();
        if self.format == Format::Csv {
            let names = self.names.iter().map(|name| harmless(name).into_owned());
            csv::Writer::from_writer(&mut out).write_record(names)?;
        }
        Ok(out)
    }

    pub(super) fn encode(&self, results: &[TaskResult]) -> io::Result<Vec<u8>> {
        let mut out = Vec::new();
        if self.format == Format::JsonLines {
            results.iter().try_for_each(|result| self.write_json(result, &mut out))?;
            return Ok(out);
        }
        let mut records = csv::Writer::from_writer(out);
        for result in results {
            for field in fields(result, &times(result)) {
                let text = match field {
                    Field::Null => "".into(),
                    Field::Number(number) => number.to_string().into(),
                    Field::Json(json) => {
                        harmless(&Value::from_json(json).text()).into_owned().into()
                    }
                    Field::Text(text) => harmless(text),
                };
                records.write_field(text.as_bytes())?;
            }
            records.write_record(None::<&[u8]>)?;
        }
        records.into_inner().map_err(csv::IntoInnerError::into_error)
    }

    fn write_json(&self, result: &TaskResult, out: &mut Vec<u8>) -> io::Result<()> {
        for (label, field) in self.labels.iter().zip(fields(result, &times(result))) {
            out.extend(label.as_bytes());
            match field {
                Field::Null => out.extend(b"null"),
                Field::Number(number) => serde_json::to_writer(&mut *out, &number)?,
                Field::Text(text) => serde_json::to_writer(&mut *out, text)?,
                // In JSON, a raw line break can only be the space between tokens.
                Field::Json(json) => {
                    out.extend(json.bytes().filter(|byte| !b"\r\n".contains(byte)))
                }
            }
        }
        out.write_all(b"}\n")
    }
}

fn times(result: &TaskResult) -> [String; 2] {
    let ts = format!("{:.3}", result.ts);
    [ts.clone(), if result.corr_ts == result.ts { ts } else { format!("{:.3}", result.corr_ts) }]
}

fn fields<'a>(result: &'a TaskResult, times: &'a [String; 2]) -> impl Iterator<Item = Field<'a>> {
    let inputs = result.row.values.iter().map(|value| match value {
        Value::Null => Field::Null,
        Value::Integer(number) => Field::Number(*number),
        Value::Text(text) => Field::Text(text),
        Value::Json(json) => Field::Json(json),
    });
    let numbers = [result.status.into(), result.attempts, result.elapsed_ms];
    let optional =
        [&result.body, &result.error].map(|it| it.as_deref().map_or(Field::Null, Field::Text));
    let texts = [&*result.tag, &times[0], &times[1], &result.task_id].map(Field::Text);
    inputs.chain(numbers.map(|number| Field::Number(number.into()))).chain(optional).chain(texts)
}

/// A spreadsheet runs a cell that starts like a formula. An apostrophe makes it text.
fn harmless(text: &str) -> Cow<'_, str> {
    let is_number = || serde_json::from_str::<&RawValue>(text).is_ok();
    let starts_formula =
        text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if starts_formula && !(text.starts_with('-') && is_number()) {
        format!("'{text}").into()
    } else {
        text.into()
    }
}
