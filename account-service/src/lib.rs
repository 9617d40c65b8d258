//! Bank accounts: who holds them, and in which currency. Their money is fund-transfer's.

mod account;
mod internal;
mod routes;
mod store;

use std::{ffi::OsString, process::ExitCode};

use actix_web::web::Data;
use banking::Maintenance;
use chassis::{Env, Running, Service, StartError};
use sql::Limits;
use store::{SCHEMA, Store};
use utoipa::OpenApi;

/// Bank accounts. Takes its settings from the environment.
#[derive(clap::Parser)]
#[command(version)]
struct Args {
    #[command(subcommand)]
    command: Option<Maintenance>,
}

pub fn main(args: Vec<OsString>) -> ExitCode {
    match clap::Parser::try_parse_from(&args) {
        Ok(Args { command: Some(command) }) => {
            banking::exit_status(command.run(&Env::from_process(), &SCHEMA, Limits::SERVICE))
        }
        _ => chassis::run(args, async |_: Args, env| start(env).await),
    }
}

pub async fn start(env: Env) -> Result<Running, StartError> {
    let service = Service::new(SCHEMA.name, 5051, &env)?;
    let address = banking::database_address(&env, SCHEMA.name)?;
    let store = Data::new(Store::open(address, service.health()).await?);
    let (instance, last) = (Data::new(internal::Instance::new()), store.clone());
    let running = service.openapi(routes::Api::openapi()).start(move |routes| {
        routes.app_data(store.clone()).configure(routes::configure);
        routes.app_data(instance.clone()).configure(internal::configure);
    })?;
    Ok(running.then_on_stop(async move { last.reads.finish().await }))
}
