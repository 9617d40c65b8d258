//! Canada's federal income tax brackets.

use actix_web::HttpResponse;
use actix_web::http::StatusCode;
use actix_web::web::{self, Data, Path};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::faults::{Api, Faults, Mode, Outcome};

const YEAR_WITHOUT_A_PATH: u16 = 2022;
const UPPER_RATES: [f64; 4] = [0.205, 0.26, 0.29, 0.33];
/// Year, lowest rate, thresholds.
const YEARS: [(u16, f64, [u32; 4]); 8] = [
    (2019, 0.15, [47630, 95259, 147667, 210371]),
    (2020, 0.15, [48535, 97069, 150473, 214368]),
    (2021, 0.15, [49020, 98040, 151978, 216511]),
    (2022, 0.15, [50197, 100392, 155625, 221708]),
    (2023, 0.15, [53359, 106717, 165430, 235675]),
    (2024, 0.15, [55867, 111733, 173205, 246752]),
    (2025, 0.145, [57375, 114750, 177882, 253414]),
    (2026, 0.14, [58523, 117045, 181440, 258482]),
];

/// The real API serves two calls at a time; this one does so while it is flaky.
pub(crate) struct Desks(Semaphore);

impl Default for Desks {
    fn default() -> Self {
        Self(Semaphore::new(2))
    }
}

pub(crate) fn routes(routes: &mut web::ServiceConfig) {
    routes.service(web::resource("/tax-calculator/").get(without_year));
    routes.service(web::resource("/tax-calculator/tax-year/{year}").get(by_year));
    routes.service(web::redirect("/tax-calculator", "/tax-calculator/").permanent());
}

async fn without_year(faults: Data<Faults>) -> HttpResponse {
    // Only the year route of the real API is flaky.
    if faults.mode(Api::Tax) != Mode::Flaky && faults.suffer(Api::Tax).await != Outcome::Serve {
        return failure();
    }
    brackets(Some(YEAR_WITHOUT_A_PATH))
}

async fn by_year(year: Path<String>, faults: Data<Faults>, desks: Data<Desks>) -> HttpResponse {
    let _desk = match faults.mode(Api::Tax) {
        Mode::Flaky => desks.0.acquire().await.ok(),
        _ => None,
    };
    match faults.suffer(Api::Tax).await {
        Outcome::Serve => brackets(year.parse().ok()),
        Outcome::Outage | Outcome::Glitch => failure(),
    }
}

fn brackets(year: Option<u16>) -> HttpResponse {
    let Some((_, lowest_rate, thresholds)) = YEARS.iter().find(|(known, ..)| Some(*known) == year)
    else {
        return error(StatusCode::NOT_FOUND, "NOT_FOUND", "There are no brackets for that year");
    };
    let rates = std::iter::once(lowest_rate).chain(&UPPER_RATES);
    let starts = std::iter::once(&0).chain(thresholds);
    let brackets =
        rates.zip(starts).enumerate().map(|(index, (rate, min))| match thresholds.get(index) {
            Some(max) => json!({"min": min, "max": max, "rate": rate}),
            None => json!({"min": min, "rate": rate}),
        });
    answer(StatusCode::OK, &json!({"tax_brackets": brackets.collect::<Value>()}))
}

fn failure() -> HttpResponse {
    error(
        StatusCode::INTERNAL_SERVER_ERROR,
        "INTERNAL_SERVER_ERROR",
        "The brackets could not be read",
    )
}

fn error(status: StatusCode, code: &str, message: &str) -> HttpResponse {
    answer(status, &json!({"errors": [{"code": code, "field": "", "message": message}]}))
}

/// Like the real API, it closes each connection.
fn answer(status: StatusCode, body: &Value) -> HttpResponse {
    HttpResponse::build(status).force_close().json(body)
}
