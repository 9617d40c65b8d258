use actix_web::{
    HttpResponse,
    web::{self, Data},
};
use chassis::{Json, NoQuery, Problem};
use serde::{Deserialize, de::IgnoredAny};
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
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Pair {
    #[schema(pattern = "^[A-Za-z]{3}$", example = "INR")]
    from_currency: String,
    #[schema(pattern = "^[A-Za-z]{3}$", example = "USD")]
    to_currency: String,
    /// Ignored. Some clients send the shape of the response.
    #[serde(default, rename = "crossRate")]
    #[schema(value_type = Value, required = false)]
    _cross_rate: IgnoredAny,
}

/// Gives the rate from one currency to another.
#[utoipa::path(post, path = CROSS_RATE, tag = "bank-rates", request_body = Pair, responses(
    (status = 200, description = "The rate", body = Quote),
    (status = 400, description = "A currency is missing, or a field is unknown"),
    (status = 415, description = "The body is not JSON"),
    (status = 422, description = "A currency is unknown, or the table lacks it"),
    (status = 503, description = "The table is too old, or has not been loaded yet"),
))]
async fn cross_rate(
    _: NoQuery,
    Json(pair): Json<Pair>,
    rates: Data<Rates>,
) -> Result<HttpResponse, Problem> {
    let currency =
        |code: &str| code.parse().map_err(|why| Problem::refused(why).code("unknown_currency"));
    match rates.quote(currency(&pair.from_currency)?, currency(&pair.to_currency)?) {
        Ok(quote) => Ok(chassis::json(&quote)),
        Err(why @ (NoQuote::NotListed(_) | NoQuote::Extreme(..))) => {
            Err(Problem::refused(why).code("no_rate"))
        }
        Err(why @ (NoQuote::NotLoaded | NoQuote::TooOld(_))) => {
            Err(Problem::unavailable(why).code("rate_unavailable"))
        }
    }
}
