use std::{collections::VecDeque, sync::Arc};

use jiff::Timestamp;
use parking_lot::Mutex;
use resilience::{CircuitBreaker, EventKind, Outcome, Transition};
use serde::Serialize;
use utoipa::ToSchema;

use crate::routes::Time;

const KEPT: usize = 100;

/// A breaker's latest events.
pub(super) struct EventLog {
    breaker: String,
    events: Arc<Mutex<VecDeque<(Timestamp, EventKind)>>>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct BreakerEvent {
    circuit_breaker_name: String,
    /// `SUCCESS`, `ERROR`, `IGNORED_ERROR`, `NOT_PERMITTED`, `STATE_TRANSITION` or `RESET`.
    r#type: &'static str,
    creation_time: Time,
    error_message: Option<&'static str>,
    duration_in_ms: Option<u64>,
    /// Such as `CLOSED_TO_OPEN`.
    state_transition: Option<String>,
}

impl EventLog {
    pub(super) fn of(breaker: &CircuitBreaker) -> Self {
        let log = Self { breaker: breaker.name().into(), events: Arc::default() };
        let events = log.events.clone();
        breaker.on_event(move |event| {
            let mut events = events.lock();
            if events.len() == KEPT {
                events.pop_front();
            }
            events.push_back((Timestamp::now() - event.age, event.kind));
        });
        log
    }

    /// Oldest first; all of them, or those of one type.
    pub(super) fn latest(&self, kind: Option<&str>) -> Vec<BreakerEvent> {
        let mut events = Vec::from(self.events.lock().clone());
        events.sort_by_key(|(time, _)| *time);
        let described = events.into_iter().map(|(time, kind)| self.describe(time, kind));
        described
            .filter(|event| kind.is_none_or(|kind| kind.eq_ignore_ascii_case(event.r#type)))
            .collect()
    }

    fn describe(&self, creation_time: Timestamp, kind: EventKind) -> BreakerEvent {
        let (r#type, error_message) = match kind {
            EventKind::Call(Outcome::Success, _) => ("SUCCESS", None),
            EventKind::Call(Outcome::Failure, _) => ("ERROR", Some("the call failed")),
            EventKind::Call(Outcome::Neutral, _) => ("IGNORED_ERROR", Some("the call was refused")),
            EventKind::Rejected => ("NOT_PERMITTED", None),
            EventKind::Transition(_) => ("STATE_TRANSITION", None),
            EventKind::Reset => ("RESET", None),
        };
        BreakerEvent {
            circuit_breaker_name: self.breaker.clone(),
            r#type,
            creation_time: Time(creation_time.as_millisecond()),
            error_message,
            duration_in_ms: match kind {
                EventKind::Call(_, took) => took.as_millis().try_into().ok(),
                _ => None,
            },
            state_transition: match kind {
                EventKind::Transition(Transition { from, to }) => Some(format!("{from}_TO_{to}")),
                _ => None,
            },
        }
    }
}
