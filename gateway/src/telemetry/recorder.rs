//! The instruments that requests are recorded with.

use std::fmt::Display;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use chassis::metrics::{Counter, HttpMetrics, Metrics};
use parking_lot::Mutex;
use resilience::LimitedLog;
use upstream::Tracer;

use super::failures::Failures;

/// What all workers share.
pub(crate) struct Telemetry {
    pub(crate) failures: Failures,
    pub(super) failure_log: LimitedLog,
    metrics: Metrics,
    tracer: Option<Tracer>,
    in_flight: Arc<Mutex<Vec<Arc<InFlight>>>>,
    unreadable: Counter,
    unreadable_log: LimitedLog,
}

/// One worker's requests in flight. Each has its own cache line, so that workers do not contend.
#[derive(Default)]
#[repr(align(64))]
pub(super) struct InFlight(AtomicU64);

impl InFlight {
    /// Only its own worker writes it, so it needs no atomic addition.
    pub(super) fn add(&self, change: i64) {
        self.0.store(self.0.load(Relaxed).wrapping_add_signed(change), Relaxed);
    }
}

/// One worker's instruments.
pub(crate) struct Recorder {
    pub(super) shared: Arc<Telemetry>,
    pub(super) requests: HttpMetrics,
    pub(super) in_flight: Arc<InFlight>,
}

impl Telemetry {
    pub(crate) fn new(metrics: &Metrics, tracer: Option<Tracer>) -> Arc<Self> {
        let in_flight: Arc<Mutex<Vec<Arc<InFlight>>>> = Arc::default();
        let workers = in_flight.clone();
        let help = "Requests and tunnels whose response has not ended";
        metrics.observe_level("http_requests_in_flight", help, move || {
            workers.lock().iter().map(|worker| worker.0.load(Relaxed)).sum()
        });
        let help = "Requests and TLS handshakes that could not be read, or did not arrive in time";
        Arc::new(Self {
            failures: Failures::default(),
            failure_log: LimitedLog::new(),
            metrics: metrics.clone(),
            tracer,
            in_flight,
            unreadable: metrics.counter("unreadable_requests", help, &[]),
            unreadable_log: LimitedLog::new(),
        })
    }

    pub(crate) fn recorder(self: &Arc<Self>) -> Recorder {
        let in_flight = Arc::<InFlight>::default();
        self.in_flight.lock().push(in_flight.clone());
        Recorder { shared: self.clone(), requests: HttpMetrics::new(&self.metrics), in_flight }
    }
}

impl Recorder {
    pub(crate) fn tracer(&self) -> Option<&Tracer> {
        self.shared.tracer.as_ref()
    }

    /// Records a request that never got as far as a route. `status` is the one that it was sent.
    pub(crate) fn unreadable(
        &self,
        client: IpAddr,
        status: Option<u16>,
        cause: impl Display,
        access_log: bool,
    ) {
        self.shared.unreadable.increment();
        if let Some(status) = status {
            self.requests.record(
                super::record::UNMATCHED,
                "OTHER",
                status,
                Default::default(),
                None,
            );
        }
        let message = format_args!("{client} sent a request that could not be read: {cause}");
        match access_log {
            true => log::info!(target: "access", status = status.unwrap_or_default(); "{message}"),
            false => self.shared.unreadable_log.warn(message),
        }
    }
}
