//! One attempt, and what becomes of its task.

use std::{cell::Cell, rc::Rc, time::Duration};

use actix_http::header::HeaderName;
use jiff::Timestamp;
use resilience::{CircuitBreaker, Outcome, Permit};
use tokio::time::Instant;

use super::{
    NO_ANSWER, Options, RequestBuilder, ResponseMapper, TaskResult,
    task::{LARGEST_BODY, Task},
};
use crate::http::{Failure, FailureKind, Link, Origin, Response};

const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
/// After this many failed probes, a row's failures count as its own.
const MOST_EXCUSED: u32 = 10;
const LONGEST_RETRY_AFTER: Duration = Duration::from_mins(10);

pub(super) struct Caller {
    pub origin: Origin,
    pub builder: Box<dyn RequestBuilder>,
    pub mapper: Box<dyn ResponseMapper>,
    pub options: Options,
    pub tag: Rc<str>,
    /// When a failed attempt was last logged.
    pub warned: Cell<Option<Instant>>,
}

pub(super) struct Attempted {
    pub link: Link,
    /// False if the row could not be made into a request.
    pub sent: bool,
    pub next: Next,
}

pub(super) enum Next {
    Save(TaskResult),
    Retry(Task, Duration),
    /// To the back of the queue, with no retry spent.
    Requeue(Task),
}

impl Caller {
    pub(super) async fn attempt(
        &self,
        mut task: Task,
        mut link: Link,
        permit: Option<Permit<&CircuitBreaker>>,
    ) -> Attempted {
        let started = Instant::now();
        let answer = match self.builder.build(&task.row) {
            Ok(mut request) => {
                if request.headers.iter().all(|(name, _)| name != IDEMPOTENCY_KEY) {
                    request.headers.push((IDEMPOTENCY_KEY, task.id.clone()));
                }
                self.origin.exchange(&mut link, &request).await
            }
            Err(why) => Err(Failure { kind: FailureKind::BadRequest, detail: why }),
        };
        let sent = !matches!(answer, Err(Failure { kind: FailureKind::BadRequest, .. }));
        task.attempts += u32::from(sent);
        // A 404 shows an API that works, so it ends a run of failures and can close the breaker.
        let (outcome, worth_retrying) = match &answer {
            _ if !sent => (Outcome::Neutral, false),
            Ok(response) if response.status == 429 => (Outcome::Neutral, true),
            Ok(response) if response.status < 500 => (Outcome::Success, false),
            _ => (Outcome::Failure, true),
        };
        if worth_retrying || !sent {
            self.warn(&task, &answer);
        }
        let was_probe = permit.as_ref().is_some_and(Permit::is_probe);
        if let Some(permit) = permit {
            permit.record(outcome);
        }
        let (retry, spent) = (&self.options.retry, task.attempts - task.excused);
        let next = if was_probe && outcome == Outcome::Failure && task.excused < MOST_EXCUSED {
            task.excused += 1;
            Next::Requeue(task)
        } else if worth_retrying && spent < retry.attempts {
            let asked = answer.ok().and_then(|response| client::retry_after(&response.headers));
            Next::Retry(
                task,
                retry.delay(spent).max(asked.unwrap_or_default().min(LONGEST_RETRY_AFTER)),
            )
        } else {
            Next::Save(self.result(task, answer, started.elapsed()))
        };
        Attempted { link, sent, next }
    }

    /// At most a line a second, so that a wrong host shows at once and an outage floods nothing.
    fn warn(&self, task: &Task, answer: &Result<Response, Failure>) {
        if self.warned.get().is_none_or(|last| last.elapsed() >= Duration::from_secs(1)) {
            self.warned.set(Some(Instant::now()));
            let why = answer
                .as_ref()
                .map_or_else(Failure::to_string, |it| format!("status {}", it.status));
            log::warn!("an attempt of {} failed: {why}", task.id);
        }
    }

    fn result(
        &self,
        task: Task,
        answer: Result<Response, Failure>,
        elapsed: Duration,
    ) -> TaskResult {
        let timed_out = matches!(answer, Err(Failure { kind: FailureKind::Timeout, .. }));
        let (status, mapped) = match answer {
            Ok(response) => (response.status, self.mapper.map(&task.row, response)),
            Err(failure) => (NO_ANSWER, Err(failure.to_string())),
        };
        let (body, error) = match mapped {
            Ok(mut body) => {
                body.truncate(body.floor_char_boundary(LARGEST_BODY));
                body.shrink_to_fit();
                (Some(body), None)
            }
            Err(why) => (None, Some(why)),
        };
        let (ts, failed) = (Timestamp::now(), status >= 400 || error.is_some());
        let corr_ts = self.options.continuous.map_or(ts, |mode| {
            // The next task's id holds this time, which ClickHouse keeps only to the second.
            let earliest =
                task.row.corr_ts.map_or(Timestamp::MIN, |last| last + Duration::from_secs(1));
            mode.corr_ts(ts, failed, timed_out, fastrand::f64()).max(earliest)
        });
        TaskResult {
            row: task.row,
            status,
            attempts: task.attempts,
            elapsed_ms: elapsed.as_millis().try_into().unwrap_or(u32::MAX),
            body,
            error,
            tag: self.tag.clone(),
            ts,
            corr_ts,
            task_id: task.id,
        }
    }
}
