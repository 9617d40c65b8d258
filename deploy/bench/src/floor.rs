//! The least that an actix service can cost: one worker, one handler, no middleware.

use actix_web::{App, HttpResponse, HttpServer, rt, web};

use crate::rig::{SUBJECT_CORE, Server, built, pinned};

/// In a process of its own, on the core of what it is compared with.
pub(crate) fn start() -> Server {
    let port = testkit::free_port();
    Server::on(port, pinned(SUBJECT_CORE, built("bench")).args(["floor", &port.to_string()]))
}

/// It reads the body, since actix closes the connection of a handler that does not.
pub(crate) fn serve(port: u16) {
    let hello = async |_: web::Bytes| {
        HttpResponse::Ok().content_type("application/json").body(r#"{"hello":"world"}"#)
    };
    let server = HttpServer::new(move || App::new().default_service(web::to(hello)));
    let server = server.workers(1).bind(("127.0.0.1", port)).expect("a free port");
    rt::System::new().block_on(server.run()).expect("the server runs");
}
