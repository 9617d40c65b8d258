//! Looks up a target and asks the finder for the pair, behind a rate limit.

mod config;
mod finder;
mod lookup;
mod routes;
mod target;

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::Duration;

use actix_web::web::Data;
use chassis::{Env, NoArgs, RateLimit, Running, Service, StartError};
use utoipa::OpenApi;

/// Above the lookup's and the finder's timeouts together.
const DEADLINE: Duration = Duration::from_secs(25);

pub fn main(args: Vec<OsString>) -> ExitCode {
    chassis::run(args, async |_: NoArgs, env| start(env).await)
}

pub async fn start(env: Env) -> Result<Running, StartError> {
    let config: config::Config = env.section("")?;
    let service = Service::new("target-router", 4040, &env)?;
    let redis = env.redis()?;
    let router = Data::new(routes::Router {
        lookup: lookup::Lookup::new(config.httpbin_url)?,
        finder: finder::Finder::new(config.target_finder_link)?,
        default_target: config.target,
    });
    service.watch(router.lookup.breaker().into_iter().chain(router.finder.breaker()));
    service.watch_redis(redis.clone());
    let limit = RateLimit::new(&service, env.section("")?, &env, redis)?;
    service.deadline(DEADLINE).openapi(routes::Api::openapi()).start(move |routes| {
        routes.app_data(router.clone()).app_data(limit.clone()).configure(routes::configure);
    })
}
