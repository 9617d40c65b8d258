//! The rate breaker and the database, in the shapes that monitors of Spring Boot and
//! resilience4j read.

mod events;

use std::collections::BTreeMap;

use actix_web::{
    HttpResponse,
    http::StatusCode,
    web::{Data, Path, ServiceConfig, resource},
};
use chassis::Problem;
use events::{BreakerEvent, EventLog};
use resilience::{CircuitBreaker, State};
use serde::Serialize;
use serde_json::json;
use utoipa::{OpenApi, ToSchema};

use crate::service::TransferService;

#[derive(OpenApi)]
#[openapi(paths(health, breakers, all_events, named_events, typed_events))]
pub(crate) struct Api;

pub(crate) fn configure(routes: &mut ServiceConfig) {
    routes
        .service(resource("/actuator/health").get(health))
        .service(resource("/actuator/circuitbreakers").get(breakers))
        .service(resource("/actuator/circuitbreakerevents").get(all_events))
        .service(resource("/actuator/circuitbreakerevents/{name}").get(named_events))
        .service(resource("/actuator/circuitbreakerevents/{name}/{eventType}").get(typed_events));
}

pub(crate) struct Actuator {
    breaker: CircuitBreaker,
    log: EventLog,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct BreakerDetails {
    #[schema(value_type = String, example = "CLOSED")]
    state: State,
    /// `-1.0%` below the minimum number of calls.
    failure_rate: String,
    failure_rate_threshold: String,
    slow_call_rate: String,
    slow_call_rate_threshold: String,
    buffered_calls: u64,
    failed_calls: u64,
    slow_calls: u64,
    slow_failed_calls: u64,
    not_permitted_calls: u64,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Breakers<'a> {
    circuit_breakers: BTreeMap<&'a str, BreakerDetails>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Events {
    /// The latest 100, oldest first.
    circuit_breaker_events: Vec<BreakerEvent>,
}

impl Actuator {
    pub(crate) fn watching(breaker: &CircuitBreaker) -> Self {
        Self { breaker: breaker.clone(), log: EventLog::of(breaker) }
    }

    fn details(&self) -> BreakerDetails {
        let percent =
            |share: Option<f64>| format!("{:.1}%", share.map_or(-1.0, |share| share * 100.0));
        let now = self.breaker.snapshot();
        BreakerDetails {
            state: now.state,
            failure_rate: percent(now.failure_rate),
            failure_rate_threshold: percent(now.failure_rate_threshold),
            slow_call_rate: percent(now.slow_call_rate),
            slow_call_rate_threshold: percent(Some(now.slow_call_rate_threshold)),
            buffered_calls: now.buffered_calls,
            failed_calls: now.failed_calls,
            slow_calls: now.slow_calls,
            slow_failed_calls: now.slow_failed_calls,
            not_permitted_calls: now.not_permitted_calls,
        }
    }

    fn events(&self, name: Option<&str>, kind: Option<&str>) -> Result<HttpResponse, Problem> {
        if name.is_some_and(|name| name != self.breaker.name()) {
            return Err(Problem::not_found(format!(
                "the breaker is named {}",
                self.breaker.name()
            )));
        }
        // Reading the state makes the breaker report an open period that has ended unobserved.
        self.breaker.state();
        Ok(HttpResponse::Ok().json(Events { circuit_breaker_events: self.log.latest(kind) }))
    }
}

/// Shows the database and the rate breaker. An open breaker leaves the top status `UP`.
#[utoipa::path(get, path = "/actuator/health", tag = "fund-transfer", responses(
    (status = 200, description = "The database takes reads and writes", body = Object),
    (status = 503, description = "The database is down, full or read-only", body = Object),
))]
async fn health(actuator: Data<Actuator>, service: Data<TransferService>) -> HttpResponse {
    let (code, database) = match service.ledger.check().await {
        Ok(()) => (StatusCode::OK, json!({"status": "UP"})),
        Err(why) => {
            (StatusCode::SERVICE_UNAVAILABLE, json!({"status": "DOWN", "details": {"error": why}}))
        }
    };
    let details = actuator.details();
    let (component, breaker) = match details.state {
        State::Closed | State::ForcedClosed => ("UP", "UP"),
        State::Open | State::ForcedOpen => ("UNKNOWN", "CIRCUIT_OPEN"),
        State::HalfOpen => ("UNKNOWN", "CIRCUIT_HALF_OPEN"),
    };
    HttpResponse::build(code).json(json!({
        "status": database["status"],
        "components": {
            "db": database,
            "circuitBreakers": {
                "status": component,
                "details": {actuator.breaker.name(): {"status": breaker, "details": details}},
            },
        },
    }))
}

/// Shows the rate breaker.
#[utoipa::path(get, path = "/actuator/circuitbreakers", tag = "fund-transfer",
    responses((status = 200, description = "The breaker by name", body = Breakers)))]
async fn breakers(actuator: Data<Actuator>) -> HttpResponse {
    let circuit_breakers = [(actuator.breaker.name(), actuator.details())].into();
    HttpResponse::Ok().json(Breakers { circuit_breakers })
}

/// Lists the latest calls and changes of state.
#[utoipa::path(get, path = "/actuator/circuitbreakerevents", tag = "fund-transfer",
    responses((status = 200, description = "The events", body = Events)))]
async fn all_events(actuator: Data<Actuator>) -> Result<HttpResponse, Problem> {
    actuator.events(None, None)
}

/// Lists one breaker's latest events.
#[utoipa::path(get, path = "/actuator/circuitbreakerevents/{name}", tag = "fund-transfer",
    params(("name" = String, Path, example = "bank-rates-service")),
    responses(
        (status = 200, description = "The events", body = Events),
        (status = 404, description = "There is no such breaker"),
    ),
)]
async fn named_events(
    name: Path<String>,
    actuator: Data<Actuator>,
) -> Result<HttpResponse, Problem> {
    actuator.events(Some(&name), None)
}

/// Lists one breaker's latest events of one type.
#[utoipa::path(get, path = "/actuator/circuitbreakerevents/{name}/{eventType}",
    tag = "fund-transfer",
    params(
        ("name" = String, Path, example = "bank-rates-service"),
        ("eventType" = String, Path, example = "STATE_TRANSITION"),
    ),
    responses(
        (status = 200, description = "The events", body = Events),
        (status = 404, description = "There is no such breaker"),
    ),
)]
async fn typed_events(
    path: Path<(String, String)>,
    actuator: Data<Actuator>,
) -> Result<HttpResponse, Problem> {
    actuator.events(Some(&path.0), Some(&path.1))
}
