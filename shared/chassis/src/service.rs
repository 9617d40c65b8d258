use std::future::ready;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use actix_web::dev::Server;
use actix_web::http::header::ContentType;
use actix_web::middleware::from_fn;
use actix_web::web::{self, Bytes, ServiceConfig};
use actix_web::{App, HttpResponse};
use client::Tracer;
use resilience::{CircuitBreaker, Redis, Transition};

use crate::body::BodyBudget;
use crate::connection_memory::ConnectionMemory;
use crate::metrics::{BreakerSource, HttpMetrics, Metrics};
use crate::middleware::RequestMiddleware;
use crate::settings::ServerSettings;
use crate::traces::Traces;
use crate::{Env, Health, Running, STALLED_READER, StartError, listen, logs, openapi};

const DEFAULT_DEADLINE: Duration = Duration::from_secs(10);

/// A service that is being put together. Build shared state, then call [`Service::start`].
pub struct Service {
    name: &'static str,
    settings: ServerSettings,
    port: u16,
    deadline: Duration,
    metrics: Metrics,
    health: Health,
    traces: Option<Traces>,
    openapi: utoipa::openapi::OpenApi,
}

impl Service {
    /// Reads the common variables and starts the logs. Metrics are prefixed with the name.
    pub fn new(name: &'static str, default_port: u16, env: &Env) -> Result<Self, StartError> {
        let prefix = name.replace('-', "_");
        Self::with_settings(name, &prefix, default_port, ServerSettings::from_env(env)?)
    }

    /// For a service that also takes some of these settings from a file.
    pub fn with_settings(
        name: &'static str,
        metrics_prefix: &str,
        default_port: u16,
        settings: ServerSettings,
    ) -> Result<Self, StartError> {
        logs::init(name, settings.log_level.unwrap_or_default(), settings.log_encoding);
        let metrics = Metrics::new(metrics_prefix, &settings.environment)?;
        let traces = settings.traces.as_ref().map(|traces| Traces::export(name, traces));
        Ok(Self {
            name,
            port: settings.port.unwrap_or(default_port),
            deadline: DEFAULT_DEADLINE,
            health: Health::new(name, BreakerSource::observed_by(&metrics)),
            traces: traces.transpose()?,
            metrics,
            settings,
            openapi: Default::default(),
        })
    }

    /// The name that it was made with.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// This instance's registry.
    pub fn metrics(&self) -> &Metrics {
        &self.metrics
    }

    /// This instance's probes.
    pub fn health(&self) -> &Health {
        &self.health
    }

    /// Present when traces are exported.
    pub fn tracer(&self) -> Option<Tracer> {
        self.traces.as_ref().map(Traces::tracer)
    }

    /// Shows breakers in the probes and the metrics, and logs their changes of state.
    pub fn watch<'a>(&self, breakers: impl IntoIterator<Item = &'a CircuitBreaker>) {
        let breakers: Vec<_> = breakers.into_iter().cloned().collect();
        for breaker in &breakers {
            breaker.on_transition(|name, Transition { from, to }| {
                log::warn!("the breaker {name} went from {} to {}", from.as_str(), to.as_str());
            });
        }
        self.watch_changing(move || breakers.clone());
    }

    /// Shows, in the probes and the metrics, breakers that come and go.
    pub fn watch_changing(&self, list: impl Fn() -> Vec<CircuitBreaker> + Send + Sync + 'static) {
        self.health.breakers.add(list);
    }

    /// Shows the state of Redis in the probes and the metrics.
    pub fn watch_redis(&self, redis: Option<Redis>) {
        let breakers: Vec<_> = redis.iter().map(|redis| redis.breaker().clone()).collect();
        self.watch_changing(move || breakers.clone());
        self.health.watch_redis(move || redis.clone());
    }

    /// The longest that a request may take, reading its body included; 10 s unless set.
    /// A caller can only shorten it.
    #[must_use]
    pub fn deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    /// Serves `document`, with the errors that every route shares, at `/openapi.json`.
    #[must_use]
    pub fn openapi(self, document: utoipa::openapi::OpenApi) -> Self {
        Self { openapi: openapi::complete(document), ..self }
    }

    /// Listens, and serves `routes` beside the probes, the metrics and the API description.
    ///
    /// `routes` runs once per worker: build breakers, limiters and caches before, not in it.
    pub fn start(
        self,
        routes: impl Fn(&mut ServiceConfig) + Send + Sync + 'static,
    ) -> Result<Running, StartError> {
        self.serve(Arc::new(routes))
    }

    /// Not generic, so that actix's server is compiled once and not again for each service.
    fn serve(
        self,
        routes: Arc<dyn Fn(&mut ServiceConfig) + Send + Sync>,
    ) -> Result<Running, StartError> {
        let failed = |error: std::io::Error| StartError::other("server", error);
        let listener = listen(&self.settings.host, self.port, STALLED_READER)?;
        let address = listener.local_addr().map_err(failed)?;
        let document = self.openapi.to_json().map_err(|error| StartError::other("OpenAPI", error));
        let document = Bytes::from(document?);
        let budget = BodyBudget::megabytes(self.settings.body_budget_mb);
        let (metrics, health) = (self.metrics.clone(), self.health.clone());
        let (tracer, deadline) = (self.tracer(), self.deadline);
        let app = move || {
            let middleware = Rc::new(RequestMiddleware {
                metrics: HttpMetrics::new(&metrics),
                tracer: tracer.clone(),
                deadline,
                routes: Default::default(),
            });
            let (metrics, document) = (metrics.clone(), document.clone());
            App::new()
                .app_data(budget.clone())
                .configure(&*routes)
                .configure(|routes| health.routes(routes))
                .service(web::resource("/metrics").get(move || ready(metrics.render())))
                .service(web::resource("/openapi.json").get(move || {
                    ready(
                        HttpResponse::Ok()
                            .insert_header(ContentType::json())
                            .body(document.clone()),
                    )
                }))
                .wrap(from_fn(move |request, next| {
                    let middleware = middleware.clone();
                    async move { middleware.around(request, next).await }
                }))
        };
        let memory = ConnectionMemory::within(self.settings.memory_limit_mb);
        let server = crate::server::serve(listener, self.settings.workers, memory, deadline, app);
        let server = server.map_err(failed)?;
        Ok(self.running(vec![(address, server)]))
    }

    /// Takes charge of servers that were built elsewhere, with their signals disabled.
    /// They stop in the order given.
    pub fn running(self, servers: Vec<(SocketAddr, Server)>) -> Running {
        for (address, _) in &servers {
            log::info!("{} is listening on {address}", self.name);
        }
        Running::new(servers, self.health, self.traces, self.settings.shutdown_delay)
    }
}
