//! Finds two numbers that add up to a target.

mod pair;
mod routes;

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::Duration;

use chassis::{Env, NoArgs, Running, Service, StartError};
use utoipa::OpenApi;

/// Leaves room for a body of the largest size on a slow link.
const DEADLINE: Duration = Duration::from_secs(20);

pub fn main(args: Vec<OsString>) -> ExitCode {
    chassis::run(args, async |_: NoArgs, env| start(env).await)
}

pub async fn start(env: Env) -> Result<Running, StartError> {
    let service = Service::new("target-finder", 8080, &env)?;
    service.deadline(DEADLINE).openapi(routes::Api::openapi()).start(routes::configure)
}
