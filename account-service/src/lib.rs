//! Bank accounts: who holds them, and in which currency. Their money is fund-transfer's.

mod account;
mod routes;
mod store;

use std::{ffi::OsString, process::ExitCode};

use actix_web::web::Data;
use chassis::{Env, NoArgs, Running, Service, StartError};
use utoipa::OpenApi;

const NAME: &str = "account-service";

pub fn main(args: Vec<OsString>) -> ExitCode {
    chassis::run(args, async |_: NoArgs, env| start(env).await)
}

pub async fn start(env: Env) -> Result<Running, StartError> {
    let service = Service::new(NAME, 5051, &env)?;
    let store = Data::new(store::Store::open(banking::database_address(&env, NAME)?).await?);
    let last = store.clone();
    let running = service.openapi(routes::Api::openapi()).start(move |routes| {
        routes.app_data(store.clone()).configure(routes::configure);
    })?;
    Ok(running.then_on_stop(async move { last.reads.finish().await }))
}
