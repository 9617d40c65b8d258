use actix_web::{HttpResponse, web};
use chassis::{Body, Problem};
use serde::{Deserialize, Serialize};
use utoipa::{OpenApi, ToSchema};

use crate::pair::{self, Pair};

const LARGEST_BODY: usize = 32 << 20;

#[derive(OpenApi)]
#[openapi(paths(target))]
pub(crate) struct Api;

pub(crate) fn configure(routes: &mut web::ServiceConfig) {
    routes.service(web::resource("/target").post(target));
}

#[derive(Deserialize, ToSchema)]
#[schema(example = json!({"data": [1, 2, 3, -4], "target": -2}))]
struct Search {
    data: Vec<i64>,
    target: i64,
}

#[derive(Serialize, ToSchema)]
enum Refusal {
    NotEnoughData {},
    CouldNotFindAppropriateValues {},
    FailedToParse { error: String },
}

/// Finds the two numbers in `data` that add up to `target`.
#[utoipa::path(post, path = "/target", tag = "target-finder", request_body = Search, responses(
    (status = 200, description = "The pair, ordered by value", body = Pair),
    (status = 400, description = "No pair, or a malformed request", body = Refusal),
))]
async fn target(body: Body<LARGEST_BODY>) -> Result<HttpResponse, Problem> {
    Ok(match body.work_on(search).await? {
        Ok(pair) => chassis::json(&pair),
        Err(refusal) => HttpResponse::BadRequest().json(refusal),
    })
}

fn search(body: &[u8]) -> Result<Pair, Refusal> {
    let Search { data, target } = chassis::parse_json(body)
        .map_err(|problem| Refusal::FailedToParse { error: problem.to_string() })?;
    if data.len() < 2 {
        return Err(Refusal::NotEnoughData {});
    }
    pair::find(&data, target).ok_or(Refusal::CouldNotFindAppropriateValues {})
}
