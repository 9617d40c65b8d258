//! Balances and transfers on a double-entry ledger.

mod accounts;
mod actuator;
mod commands;
mod config;
mod ledger;
mod rates;
mod routes;
mod service;

use std::{ffi::OsString, process::ExitCode};

use actix_web::web::Data;
use chassis::{Env, Running, Service, StartError};
use ledger::{Ledger, store::SCHEMA};
use service::TransferService;
use utoipa::OpenApi;

/// Balances and transfers on a double-entry ledger. Takes its settings from the environment.
#[derive(clap::Parser)]
#[command(version)]
struct Args {
    #[command(subcommand)]
    command: Option<commands::Command>,
}

pub fn main(args: Vec<OsString>) -> ExitCode {
    match clap::Parser::try_parse_from(&args) {
        Ok(Args { command: Some(command) }) => {
            banking::exit_status(command.run(&Env::from_process()))
        }
        _ => chassis::run(args, async |_: Args, env| start(env).await),
    }
}

pub async fn start(env: Env) -> Result<Running, StartError> {
    let service = Service::new(SCHEMA.name, 5052, &env)?;
    let config = config::Config::load(&env)?;
    let accounts = accounts::Accounts::new(&config)?;
    let rates = rates::Rates::new(&config)?;
    service.watch([&accounts.breaker, &rates.breaker]);
    let actuator = Data::new(actuator::Actuator::watching(&rates.breaker));
    let counter = |name, help| service.metrics().counter(name, help, &[]);
    let commits = counter("ledger_commits", "Groups of writes committed");
    let requests = counter("ledger_requests", "Writes decided in those groups");
    let on_commit = move |orders| {
        commits.increment();
        requests.add(orders as u64);
    };
    let address = banking::database_address(&env, SCHEMA.name)?;
    let reads = banking::open_database(address.clone(), ledger::LIMITS, &SCHEMA, service.health());
    let ledger = Ledger::start(address, reads.await?, config.write_queue, on_commit)?;
    let transfers = Data::new(TransferService { ledger: ledger.clone(), accounts, rates });
    let marking = transfers.clone();
    actix_web::rt::spawn(async move { marking.mark_all_accounts().await });

    let shared = routes::Shared::default();
    let stopping = shared.stopping.clone();
    let api = routes::Api::openapi().merge_from(actuator::Api::openapi());
    let running = service.openapi(api).start(move |routes| {
        routes.app_data(transfers.clone()).configure(|routes| shared.configure(routes));
        routes.app_data(actuator.clone()).configure(actuator::configure);
    })?;
    let running = running.first_on_stop(move || stopping.announce());
    Ok(running.then_on_stop(async move { ledger.reads.0.finish().await }))
}
