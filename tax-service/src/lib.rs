//! Income tax from brackets that an unreliable API serves.

mod admission;
mod brackets;
mod config;
mod input;
mod routes;
mod tax;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use actix_web::web::Data;
use chassis::{Env, Running, Service, StartError};
pub use config::Profile;
use utoipa::OpenApi;

/// Above the longest fetch: four attempts of six seconds, and the waits between them.
const DEADLINE: Duration = Duration::from_secs(26);

/// Income tax from brackets that an unreliable API serves.
#[derive(clap::Parser)]
#[command(version)]
pub struct Args {
    /// Chooses config.yaml (dev) or config.prod.yaml
    #[arg(value_enum, default_value_t, ignore_case = true)]
    pub profile: Profile,
    /// Where to look for a file that goes over the built-in one
    #[arg(long, default_value = ".")]
    pub config_dir: PathBuf,
}

pub fn main(args: Vec<OsString>) -> ExitCode {
    chassis::run(args, start)
}

pub async fn start(args: Args, env: Env) -> Result<Running, StartError> {
    let config = config::Config::load(args.profile, &args.config_dir, &env)?;
    let service =
        Service::with_settings("tax-service", "taxapp", config.port, config.server.clone())?;
    let brackets = brackets::Brackets::new(&config)?;
    service.watch(brackets.breaker());
    let metrics = service.metrics();
    let calculator = Data::new(routes::Calculator {
        brackets,
        default_year: config.default_year,
        calculations: metrics.counter("tax_calculations", "Taxes calculated", &[]),
        errors: metrics.counter("tax_service_errors", "Requests failed for want of brackets", &[]),
    });
    service.deadline(DEADLINE).openapi(routes::Api::openapi()).start(move |routes| {
        routes.app_data(calculator.clone()).configure(routes::configure);
    })
}
