//! The drill's load: the workload runner, with a source and a sink of the drill's own.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

use resilience::Retry;
use tokio::sync::Notify;
use workload::run::{Options, Page, Runner, Sink, Source, StoreError, TaskResult};
use workload::{Column, Kind, Row, Value};

use super::requests::DrillRequest;

const REQUESTS_A_SECOND: f64 = 300.0;

/// How many requests are sent in `time`.
pub(super) fn most_requests(time: Duration) -> i64 {
    (time.as_secs_f64() * REQUESTS_A_SECOND) as i64
}

/// How one request ended.
#[derive(Debug)]
pub(super) struct Outcome {
    pub(super) request: DrillRequest,
    pub(super) began: SystemTime,
    pub(super) ended: SystemTime,
    pub(super) status: u16,
    /// The body or the error, unless it is the right answer.
    pub(super) complaint: Option<String>,
}

pub(super) struct Traffic {
    pub(super) outcomes: Receiver<Outcome>,
    stop: Arc<Notify>,
    runner: JoinHandle<()>,
}

fn request_for(seed: u64, row: &Row) -> DrillRequest {
    let Value::Integer(number) = row.values[0] else { unreachable!("the source gives integers") };
    DrillRequest::new(seed, number)
}

/// The numbers from 1 up to a bound.
struct Numbers(i64);

impl Source for Numbers {
    async fn columns(&mut self) -> Result<Vec<Column>, StoreError> {
        Ok(vec![Column::new("id", Kind::Integer)])
    }

    async fn page(&mut self, page: Page<'_>) -> Result<Vec<Row>, StoreError> {
        let after = if let Some(Value::Integer(after)) = page.after { *after } else { 0 };
        Ok((after + 1..=self.0).take(page.limit).map(|number| vec![number.into()].into()).collect())
    }
}

struct Checker {
    seed: u64,
    outcomes: Sender<Outcome>,
}

impl Sink for Checker {
    async fn save(&self, results: &[TaskResult]) -> Result<(), StoreError> {
        for TaskResult { row, status, elapsed_ms, body, error, ts, .. } in results {
            let (request, ended) = (
                request_for(self.seed, row),
                SystemTime::UNIX_EPOCH + ts.as_duration().unsigned_abs(),
            );
            let said = body.as_ref().or(error.as_ref()).cloned().unwrap_or_default();
            let complaint = (*status != 200 || !request.is_right(&said)).then_some(said);
            let began = ended - Duration::from_millis((*elapsed_ms).into());
            let _ =
                self.outcomes.send(Outcome { request, began, ended, status: *status, complaint });
        }
        Ok(())
    }
}

impl Traffic {
    /// It ends by itself after `requests`, if it has not been stopped.
    pub(super) fn start(gateway: String, seed: u64, requests: i64) -> Self {
        let (stop, (sender, outcomes)) = (Arc::new(Notify::new()), mpsc::channel());
        let stopped = stop.clone();
        let runner = thread::spawn(move || {
            let options = Options {
                rate: Some(REQUESTS_A_SECOND),
                retry: Retry::attempts(1),
                breaker: None,
                batch_size: 30,
                attempt_timeout: Duration::from_secs(30),
                ..Options::default()
            };
            let numbers = Numbers(requests);
            let request = move |row: &Row| Ok(request_for(seed, row).to_http());
            let runner = Runner::new(
                numbers,
                gateway.parse().expect("a URL"),
                request,
                Checker { seed, outcomes: sender },
            );
            let run = runner.options(options).run_until(stopped.notified());
            actix_web::rt::System::new().block_on(run).expect("the runner ends well");
        });
        Self { outcomes, stop, runner }
    }

    /// The outcomes that have not been taken yet.
    pub(super) fn stop(self) -> Vec<Outcome> {
        self.stop.notify_one();
        self.runner.join().expect("the runner ends");
        self.outcomes.into_iter().collect()
    }
}
