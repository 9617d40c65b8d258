//! Remembers which results failed, for an `insert.sql` that does not store `status` and `error`.

use std::cell::Cell as Flag;

use super::{backend::Backend, call::Insert, cell::Cell, flavor::Described};
use crate::run::{StoreError, TaskResult};

const FAILURES: &str = "workload_failures";

/// It only grows. A task has failed if it has rows here, and none of them is a success.
pub(super) struct FailureLog {
    /// The table is made at the first failure, so a run that has none needs no right to make it.
    exists: Flag<bool>,
}

impl FailureLog {
    pub(super) async fn open(backend: &Backend) -> Result<Self, StoreError> {
        Ok(Self { exists: backend.exists(FAILURES).await?.into() })
    }

    pub(super) async fn failed(
        &self,
        backend: &Backend,
        ids: &[&str],
    ) -> Result<Vec<String>, StoreError> {
        if self.exists.get() { backend.failed(FAILURES, ids).await } else { Ok(Vec::new()) }
    }

    /// Call this before `results` are saved, so that no crash can hide a failure.
    pub(super) async fn note_failures(
        &self,
        backend: &Backend,
        results: &[TaskResult],
    ) -> Result<(), StoreError> {
        self.append(backend, results.iter().filter(|result| result.is_failed())).await
    }

    /// Call this after `results` are saved.
    pub(super) async fn note_recoveries(
        &self,
        backend: &Backend,
        results: &[TaskResult],
    ) -> Result<(), StoreError> {
        let good = || results.iter().filter(|result| !result.is_failed());
        let ids: Vec<_> = good().map(|result| &*result.task_id).collect();
        let noted: std::collections::HashSet<_> =
            self.failed(backend, &ids).await?.into_iter().collect();
        self.append(backend, good().filter(|result| noted.contains(&result.task_id))).await
    }

    async fn append(
        &self,
        backend: &Backend,
        results: impl Iterator<Item = &TaskResult>,
    ) -> Result<(), StoreError> {
        let rows: Vec<_> = results
            .map(|result| {
                let error =
                    result.error.as_ref().map_or(Cell::Null, |_| Cell::Text("failed".into()));
                vec![
                    Cell::Text((&result.task_id).into()),
                    Cell::Integer(result.status.into()),
                    error,
                ]
            })
            .collect();
        if rows.is_empty() {
            return Ok(());
        }
        let columns = &["task_id", "status", "error"].map(|name| Described {
            name: name.into(),
            type_name: backend.flavor().result_type(name, false),
        });
        if !self.exists.get() && !backend.exists(FAILURES).await? {
            backend.create(FAILURES, columns, "task_id").await?;
        }
        self.exists.set(true);
        backend.insert(Insert { table: FAILURES, columns, statement: None, rows: &rows }).await
    }
}
