//! A row for each run that has been started: its job, its id, and its number within the job.

use jiff::Timestamp;

use super::{
    backend::{Backend, Insert, Parameter},
    cell::Cell,
    flavor::Described,
};
use crate::{Value, run::StoreError};

const RUNS: &str = "workload_runs";

/// The id of the latest run of `job`. If there is none, or to start `afresh`, it stores `new_id`.
pub(super) async fn run_id(
    backend: &Backend,
    job: &str,
    new_id: &str,
    afresh: bool,
) -> Result<String, StoreError> {
    let flavor = backend.flavor();
    let columns = &[("job", "tag"), ("run_id", "tag"), ("number", "attempts"), ("started", "ts")]
        .map(|(name, like)| Described {
            name: name.into(),
            type_name: flavor.result_type(like, false),
        });
    let of_job = [Parameter { name: "job", value: job.into(), type_name: &columns[0].type_name }];
    let sql = format!("SELECT run_id AS found FROM {RUNS} WHERE job = :job ORDER BY number");
    let mut runs = match backend.texts(&sql, &of_job).await {
        Err(StoreError::Fatal(_)) => {
            backend.create(RUNS, columns, "(job, number)").await.map(|()| Vec::new())?
        }
        runs => runs?,
    };
    let number = Value::Integer(runs.len() as i64 + 1);
    if let Some(latest) = runs.pop().filter(|latest| !afresh || latest == new_id) {
        return Ok(latest);
    }
    let row = [job.into(), new_id.into(), number, flavor.time(Timestamp::now())];
    let rows = &[row.iter().map(Cell::from).collect()];
    backend.insert(Insert { table: RUNS, columns, statement: None, rows }).await?;
    Ok(new_id.into())
}
