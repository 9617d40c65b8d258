use std::future::ready;
use std::net::TcpListener;
use std::sync::Arc;

use actix_web::http::header;
use actix_web::web::{self, Data};
use actix_web::{App, HttpRequest, HttpResponse, HttpServer};
use chassis::{Json, Problem, Query, Service};
use serde::Deserialize;

use super::access::Access;
use super::{controls, state};
use crate::listener::Server;

const PAGE: [(&str, &str, &str); 4] = [
    ("/", "text/html; charset=utf-8", include_str!("../../status/index.html")),
    ("/status.css", "text/css", include_str!("../../status/status.css")),
    ("/status.js", "text/javascript", include_str!("../../status/status.js")),
    ("/plot.js", "text/javascript", include_str!("../../status/plot.js")),
];

struct Admin {
    server: Arc<Server>,
    on_loopback: bool,
}

type Reply = Result<HttpResponse, Problem>;

pub(crate) fn serve(
    server: &Arc<Server>,
    socket: TcpListener,
    service: &Service,
) -> std::io::Result<actix_web::dev::Server> {
    let admin = Data::new(Admin {
        server: server.clone(),
        on_loopback: socket.local_addr()?.ip().is_loopback(),
    });
    let (metrics, health) = (service.metrics().clone(), service.health().clone());
    let server = HttpServer::new(move || {
        let metrics = metrics.clone();
        App::new()
            .app_data(admin.clone())
            .configure(|routes| health.routes(routes))
            .configure(page)
            .service(web::resource("/metrics").get(move || ready(metrics.render())))
            .service(web::resource("/state").get(show_state))
            .service(web::resource("/failures").get(show_failures))
            .service(web::resource("/breakers").post(breakers))
            .service(web::resource("/drain").post(drain).delete(undrain))
            .service(web::resource("/purge").post(purge))
            .service(web::resource("/reload").post(reload))
            .default_service(web::to(async || {
                Reply::Err(Problem::not_found("there is nothing at this path"))
            }))
    });
    Ok(server.workers(1).disable_signals().shutdown_timeout(1).listen(socket)?.run())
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
    fn with_access<T>(&self, check: impl FnOnce(Access<'_>) -> T) -> T {
        check(Access {
            snapshot: &self.server.gateway.snapshot.load(),
            on_loopback: self.on_loopback,
        })
    }

    /// Access is checked first, so that a refused client learns nothing from an error about its body.
    fn control<T>(
        &self,
        request: &HttpRequest,
        body: Result<Json<T>, Problem>,
    ) -> Result<T, Problem> {
        self.with_access(|access| access.check_control(request.headers()))?;
        Ok(body?.0)
    }
}

async fn show_state(admin: Data<Admin>, request: HttpRequest) -> Reply {
    let controls = admin
        .with_access(|access| access.check_read(request.headers()).map(|()| access.controls()))?;
    Ok(HttpResponse::Ok().json(state::of(&admin.server.gateway, controls)))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Search {
    request_id: Option<String>,
}

async fn show_failures(
    admin: Data<Admin>,
    request: HttpRequest,
    Query(search): Query<Search>,
) -> Reply {
    admin.with_access(|access| access.check_read(request.headers()))?;
    let failures = admin.server.gateway.telemetry.failures.newest_first();
    let failures = failures
        .filter(|failure| search.request_id.as_ref().is_none_or(|id| *id == failure.request_id));
    Ok(HttpResponse::Ok().json(failures.collect::<Vec<_>>()))
}

async fn reload(admin: Data<Admin>, request: HttpRequest) -> Reply {
    admin.control(&request, Ok(Json(())))?;
    admin.server.reload().map_err(|error| Problem::refused(error).code("invalid_settings"))?;
    Ok(HttpResponse::NoContent().finish())
}

async fn breakers(
    admin: Data<Admin>,
    request: HttpRequest,
    body: Result<Json<controls::Breakers>, Problem>,
) -> Reply {
    Ok(HttpResponse::Ok().json(admin.control(&request, body)?.apply(&admin.server.gateway)?))
}

async fn drain(
    admin: Data<Admin>,
    request: HttpRequest,
    body: Result<Json<controls::Drain>, Problem>,
) -> Reply {
    Ok(HttpResponse::Ok()
        .json(admin.control(&request, body)?.take_out(&admin.server.gateway).await?))
}

async fn undrain(
    admin: Data<Admin>,
    request: HttpRequest,
    body: Result<Json<controls::Drain>, Problem>,
) -> Reply {
    Ok(HttpResponse::Ok().json(admin.control(&request, body)?.put_back(&admin.server.gateway)?))
}

async fn purge(
    admin: Data<Admin>,
    request: HttpRequest,
    body: Result<Json<controls::Purge>, Problem>,
) -> Reply {
    Ok(HttpResponse::Ok().json(admin.control(&request, body)?.apply(&admin.server.gateway)?))
}
