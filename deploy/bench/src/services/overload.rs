//! A route that is offered twice what lies behind it can take.

use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{FairMutex, Mutex};
use testkit::{Answer, Postgres, Upstream, free_port, tempdir};
use workload::load::{Plan, Ramp, Scenario, offer};
use workload::{FailureKind, HeaderName, Method, Request};

use crate::report::{Report, shown};
use crate::rig::{Server, built};

const CONTENT_TYPE: HeaderName = HeaderName::from_static("content-type");
const SECONDS: u64 = 10;
/// A caller's patience: an answer after it does not count as served.
const PATIENCE: Duration = Duration::from_secs(3);

/// A request's status, if it got one, its latency, and when it ended.
type Seen = (Option<u16>, Duration, Instant);

struct Load {
    request: fn(u64) -> Request,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Scenario for Load {
    fn fill(&self, _: u64, request: &mut Request) {
        *request = (self.request)(fastrand::u64(..));
    }

    fn observe(&self, _: &Request, outcome: Result<u16, FailureKind>, latency: Duration) {
        self.seen.lock().push((outcome.ok(), latency, Instant::now()));
    }
}

/// Over the second half of a run: requests served a second, the p99 of refusals in ms, and how
/// many were neither served nor refused.
fn measure(url: &str, request: fn(u64) -> Request, rate: Option<f64>) -> (f64, f64, usize) {
    let plan = Plan {
        url: url.parse().expect("a URL"),
        count: None,
        duration: Some(Duration::from_secs(SECONDS)),
        concurrency: if rate.is_some() { 4000 } else { 64 },
        rate: rate.map(|rate| Ramp { from: rate, to: rate }),
        timeout: PATIENCE,
        grace: PATIENCE,
        threads: 1,
    };
    let (seen, half) = (Arc::default(), Duration::from_secs(SECONDS / 2));
    let settled = Instant::now() + half..Instant::now() + half * 2;
    let load = offer(
        plan,
        Load { request, seen: Arc::clone(&seen) },
        std::future::pending(),
        |_, _, _| (),
    );
    actix_web::rt::System::new().block_on(load).expect("the load runs");
    let mut seen = std::mem::take(&mut *seen.lock());
    seen.retain(|(.., ended)| settled.contains(ended));
    seen.sort();
    let with = |wanted| {
        seen.iter()
            .filter(move |(status, ..)| *status == Some(wanted))
            .map(|(_, latency, _)| latency)
    };
    let (served, refused) = (with(200).count(), with(503).count());
    let refusal =
        with(503).nth(refused * 99 / 100).map_or(0.0, |latency| latency.as_secs_f64() * 1e3);
    (served as f64 / half.as_secs_f64(), refusal, seen.len() - served - refused)
}

fn judge(report: &mut Report, what: &str, url: &str, request: fn(u64) -> Request) {
    let (peak, ..) = measure(url, request, None);
    let (served, refusal, lost) = measure(url, request, Some(2.0 * peak));
    report.judged(
        &format!("Offered twice what {what} can take"),
        format!(
            "serves {} ({:.0}%); refuses in {} at p99; {lost} neither",
            shown(served, "/s"),
            served / peak * 100.0,
            shown(refusal, "ms")
        ),
        format!("peak {}", shown(peak, "/s")),
        (
            "at least 80%; under 100 ms; none".into(),
            served >= 0.8 * peak && refusal < 100.0 && lost == 0,
        ),
    );
}

pub(super) fn run(report: &mut Report) {
    slow_upstream(report);
    slow_database(report);
}

/// Behind a gateway with `adaptive: true`, as in the stack, a server that takes one request at a time, in order,
/// and finishes each even if its caller has left.
fn slow_upstream(report: &mut Report) {
    let desk = FairMutex::new(());
    let upstream = Upstream::start(move |_| {
        let _turn = desk.lock();
        std::thread::sleep(Duration::from_millis(2));
        Answer::status(200)
    });
    let (folder, port) = (tempdir().expect("a folder"), free_port());
    let file = folder.path().join("gateway.yaml");
    let listeners = format!("listen: 127.0.0.1:{port}\nadmin: 127.0.0.1:{}\n", free_port());
    let routes = format!(
        "upstreams: {{slow: {{servers: ['{}'], adaptive: true}}}}\nroutes: [{{path: /*, upstream: slow}}]",
        upstream.url()
    );
    std::fs::write(&file, listeners + &routes).expect("a file");
    let gateway = Server::on(port, Command::new(built("gateway")).arg("--config").arg(file));
    judge(report, "a slow upstream", &gateway.url(""), |_| Request::get("/"));
}

/// A trigger makes PostgreSQL, and not this machine's cores, the limit.
fn slow_database(report: &mut Report) {
    let postgres = Postgres::start();
    let stack = super::stack(&[("DATABASE_URL", &postgres.url())]);
    postgres.query(
        "CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.001); RETURN NEW; END';
         CREATE TRIGGER dawdle BEFORE INSERT ON postings FOR EACH ROW EXECUTE FUNCTION dawdle()",
    );
    judge(report, "the database", &stack.http(8080).url(), |id| Request {
        method: Method::POST,
        target: "/banking/fundTransfer/newFundTransferRequest".into(),
        headers: vec![(CONTENT_TYPE, "application/json".into())],
        body: format!(
            r#"{{"transactionId":"{id}","accountFrom":"1001","accountTo":"1003","amount":1}}"#
        ),
        raw_body: None,
    });
}
