//! A runner made of parts that are not the command's.

use std::{
    cell::{Cell, RefCell},
    collections::HashSet,
};

use testkit::Upstream;
use workload::{
    Column, Kind, Request, Response, Row, Value,
    run::{Options, Page, Runner, Sink, Source, StoreError, TaskResult},
};

use crate::rig::echo;

struct Numbers;

impl Source for Numbers {
    async fn columns(&mut self) -> Result<Vec<Column>, StoreError> {
        Ok(vec![Column::new("id", Kind::Integer)])
    }

    async fn page(&mut self, page: Page<'_>) -> Result<Vec<Row>, StoreError> {
        let after = if let Some(Value::Integer(after)) = page.after { *after } else { 0 };
        Ok((after + 1..=20).take(page.limit).map(|id| vec![id.into()].into()).collect())
    }
}

/// Its first commit succeeds, but the answer is lost.
#[derive(Default)]
struct Forgetful {
    results: RefCell<Vec<TaskResult>>,
    has_failed: Cell<bool>,
}

impl Sink for &Forgetful {
    async fn held(&self, _: &[&str]) -> Result<HashSet<String>, StoreError> {
        Ok(self.results.borrow().iter().map(|result| result.task_id.clone()).collect())
    }

    async fn save(&self, results: &[TaskResult]) -> Result<(), StoreError> {
        self.results.borrow_mut().extend_from_slice(results);
        if self.has_failed.replace(true) {
            Ok(())
        } else {
            Err(StoreError::Unavailable("lost".into()))
        }
    }
}

#[tokio::test]
async fn a_commit_whose_answer_is_lost_is_not_repeated() {
    let (api, sink) = (Upstream::start(echo), Forgetful::default());
    let build = |row: &Row| Ok(Request::get(format!("/{}", row.values[0].text())));
    let map = |_: &Row, response: Response| {
        Some(response.into_text()).filter(|text| text != "/7").ok_or("unlucky".to_owned())
    };
    let runner = Runner::new(Numbers, api.url().parse().unwrap(), build, &sink).mapper(map);
    let options = Options { page_size: 3, batch_size: 4, workers: 2, ..Options::default() };
    let summary = runner.options(options).run().await.unwrap();
    assert_eq!((summary.requests, summary.saved, summary.failed), (20, 20, 1));
    let bodies: Vec<_> = sink
        .results
        .take()
        .into_iter()
        .map(|result| result.body.or(result.error).unwrap())
        .collect();
    assert!(
        bodies.len() == 20
            && ["/20", "unlucky"].iter().all(|body| bodies.contains(&body.to_string()))
    );
}
