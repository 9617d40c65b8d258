//! Balances and transfers on a double-entry ledger.

mod accounts;
mod actuator;
mod config;
pub mod ledger;
mod rates;
mod routes;
mod teller;

use std::{ffi::OsString, process::ExitCode};

use actix_web::{rt::System, web::Data};
use chassis::{Env, Running, Service, StartError};
use ledger::{Audit, Ledger};
use utoipa::OpenApi;

const NAME: &str = "fund-transfer";

/// Balances and transfers on a double-entry ledger. Takes its settings from the environment.
#[derive(clap::Parser)]
#[command(version)]
struct Args {
    #[command(subcommand)]
    task: Option<Task>,
}

#[derive(clap::Subcommand)]
enum Task {
    /// Recomputes every balance in DATABASE_URL from the entries, and fails on any mismatch
    Audit,
}

pub fn main(args: Vec<OsString>) -> ExitCode {
    match clap::Parser::try_parse_from(&args) {
        Ok(Args { task: Some(Task::Audit) }) => System::new().block_on(audit(Env::from_process())),
        _ => chassis::run(args, async |_: Args, env| start(env).await),
    }
}

pub async fn start(env: Env) -> Result<Running, StartError> {
    let service = Service::new(NAME, 5052, &env)?;
    let config = config::Config::load(&env)?;
    let accounts = accounts::Accounts::new(&config)?;
    let rates = rates::Rates::new(&config)?;
    service.watch([&accounts.breaker, &rates.breaker]);
    let actuator = Data::new(actuator::Actuator::watching(&rates.breaker));
    let counter = |name, help| service.metrics().counter(name, help, &[]);
    let commits = counter("ledger_commits", "Batches committed");
    let requests = counter("ledger_requests", "Requests decided in those batches");
    let on_commit = move |batch| {
        commits.increment();
        requests.add(batch as u64);
    };
    let address = banking::database_address(&env, NAME)?;
    let ledger = Ledger::open(address, config.write_queue, on_commit).await?;
    let teller = Data::new(teller::Teller { ledger, accounts, rates });
    let (api, last) = (routes::Api::openapi().merge_from(actuator::Api::openapi()), teller.clone());
    let running = service.openapi(api).start(move |routes| {
        routes.app_data(teller.clone()).configure(routes::configure);
        routes.app_data(actuator.clone()).configure(actuator::configure);
    })?;
    Ok(running.then_on_stop(async move { last.ledger.database().finish().await }))
}

/// 1 is a mismatch, and 2 an audit that could not be made.
async fn audit(env: Env) -> ExitCode {
    let audit = match banking::database_address(&env, NAME) {
        Ok(address) => Audit::run(address.clone()).await.map_err(|why| format!("{address}: {why}")),
        Err(why) => Err(why.to_string()),
    };
    match audit {
        Ok(audit) => {
            println!("{audit}");
            ExitCode::from(u8::from(!audit.mismatches.is_empty()))
        }
        Err(why) => {
            eprintln!("error: {why}");
            ExitCode::from(2)
        }
    }
}
