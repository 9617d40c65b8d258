//! A row for each run that has been started: its job and source, its id, and its number in the job.

use std::cell::RefCell;

use jiff::Timestamp;

use super::{
    backend::Backend,
    call::{Insert, Parameter, Query},
    cell::Cell,
    flavor::Described,
    statement::Statement,
};
use crate::{
    Kind, Value,
    run::StoreError,
    run_history::{Entry, Identity, choose},
};

const RUNS: &str = "workload_runs";
/// The source follows the job in one column, so a table of format 1 needs no change, which only its
/// owner could make. A row of format 1 has the job alone.
const BEFORE_SOURCE: &str = " | from ";

/// The id of the run to continue, or `new_id`, which is then stored.
pub(super) async fn run_id(
    backend: &Backend,
    identity: &Identity,
    new_id: &str,
    restart: bool,
) -> Result<String, StoreError> {
    let flavor = backend.flavor();
    let columns = &[("job", "tag"), ("run_id", "tag"), ("number", "attempts"), ("started", "ts")]
        .map(|(name, like)| Described {
            name: name.into(),
            type_name: flavor.result_type(like, false),
        });
    let history = match history(backend, &identity.job, &columns[0].type_name).await {
        Err(StoreError::Fatal(_)) => {
            backend.create(RUNS, columns, "(job, number)").await.map(|()| Vec::new())?
        }
        history => history?,
    };
    let chosen = choose(&history, identity, new_id, restart);
    let chosen = chosen.map_err(|why| StoreError::Fatal(why.to_string()))?;
    if !history.contains(&chosen) {
        let job = [&identity.job, BEFORE_SOURCE, &identity.source].concat();
        let number = Value::Integer(history.len() as i64 + 1);
        let row =
            [Value::Text(job), (&*chosen.run_id).into(), number, flavor.time(Timestamp::now())];
        let rows = &[row.iter().map(Cell::from).collect()];
        backend.insert(Insert { table: RUNS, columns, statement: None, rows }).await?;
    }
    Ok(chosen.run_id)
}

async fn history(backend: &Backend, job: &str, type_name: &str) -> Result<Vec<Entry>, StoreError> {
    let sql = format!(
        "SELECT job, run_id, number FROM {RUNS} \
         WHERE substr(job, 1, length(:job)) = :job ORDER BY number"
    );
    let (statement, history) =
        (&Statement::parse(&sql, backend.flavor()), RefCell::new(Vec::new()));
    let parameters = &[Parameter { name: "job", value: job.into(), type_name }];
    let outputs = &["job", "run_id"].map(|name| (name.to_owned(), Kind::Text));
    let keep = |row: Vec<Value>| {
        let stored = row[0].text();
        let source = match stored.strip_prefix(job) {
            Some("") => None,
            Some(rest) if rest.starts_with(BEFORE_SOURCE) => {
                Some(rest[BEFORE_SOURCE.len()..].into())
            }
            _ => return,
        };
        history.borrow_mut().push(Entry { run_id: row[1].text().into(), source });
    };
    backend.query(Query { statement, parameters, outputs }, &keep).await?;
    Ok(history.take())
}
