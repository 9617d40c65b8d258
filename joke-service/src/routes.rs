use actix_web::HttpResponse;
use actix_web::http::header::{CACHE_CONTROL, HeaderName, HeaderValue};
use actix_web::middleware::from_fn;
use actix_web::web::{self, Data};
use chassis::{Problem, RateLimit};
use client::Context;
use utoipa::OpenApi;

use crate::sources::{JokeApi, NameApi};
use crate::teller::{NothingToTell, Teller};

const FROM_CACHE: HeaderName = HeaderName::from_static("x-from-cache");

#[derive(OpenApi)]
#[openapi(paths(joke))]
pub(crate) struct Api;

pub(crate) fn configure(routes: &mut web::ServiceConfig, limit: Option<Data<RateLimit>>) {
    let resource = web::resource("/").get(joke);
    match limit {
        Some(limit) => routes.service(resource.app_data(limit).wrap(from_fn(RateLimit::enforce))),
        None => routes.service(resource),
    };
}

/// Tells a Chuck Norris joke with a random person's name in his place.
#[utoipa::path(get, path = "/", tag = "joke-service", responses(
    (status = 200, description = "The joke", body = String, content_type = "application/json", headers(
        ("X-From-Cache" = String, description = "`none`, `name`, `joke` or `name, joke`"),
    )),
    (status = 429, description = "The rate limit, if one is set, is spent"),
))]
async fn joke(teller: Data<Teller<NameApi, JokeApi>>) -> Result<HttpResponse, Problem> {
    let told = teller.tell(Context::deadline()).await?;
    let from_cache = match (told.cached_name, told.cached_joke) {
        (false, false) => "none",
        (true, false) => "name",
        (false, true) => "joke",
        (true, true) => "name, joke",
    };
    let mut response = chassis::json(&told.text);
    response.headers_mut().insert(FROM_CACHE, HeaderValue::from_static(from_cache));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    Ok(response)
}

impl From<NothingToTell> for Problem {
    fn from(nothing: NothingToTell) -> Self {
        let wait = match &nothing.cause {
            resilience::Error::Failed(error) => error.retry_after(),
            _ => None,
        };
        Self::unavailable(nothing).retry_after(wait)
    }
}
