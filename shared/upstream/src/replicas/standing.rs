//! Shares a replica's [`Record`]s between threads. A replica with a clean record takes no lock.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::evidence::{Candidate, Record, Suspicion};

#[derive(Debug, Default)]
pub(super) struct Standing {
    has_records: AtomicBool,
    records: Mutex<Records>,
}

#[derive(Debug, Default)]
struct Records {
    whole: Record,
    /// A replica can fail one route and serve the rest. Scopes come from the gateway's file, so
    /// their number is bounded.
    by_scope: foldhash::HashMap<Box<str>, Record>,
}

impl Standing {
    /// The record of the whole replica and that of `scope`.
    pub(super) fn of(&self, scope: Option<&str>) -> [Record; 2] {
        if !self.has_records.load(Relaxed) {
            return Default::default();
        }
        let records = self.records.lock();
        let scoped = scope.and_then(|scope| records.by_scope.get(scope));
        [records.whole, scoped.copied().unwrap_or_default()]
    }

    pub(super) fn is_clean(&self) -> bool {
        !self.has_records.load(Relaxed)
    }

    /// Changes the same two records. Gives the whole replica's suspicion before and after.
    pub(super) fn update(
        &self,
        scope: Option<&str>,
        change: impl FnOnce([&mut Record; 2]),
    ) -> [Option<Suspicion>; 2] {
        let Records { whole, by_scope } = &mut *self.records.lock();
        let before = whole.suspicion;
        let known = scope.and_then(|scope| by_scope.remove_entry(scope));
        let (key, mut scoped) =
            known.map_or((None, Record::default()), |(key, it)| (Some(key), it));
        change([whole, &mut scoped]);
        if let Some(scope) = scope.filter(|_| !scoped.is_clean()) {
            by_scope.insert(key.unwrap_or_else(|| scope.into()), scoped);
        }
        self.has_records.store(!whole.is_clean() || !by_scope.is_empty(), Relaxed);
        [before, whole.suspicion]
    }

    /// If the replica is suspected and a trial is due, makes this request that trial.
    pub(super) fn claim_trial(&self, scope: Option<&str>, candidate: Candidate, now: f64) -> bool {
        let mut claimed = false;
        if self.of(scope).iter().any(|record| record.suspicion.is_some()) {
            self.update(scope, |[whole, scoped]| {
                // Both are offered, since each counts the requests that passed it by.
                claimed = whole.offer_trial(candidate, now) & scoped.offer_trial(candidate, now);
                if claimed {
                    whole.begin_trial(now);
                    scoped.begin_trial(now);
                }
            });
        }
        claimed
    }

    pub(super) fn retain_scopes(&self, keep: impl Fn(&str) -> bool) {
        self.records.lock().by_scope.retain(|scope, _| keep(scope));
    }
}
