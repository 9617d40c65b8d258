use std::ops::Range;

use actix_web::body::MessageBody;
use actix_web::http::header::{CONTENT_TYPE, HeaderName, HeaderValue};
use actix_web::middleware::from_fn;
use actix_web::web::{self, Data};
use actix_web::{HttpResponse, ResponseError};
use chassis::{Body, Problem, RateLimit};
use client::Reply;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use utoipa::{OpenApi, ToSchema};

use crate::finder::Finder;
use crate::lookup::Lookup;
use crate::target::Target;

const LARGEST_BODY: usize = 32 << 20;
const TARGET: HeaderName = HeaderName::from_static("x-target");
const TARGET_SOURCE: HeaderName = HeaderName::from_static("x-target-source");

#[derive(OpenApi)]
#[openapi(paths(find))]
pub(crate) struct Api;

pub(crate) struct Router {
    pub(crate) lookup: Lookup,
    pub(crate) finder: Finder,
    pub(crate) default_target: i64,
}

pub(crate) fn configure(routes: &mut web::ServiceConfig) {
    routes.service(web::resource("/find").post(find).wrap(from_fn(RateLimit::enforce)));
}

#[derive(Deserialize, ToSchema)]
#[schema(as = RoutedSearch, example = json!({"data": [1, 2, 3, -4], "target": -2}))]
struct Search<'a> {
    /// The finder judges it, so it passes through as text.
    #[serde(borrow)]
    #[schema(value_type = Vec<i64>, required = true)]
    data: Option<&'a RawValue>,
    target: Option<i64>,
}

/// Finds the two numbers in `data` that add up to a target.
#[utoipa::path(post, path = "/find", tag = "target-router", request_body = Search, responses(
    (status = 200, description = "The finder's pair", body = Object, headers(
        ("X-Target" = i64, description = "The target that was used"),
        ("X-Target-Source" = String, description = "`lookup`, `request` or `default`"),
        ("X-Rate-Limit-Limit" = u32),
        ("X-Rate-Limit-Remaining" = u32),
        ("X-Rate-Limit-Reset" = u64, description = "When the bucket is full again, in Unix milliseconds"),
    )),
    (status = 400, description = "The finder's refusal", body = Object),
    (status = 429, description = "The rate limit is spent"),
    (status = 502, description = "The finder failed"),
))]
async fn find(body: Body<LARGEST_BODY>, router: Data<Router>) -> Result<HttpResponse, Problem> {
    let (data, requested) = match body.work_on(read_search).await? {
        Ok(search) => search,
        // The finder's own shape, so that a client has one to handle.
        Err(problem) => {
            return Ok(HttpResponse::BadRequest()
                .json(json!({"FailedToParse": {"error": problem.to_string()}})));
        }
    };
    let target =
        Target::choose(router.lookup.target(requested).await, requested, router.default_target);
    let verdict = router.finder.search(data.map(|data| &body[data]), target.value).await;
    let mut response = verdict.map_or_else(|error| Problem::from(error).error_response(), relay);
    response.headers_mut().insert(TARGET, target.value.into());
    response.headers_mut().insert(TARGET_SOURCE, HeaderValue::from_static(target.source));
    Ok(response)
}

/// Where `data` lies in the body, and the caller's target.
fn read_search(body: &[u8]) -> Result<(Option<Range<usize>>, Option<i64>), Problem> {
    let Search { data, target } = chassis::parse_json(body)?;
    let place = |data: &RawValue| {
        let start = data.get().as_ptr().addr() - body.as_ptr().addr();
        start..start + data.get().len()
    };
    Ok((data.map(place), target))
}

fn relay(reply: Reply) -> HttpResponse {
    let mut response = HttpResponse::with_body(reply.status, reply.body.boxed());
    if let Some(content_type) = reply.headers.get(CONTENT_TYPE) {
        response.headers_mut().insert(CONTENT_TYPE, content_type.clone());
    }
    response
}
