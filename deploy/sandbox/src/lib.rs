//! One server for the four third-party APIs, each of which can be made to misbehave at run time.

mod controls;
mod faults;
mod httpbin;
mod jokes;
mod names;
mod tax;

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::Duration;

use actix_web::web::Data;
use chassis::{Env, NoArgs, Running, Service, StartError};

/// How long a hung API keeps a caller who never gives up.
const DEADLINE: Duration = Duration::from_secs(120);

pub fn main(args: Vec<OsString>) -> ExitCode {
    chassis::run(args, async |_: NoArgs, env| start(env).await)
}

pub async fn start(env: Env) -> Result<Running, StartError> {
    let service = Service::new("sandbox", 5001, &env)?.deadline(DEADLINE);
    let faults = Data::new(faults::Faults::default());
    let quota = Data::new(names::Quota::new()?);
    let tax_desks = Data::new(tax::Desks::default());
    // Hung calls would hold up a graceful stop.
    let release = faults.clone();
    let running = service.start(move |routes| {
        routes.app_data(faults.clone()).app_data(quota.clone()).app_data(tax_desks.clone());
        routes.configure(tax::routes).configure(names::routes).configure(jokes::routes);
        routes.configure(httpbin::routes).configure(controls::routes);
    })?;
    Ok(running.first_on_stop(move || release.heal()))
}
