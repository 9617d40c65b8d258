use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use actix_web::http::StatusCode;
use actix_web::{HttpResponse, web};
use resilience::Redis;
use serde::Serialize;

use crate::metrics::BreakerSource;

type RedisSource = OnceLock<Box<dyn Fn() -> Option<Redis> + Send + Sync>>;

/// The two probes. An open breaker shows in both and fails neither: a restart would not mend it.
#[derive(Clone)]
pub struct Health {
    service: &'static str,
    stopping: Arc<AtomicBool>,
    prepared: Arc<OnceLock<Box<dyn Fn() -> bool + Send + Sync>>>,
    redis: Arc<RedisSource>,
    pub(crate) breakers: BreakerSource,
}

#[derive(Serialize)]
struct Report {
    /// `UP`, or `DOWN` from the readiness probe of a process that is stopping or not yet prepared.
    status: &'static str,
    service: &'static str,
    breakers: Vec<BreakerReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    redis: Option<RedisReport>,
}

#[derive(Serialize)]
struct RedisReport {
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

#[derive(Serialize)]
struct BreakerReport {
    name: String,
    state: &'static str,
}

impl Health {
    pub(crate) fn new(service: &'static str, breakers: BreakerSource) -> Self {
        let (stopping, prepared, redis) = Default::default();
        Self { service, stopping, prepared, redis, breakers }
    }

    pub(crate) fn begin_stopping(&self) {
        self.stopping.store(true, Ordering::Relaxed);
    }

    /// Readiness fails unless `prepared` holds. Only the first condition that is given counts.
    pub fn ready_only_if(&self, prepared: impl Fn() -> bool + Send + Sync + 'static) {
        let _ = self.prepared.set(Box::new(prepared));
    }

    /// Shows why the Redis that `current` gives is failing. Readiness fails while that Redis has
    /// only ever refused the credentials or the certificate, which stops a bad rollout. A later
    /// failure leaves it alone, as every replica would fail together and each works without Redis.
    pub fn watch_redis(&self, current: impl Fn() -> Option<Redis> + Send + Sync + 'static) {
        if self.redis.set(Box::new(current)).is_ok() {
            actix_web::rt::spawn(connect_redis(Arc::downgrade(&self.redis)));
        }
    }

    fn redis(&self) -> Option<Redis> {
        self.redis.get().and_then(|current| current())
    }

    /// The answer to `/health/live`.
    pub fn live(&self) -> HttpResponse {
        self.report(StatusCode::OK, "UP")
    }

    /// The answer to `/health/ready`.
    pub fn ready(&self) -> HttpResponse {
        let unprepared = self.prepared.get().is_some_and(|prepared| !prepared());
        let misconfigured = self.redis().is_some_and(|redis| redis.is_misconfigured());
        if unprepared || misconfigured || self.stopping.load(Ordering::Relaxed) {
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
        let redis = self.redis().map(|redis| {
            let error = redis.failure().map(|failure| failure.to_string());
            RedisReport { status: if error.is_some() { "DOWN" } else { "UP" }, error }
        });
        let report = Report { status, service: self.service, breakers: breakers.collect(), redis };
        HttpResponse::build(code).json(report)
    }
}

/// A process that is not ready gets no requests, so none would show that Redis accepts it now.
async fn connect_redis(source: Weak<RedisSource>) {
    while let Some(redis) = source.upgrade().map(|source| source.get().and_then(|get| get())) {
        if let Some(redis) = redis.filter(|redis| !redis.has_connected()) {
            // The failure is logged and kept for the probes.
            let _ = redis.connect().await;
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
