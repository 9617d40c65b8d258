use actix_web::{
    HttpResponse,
    web::{self, Data},
};
use chassis::{Json, Problem};
use serde::Deserialize;
use utoipa::{OpenApi, ToSchema};

use crate::quote::{NoQuote, Quote, Rates};

const CROSS_RATE: &str = "/banking/rates/crossRate";

#[derive(OpenApi)]
#[openapi(paths(cross_rate))]
pub(crate) struct Api;

pub(crate) fn configure(routes: &mut web::ServiceConfig) {
    routes.service(web::resource(CROSS_RATE).post(cross_rate));
}

/// Two ISO 4217 codes, in any letter case.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Pair {
    #[schema(pattern = "^[A-Za-z]{3}$", example = "INR")]
    from_currency: String,
    #[schema(pattern = "^[A-Za-z]{3}$", example = "USD")]
    to_currency: String,
}

/// Gives the rate from one currency to another.
#[utoipa::path(post, path = CROSS_RATE, tag = "bank-rates", request_body = Pair, responses(
    (status = 200, description = "The rate", body = Quote),
    (status = 400, description = "A currency is missing"),
    (status = 415, description = "The body is not JSON"),
    (status = 422, description = "A currency is unknown, or the table lacks it"),
    (status = 503, description = "The table is too old, or has not been loaded yet"),
))]
async fn cross_rate(Json(pair): Json<Pair>, rates: Data<Rates>) -> Result<HttpResponse, Problem> {
    let from = pair.from_currency.parse().map_err(Problem::refused)?;
    let to = pair.to_currency.parse().map_err(Problem::refused)?;
    match rates.quote(from, to) {
        Ok(quote) => Ok(chassis::json(&quote)),
        Err(why @ (NoQuote::NotListed(_) | NoQuote::Extreme(..))) => Err(Problem::refused(why)),
        Err(why @ (NoQuote::NotLoaded | NoQuote::TooOld(_))) => Err(Problem::unavailable(why)),
    }
}
