//! Decides which stored run a command continues.

use serde::{Deserialize, Serialize};

pub(crate) const ALREADY_RUNNING: &str =
    "another copy of this run is working now; wait for it to end, or stop it";

/// One start of a job, or one move of its source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub run_id: String,
    /// Format 1 did not record it.
    pub source: Option<String>,
}

/// Tells one run's results from another's.
#[derive(Clone, Debug, Default)]
pub struct Identity {
    /// Names the work. A run resumes the latest run of the same job and source.
    pub job: String,
    /// Where exactly the rows come from.
    pub source: String,
    /// Takes the job's latest run for this source's, although it was stored for another.
    pub source_moved: bool,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "these results belong to a run that read {stored}, but this command reads {given}. To add \
     results for other rows, set another writer.save_tag or pass --restart once. If these are the \
     same rows, pass --source-moved once"
)]
pub(crate) struct OtherSource {
    stored: String,
    given: String,
}

/// The entry to run under, from the job's `history`, oldest first. The caller stores it if the
/// history lacks it.
pub(crate) fn choose(
    history: &[Entry],
    identity: &Identity,
    new_id: &str,
    restart: bool,
) -> Result<Entry, OtherSource> {
    let entry =
        |run_id: &str| Entry { run_id: run_id.into(), source: Some(identity.source.clone()) };
    let Some(latest) = history.last().filter(|_| !restart) else { return Ok(entry(new_id)) };
    let own = history.iter().rfind(|entry| entry.source.as_ref() == Some(&identity.source));
    match (own, &latest.source) {
        (_, None) => Ok(entry(&latest.run_id)),
        _ if identity.source_moved => Ok(entry(&latest.run_id)),
        (Some(own), _) => Ok(own.clone()),
        (None, Some(stored)) => {
            Err(OtherSource { stored: stored.clone(), given: identity.source.clone() })
        }
    }
}
