//! Turns a task's last attempt into what is stored.

use std::{rc::Rc, time::Duration};

use jiff::Timestamp;
use serde_json::value::RawValue;

use super::{NO_ANSWER, Options, ResponseMapper, TaskResult, attempt::Attempt};
use crate::{FailureKind, Response, Row, Value, http::Failure};

pub(super) struct ResultBuilder<'a> {
    /// Without one, the body is stored as text.
    pub mapper: Option<&'a dyn ResponseMapper>,
    pub options: &'a Options,
    pub tag: Rc<str>,
}

/// The kind of an error, for counting, and its text.
type Error = (&'static str, String);

fn error_of(failure: Failure) -> Error {
    (failure.kind.name(), failure.to_string())
}

impl ResultBuilder<'_> {
    pub(super) fn build(&self, Attempt { task, outcome, elapsed, .. }: Attempt<'_>) -> TaskResult {
        let timed_out = matches!(outcome, Err(Failure { kind: FailureKind::Timeout, .. }));
        let mut row = task.row;
        let mut picked = Vec::new();
        let (status, read) = match outcome {
            Ok(got) => (got.response.status, self.read(&row, got.response, &mut picked)),
            Err(failure) => (NO_ANSWER, (None, Some(error_of(failure)))),
        };
        picked.resize(self.options.picked.len(), Value::Null);
        row.values.append(&mut picked);
        let (body, (error_kind, error)) = (read.0, read.1.unzip());
        let (ts, failed) = (Timestamp::now(), status >= 400 || error.is_some());
        let corr_ts = self.options.continuous.map_or(ts, |mode| {
            // The next task's id holds this time, which ClickHouse keeps only to the second.
            let earliest = row.corr_ts.map_or(Timestamp::MIN, |last| last + Duration::from_secs(1));
            mode.corr_ts(ts, failed, timed_out, fastrand::f64()).max(earliest)
        });
        TaskResult {
            row,
            status,
            attempts: task.attempts,
            elapsed_ms: elapsed.as_millis().try_into().unwrap_or(u32::MAX),
            body,
            error,
            tag: self.tag.clone(),
            ts,
            corr_ts,
            task_id: task.id,
            error_kind,
            key: task.key,
            replaces: task.replaces,
        }
    }

    /// The body and the error to store. A body from which nothing can be picked is still kept.
    fn read(
        &self,
        row: &Row,
        mut response: Response,
        picked: &mut Vec<Value>,
    ) -> (Option<String>, Option<Error>) {
        if let Err(failure) = response.decompress(self.options.max_body) {
            return (None, Some(error_of(failure)));
        }
        let text = |response: &Response| {
            response.text().map_err(|why| (FailureKind::Undecodable.name(), why))
        };
        let mut error = None;
        if !self.options.picked.is_empty() && response.status < 300 && !response.body.is_empty() {
            error = text(&response).and_then(|text| self.pick(&text, picked)).err();
        }
        let body = match self.mapper {
            Some(mapper) => mapper.map(row, response).map_err(|why| ("mapper", why)),
            None => text(&response),
        };
        match body {
            Ok(body) => (Some(body), error),
            Err(error) => (None, Some(error)),
        }
    }

    fn pick(&self, body: &str, picked: &mut Vec<Value>) -> Result<(), Error> {
        let document: &RawValue = serde_json::from_str(body).map_err(|why| {
            let why = format!("writer.columns needs a JSON body: {why}");
            error_of(Failure::new(FailureKind::Undecodable, why))
        })?;
        let found = self.options.picked.iter().map(|(_, path)| path.find(document));
        picked.extend(found.map(|json| json.map_or(Value::Null, Value::from_json)));
        Ok(())
    }
}
