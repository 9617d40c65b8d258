//! A joke with a random name, from two unreliable APIs.
//!
//! Four layers: `joke` has the types, `sources` the two APIs and the cache, `teller` the use case
//! and `routes` the HTTP.

mod config;
mod joke;
mod routes;
mod sources;
mod teller;

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::Duration;

use actix_web::web::Data;
use chassis::{Env, NoArgs, RateLimit, RateLimitSettings, Running, Scope, Service, StartError};
use sources::{JokeApi, NameApi, Recent};
use utoipa::OpenApi;

/// Room for one upstream timeout and some retries.
const DEADLINE: Duration = Duration::from_secs(5);
/// A request uses Redis at most twice in a row, and must not lose more than 100 ms to it.
const REDIS_TIMEOUT: Duration = Duration::from_millis(40);

pub fn main(args: Vec<OsString>) -> ExitCode {
    chassis::run(args, async |_: NoArgs, env| start(env).await)
}

pub async fn start(env: Env) -> Result<Running, StartError> {
    let config: config::Config = env.section("")?;
    let service = Service::new("joke-service", 9090, &env)?;
    let redis = env.redis()?.map(|redis| redis.with_timeout(REDIS_TIMEOUT));
    let names = NameApi::new(config.name_api, config.name_quota_per_second, redis.clone())?;
    let jokes = JokeApi::new(config.joke_api)?;
    service.watch(names.breaker().into_iter().chain(jokes.breaker()));
    service.watch_redis(redis.clone());
    let teller = teller::Teller::new(
        names,
        Recent::names(redis.clone()),
        jokes,
        Recent::jokes(redis.clone()),
    )?;
    let teller = Data::new(teller);

    let mut limit: RateLimitSettings = env.section("JOKE_")?;
    limit.rate_limit_by.get_or_insert(Scope::Client);
    let wanted = limit.tokens.or(limit.requests).is_some();
    let limit = wanted.then(|| RateLimit::new(&service, limit, &env, redis)).transpose()?;
    service.deadline(DEADLINE).openapi(routes::Api::openapi()).start(move |routes| {
        routes::configure(routes.app_data(teller.clone()), limit.clone());
    })
}
