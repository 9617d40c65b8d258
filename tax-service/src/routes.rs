use actix_web::http::StatusCode;
use actix_web::web::{self, Data};
use actix_web::{HttpMessage, HttpRequest, HttpResponse};
use chassis::metrics::Counter;
use chassis::{Body, Problem, Query};
use money::{Number, NumberError, Numeral};
use serde::Deserialize;
use utoipa::{IntoParams, OpenApi, ToSchema};

use crate::brackets::Brackets;
use crate::input::{InputError, Salary, Year};
use crate::tax::Assessment;

#[derive(OpenApi)]
#[openapi(paths(by_query, by_body))]
pub(crate) struct Api;

pub(crate) struct Calculator {
    pub(crate) brackets: Brackets,
    pub(crate) default_year: Option<Year>,
    pub(crate) calculations: Counter,
    pub(crate) errors: Counter,
}

pub(crate) fn configure(routes: &mut web::ServiceConfig) {
    routes.service(web::resource("/income-salary").get(by_query).post(by_body));
}

#[derive(Deserialize, IntoParams, ToSchema)]
#[into_params(parameter_in = Query)]
struct TaxForm {
    #[param(value_type = f64, minimum = 0, maximum = 1e15, example = 100000)]
    #[schema(value_type = f64, minimum = 0, maximum = 1e15, example = 100000)]
    salary: String,
    #[param(value_type = Option<u16>, minimum = 1900, maximum = 2100, example = 2022)]
    #[schema(value_type = Option<u16>, minimum = 1900, maximum = 2100, example = 2022)]
    year: Option<String>,
}

#[derive(Deserialize)]
struct TaxJson {
    salary: Numeral,
    year: Option<Numeral>,
}

struct Question {
    salary: Result<Number, NumberError>,
    year: Option<Result<Number, NumberError>>,
}

impl From<TaxForm> for Question {
    fn from(TaxForm { salary, year }: TaxForm) -> Self {
        // A form sends a field that was left blank as empty.
        let year = year.filter(|year| !year.trim().is_empty());
        Self { salary: salary.trim().parse(), year: year.map(|year| year.trim().parse()) }
    }
}

impl From<TaxJson> for Question {
    fn from(TaxJson { salary, year }: TaxJson) -> Self {
        Self { salary: salary.exact(), year: year.map(Numeral::exact) }
    }
}

/// Calculates the tax on a salary.
#[utoipa::path(get, path = "/income-salary", tag = "tax-service", params(TaxForm), responses(
    (status = 200, description = "The tax, and how each bracket adds to it", body = Assessment),
    (status = 400, description = "The salary or the year is missing, malformed or out of range"),
    (status = 422, description = "The tax API has no brackets for the year"),
    (status = 502, description = "The tax API failed, and no earlier table is held"),
))]
async fn by_query(
    Query(form): Query<TaxForm>,
    calculator: Data<Calculator>,
) -> Result<HttpResponse, Problem> {
    answer(form.into(), &calculator).await
}

/// Calculates the tax on a salary, sent as a form or as JSON.
#[utoipa::path(post, path = "/income-salary", tag = "tax-service",
    request_body(content((TaxForm = "application/json"), (TaxForm = "application/x-www-form-urlencoded"))),
    responses(
        (status = 200, description = "The tax, and how each bracket adds to it", body = Assessment),
        (status = 400, description = "The salary or the year is missing, malformed or out of range"),
        (status = 415, description = "The body is neither a form nor JSON"),
        (status = 422, description = "The tax API has no brackets for the year"),
        (status = 502, description = "The tax API failed, and no earlier table is held"),
    ),
)]
async fn by_body(
    request: HttpRequest,
    body: Body,
    calculator: Data<Calculator>,
) -> Result<HttpResponse, Problem> {
    let is = |kind: &str| request.content_type().eq_ignore_ascii_case(kind);
    let question = if is("application/json") {
        chassis::parse_json::<TaxJson>(&body)?.into()
    } else if is("application/x-www-form-urlencoded") || body.is_empty() {
        chassis::parse_form::<TaxForm>(&body)?.into()
    } else {
        let detail =
            "the content type must be application/json or application/x-www-form-urlencoded";
        return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail));
    };
    answer(question, &calculator).await
}

async fn answer(question: Question, calculator: &Calculator) -> Result<HttpResponse, Problem> {
    let salary: Salary = field("salary", question.salary)?;
    let year =
        question.year.map(|year| field("year", year)).transpose()?.or(calculator.default_year);
    let table =
        calculator.brackets.table(year).await.inspect_err(|_| calculator.errors.increment())?;
    let table = table.ok_or_else(|| {
        let year = year.map(|year| year.to_string()).unwrap_or_default();
        Problem::refused(format!("the tax API has no brackets for {year}")).code("unknown_year")
    })?;
    calculator.calculations.increment();
    Ok(chassis::json(&table.assess(salary, year)))
}

fn field<T>(name: &str, number: Result<Number, NumberError>) -> Result<T, Problem>
where
    T: TryFrom<Number, Error = InputError>,
{
    let refuse = |why: &dyn std::error::Error| Problem::malformed(format!("{name}: {why}"));
    number.map_err(|why| refuse(&why))?.try_into().map_err(|why| refuse(&why))
}
