//! The admin listener: the status page, metrics, health, state and controls.

mod access;
mod changes;
mod observe;
mod state;
mod traffic;

use std::future::ready;
use std::net::SocketAddr;
use std::sync::Arc;

pub(crate) use access::Access;
use actix_web::dev::Server;
use actix_web::http::header;
use actix_web::web::{self, Data};
use actix_web::{App, HttpRequest, HttpResponse, HttpServer};
pub(crate) use changes::Changes;
use chassis::{Json, Problem, Service, StartError};
pub(crate) use observe::observe;
use resilience::CircuitBreaker;
use serde::Deserialize;
use serde_json::json;
pub(crate) use traffic::Traffic;

use crate::config::Address;
use crate::gateway::Gateway;

const PAGE: [(&str, &str, &str); 4] = [
    ("/", "text/html; charset=utf-8", include_str!("../../status/index.html")),
    ("/status.css", "text/css", include_str!("../../status/status.css")),
    ("/status.js", "text/javascript", include_str!("../../status/status.js")),
    ("/plot.js", "text/javascript", include_str!("../../status/plot.js")),
];

struct Admin {
    gateway: Arc<Gateway>,
    on_loopback: bool,
}

pub(crate) fn serve(
    gateway: &Arc<Gateway>,
    at: &Address,
    service: &Service,
) -> Result<(SocketAddr, Server), StartError> {
    let failed = |error: std::io::Error| StartError::other("admin", error);
    let listener = chassis::listen(&at.host, at.port, chassis::STALLED_READER)?;
    let address = listener.local_addr().map_err(failed)?;
    let admin =
        Data::new(Admin { gateway: gateway.clone(), on_loopback: address.ip().is_loopback() });
    let (metrics, health) = (service.metrics().clone(), service.health().clone());
    let server = HttpServer::new(move || {
        let metrics = metrics.clone();
        App::new()
            .app_data(admin.clone())
            .configure(|routes| health.routes(routes))
            .configure(page)
            .service(web::resource("/metrics").get(move || ready(metrics.render())))
            .service(web::resource("/state").get(show_state))
            .service(web::resource("/breakers").post(control_breakers))
            .service(web::resource("/reload").post(reload))
            .default_service(web::to(async || {
                Err::<HttpResponse, _>(Problem::not_found("there is nothing at this path"))
            }))
    });
    let server =
        server.workers(1).disable_signals().shutdown_timeout(1).listen(listener).map_err(failed)?;
    Ok((address, server.run()))
}

fn page(routes: &mut web::ServiceConfig) {
    for (path, content_type, text) in PAGE {
        routes.service(web::resource(path).get(move || {
            let mut response = HttpResponse::Ok();
            // No other page may frame this one and steer a click onto its buttons.
            response.insert_header((
                header::CONTENT_SECURITY_POLICY,
                "default-src 'self'; img-src data:; frame-ancestors 'none'",
            ));
            ready(response.content_type(content_type).body(text))
        }));
    }
}

impl Admin {
    fn check_control(&self, request: &HttpRequest) -> Result<(), Problem> {
        self.gateway.table.load().admin.check_control(request.headers(), self.on_loopback)
    }
}

async fn show_state(admin: Data<Admin>, request: HttpRequest) -> Result<HttpResponse, Problem> {
    let access = &admin.gateway.table.load_full().admin;
    // On loopback the operator expects it to be private, so a rebound name must not read it.
    if admin.on_loopback {
        access.check_host(request.headers())?;
    }
    Ok(HttpResponse::Ok().json(state::of(&admin.gateway, access.controls(admin.on_loopback))))
}

async fn reload(admin: Data<Admin>, request: HttpRequest) -> Result<HttpResponse, Problem> {
    admin.check_control(&request)?;
    admin.gateway.reload().map_err(Problem::refused)?;
    Ok(HttpResponse::NoContent().finish())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Control {
    /// An upstream, a replica, or one route's breaker on a replica.
    name: String,
    action: Action,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    Open,
    Close,
    Reset,
}

async fn control_breakers(
    admin: Data<Admin>,
    request: HttpRequest,
    control: Result<Json<Control>, Problem>,
) -> Result<HttpResponse, Problem> {
    admin.check_control(&request)?;
    let Json(Control { name, action }) = control?;
    let mut named: Vec<CircuitBreaker> = Vec::new();
    for upstream in admin.gateway.table.load().upstreams.values() {
        for replica in upstream.forwarder.replicas.list().iter() {
            let whole = upstream.name() == name || replica.name() == name;
            named.extend(replica.breaker().filter(|_| whole).cloned());
            // The replica's own breaker is enough to keep requests out, but not to let them in.
            let scoped = replica.scoped_breakers().into_iter().map(|(_, breaker)| breaker);
            named.extend(
                scoped
                    .filter(|breaker| breaker.name() == name || (whole && action != Action::Open)),
            );
        }
    }
    if named.is_empty() {
        return Err(Problem::not_found("no breaker has this name; /state lists them"));
    }
    named.iter().for_each(match action {
        Action::Open => CircuitBreaker::force_open,
        Action::Close => CircuitBreaker::force_closed,
        Action::Reset => CircuitBreaker::reset,
    });
    let states: Vec<_> = named
        .iter()
        .map(|breaker| json!({"name": breaker.name(), "state": breaker.state()}))
        .collect();
    Ok(HttpResponse::Ok().json(states))
}
