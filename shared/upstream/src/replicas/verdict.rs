//! Turns the way that an attempt ended into evidence about its replica.

use std::io::ErrorKind;
use std::sync::Arc;

use resilience::{Ending, Outcome};

use super::evidence::{Record, Suspicion};
use super::replica::Replica;
use crate::{ErrorResponse, Fault};

/// What one attempt shows.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Verdict {
    /// The replica gave a proper response, even if that was a 404.
    Served,
    /// The request never arrived.
    Unsent(Suspicion),
    /// The fault may be the replica's or the request's. Only a sibling can tell which.
    Failed,
    /// The attempt ended for a reason of our own or the client's.
    Inconclusive,
}

/// The verdict, and what the breakers of the transport and of the scope should record.
pub(super) fn judge<R: ErrorResponse>(ending: &Ending<'_, Fault<R>>) -> (Verdict, [Outcome; 2]) {
    use Outcome::{Failure, Neutral, Success};

    match ending {
        Ending::Succeeded => (Verdict::Served, [Success, Success]),
        Ending::Failed(Fault::Status(response)) => {
            let verdict =
                if response.is_server_fault() { Verdict::Failed } else { Verdict::Served };
            (verdict, [Success, ending.outcome()])
        }
        Ending::Failed(Fault::Unreachable(cause)) => {
            let refuses =
                matches!(cause.kind(), ErrorKind::ConnectionRefused | ErrorKind::NotFound);
            let why = if refuses { Suspicion::Refusing } else { Suspicion::Unreachable };
            (Verdict::Unsent(why), [Failure, Neutral])
        }
        Ending::Failed(Fault::Disconnected(_) | Fault::Unusable(_)) => {
            (Verdict::Failed, [Failure, Neutral])
        }
        Ending::TimedOut | Ending::Failed(Fault::TimedOut) => (Verdict::Failed, [Neutral, Failure]),
        Ending::Outrun => (Verdict::Failed, [Neutral, Neutral]),
        Ending::Abandoned
        | Ending::Failed(Fault::Exhausted(_) | Fault::Oversized(_) | Fault::BadRequest(_)) => {
            (Verdict::Inconclusive, [Neutral, Neutral])
        }
    }
}

impl Replica {
    pub(super) fn record_success(&self, scope: Option<&str>) {
        if !self.standing.is_clean() {
            self.update_records(scope, |records| records.into_iter().for_each(Record::succeeded));
        }
    }

    /// It has taken a request, whatever came of that.
    pub(super) fn record_reached(&self) {
        if self.is_unreachable() {
            self.update_records(None, |[whole, _]| whole.suspicion = None);
        }
    }

    /// A sibling served the request that this replica failed.
    pub(super) fn record_outdone(&self, scope: Option<&str>, now: f64) {
        self.update_records(scope, |records| {
            for record in records {
                record.failed(None, now);
                record.suspect(Suspicion::Failing, now);
            }
        });
    }

    /// It failed a request that no sibling was given, so only its failure rate can tell.
    pub(super) fn record_lone_failure(&self, all: &[Arc<Self>], scope: Option<&str>, now: f64) {
        let siblings = all.iter().filter(|other| !std::ptr::eq(&***other, self));
        let siblings = siblings.filter(|other| other.is_healthy() && !other.is_unreachable());
        let rates =
            siblings.map(|other| other.standing.of(scope).map(|record| record.failure_rate));
        let best = rates.reduce(|[a, b], [c, d]| [a.min(c), b.min(d)]);
        self.update_records(scope, |records| {
            for (index, record) in records.into_iter().enumerate() {
                record.failed(best.map(|rates| rates[index]), now);
            }
        });
    }
}
