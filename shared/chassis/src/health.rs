use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use actix_web::http::StatusCode;
use actix_web::{HttpResponse, web};
use serde::Serialize;

use crate::metrics::BreakerSource;

/// The two probes. An open breaker shows in both and fails neither: a restart would not mend it.
#[derive(Clone)]
pub struct Health {
    service: &'static str,
    stopping: Arc<AtomicBool>,
    prepared: Arc<OnceLock<Box<dyn Fn() -> bool + Send + Sync>>>,
    pub(crate) breakers: BreakerSource,
}

#[derive(Serialize)]
struct Report {
    /// `UP`, or `DOWN` from the readiness probe of a process that is stopping or not yet prepared.
    status: &'static str,
    service: &'static str,
    breakers: Vec<BreakerReport>,
}

#[derive(Serialize)]
struct BreakerReport {
    name: String,
    state: &'static str,
}

impl Health {
    pub(crate) fn new(service: &'static str, breakers: BreakerSource) -> Self {
        Self { service, stopping: Arc::default(), prepared: Arc::default(), breakers }
    }

    pub(crate) fn begin_stopping(&self) {
        self.stopping.store(true, Ordering::Relaxed);
    }

    /// Readiness fails unless `prepared` holds. Only the first condition that is given counts.
    pub fn ready_only_if(&self, prepared: impl Fn() -> bool + Send + Sync + 'static) {
        let _ = self.prepared.set(Box::new(prepared));
    }

    /// The answer to `/health/live`.
    pub fn live(&self) -> HttpResponse {
        self.report(StatusCode::OK, "UP")
    }

    /// The answer to `/health/ready`.
    pub fn ready(&self) -> HttpResponse {
        let unprepared = self.prepared.get().is_some_and(|prepared| !prepared());
        if unprepared || self.stopping.load(Ordering::Relaxed) {
            return self.report(StatusCode::SERVICE_UNAVAILABLE, "DOWN");
        }
        self.live()
    }

    /// Adds both probes.
    pub fn routes(&self, routes: &mut web::ServiceConfig) {
        let probes =
            [("/health/live", Self::live as fn(&Self) -> _), ("/health/ready", Self::ready)];
        for (path, probe) in probes {
            let health = self.clone();
            routes.service(web::resource(path).get(move || std::future::ready(probe(&health))));
        }
    }

    fn report(&self, code: StatusCode, status: &'static str) -> HttpResponse {
        let breakers = self.breakers.all().into_iter().map(|breaker| BreakerReport {
            name: breaker.name().to_owned(),
            state: breaker.state().as_str(),
        });
        let report = Report { status, service: self.service, breakers: breakers.collect() };
        HttpResponse::build(code).json(report)
    }
}
