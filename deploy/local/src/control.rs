//! The launcher's own listener, which `status`, `stop` and `start` talk to.

use std::sync::Arc;
use std::time::Duration;

use actix_web::HttpResponse;
use actix_web::http::StatusCode;
use actix_web::web::{self, Data, Path};
use chassis::{Env, Problem, Running, Service, StartError};

use crate::plan::{CONTROL_PORT, MEMBERS, Ports};
use crate::stack::Stack;

pub(crate) fn start(stack: Arc<Stack>, ports: Ports) -> Result<Running, StartError> {
    let env = Env::from_iter([("WORKERS", "1"), ("LOG_LEVEL", "off")]);
    let service = Service::new("breakwater", ports.of(CONTROL_PORT), &env)?;
    service.deadline(Duration::from_secs(90)).start(move |routes| {
        routes.app_data(Data::from(stack.clone()));
        routes.service(web::resource("/processes").get(status));
        // PUT, because a page on another site cannot send one without asking first.
        routes.service(web::resource("/processes/{name}/{verb:start|stop}").put(switch));
    })
}

async fn status(stack: Data<Stack>) -> HttpResponse {
    HttpResponse::Ok().json(stack.status().await)
}

async fn switch(path: Path<(String, String)>, stack: Data<Stack>) -> Result<HttpResponse, Problem> {
    let (name, verb) = path.into_inner();
    let names = MEMBERS.each_ref().map(|member| member.name);
    let unknown =
        || Problem::not_found(format!("there is no `{name}`; the names are {}", names.join(", ")));
    let mut child =
        stack.0[names.iter().position(|known| *known == name).ok_or_else(unknown)?].lock().await;
    match &*verb {
        "stop" => child.stop().await,
        _ => child.start().await.map_err(|error| Problem::new(StatusCode::CONFLICT, error))?,
    }
    Ok(HttpResponse::Ok().json([child.status()]))
}
