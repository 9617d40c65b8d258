use actix_web::{
    HttpResponse,
    http::StatusCode,
    web::{self, Data, Path},
};
use banking::{Id, Limit, database_down};
use chassis::{Json, Problem, Query};
use serde::Deserialize;
use utoipa::{IntoParams, OpenApi};

use crate::{
    account::{Account, Application},
    store::Store,
};

const LIST: &str = "/banking/account/getBankAccounts";

#[derive(OpenApi)]
#[openapi(paths(create, list, find))]
pub(crate) struct Api;

pub(crate) fn configure(routes: &mut web::ServiceConfig) {
    routes
        .service(web::resource("/banking/account/getSpecificAccount/{accountNumber}").get(find))
        .service(web::resource("/banking/account/createAccount").post(create))
        .service(web::resource(LIST).get(list));
}

/// Opens an account, which holds nothing until a deposit.
#[utoipa::path(post, path = "/banking/account/createAccount", tag = "account-service",
    request_body = Application,
    responses(
        (status = 200, description = "The account, new or identical to this one", body = Account),
        (status = 400, description = "A field is missing or malformed"),
        (status = 409, description = "The number belongs to an account with other fields"),
        (status = 415, description = "The body is not JSON"),
        (status = 422, description = "The currency is unknown or not in circulation"),
    ),
)]
async fn create(
    Json(application): Json<Application>,
    store: Data<Store>,
) -> Result<HttpResponse, Problem> {
    let account = Account::try_from(application).map_err(Problem::refused)?;
    let Account { account_number: number, currency, .. } = &account;
    let retry = |problem: Problem| problem.advising_on_failure("send the same request again");
    if currency.circulates() {
        store.insert_if_new(account.clone()).await.map_err(|error| retry(error.into()))?;
    }
    match store.find(number).await.map_err(database_down).map_err(retry)? {
        Some(stored) if stored == account => Ok(chassis::json(&stored)),
        Some(_) => {
            let detail = format!("account {number} already exists with other fields");
            Err(Problem::new(StatusCode::CONFLICT, detail))
        }
        None => Err(Problem::refused(format!("{currency} is not a currency in circulation"))),
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Paging {
    #[serde(default)]
    #[param(value_type = u16, required = false, minimum = 1, maximum = 1000, default = 100)]
    limit: Limit,
    /// From the `Link` header of the page before.
    #[param(value_type = Id, required = false)]
    cursor: Option<Id>,
}

/// Lists the accounts in order of number.
#[utoipa::path(get, path = LIST, tag = "account-service", params(Paging), responses(
    (status = 200, description = "A page; `Link` leads to the next", body = [Account]),
    (status = 400, description = "The limit or the cursor is malformed"),
))]
async fn list(Query(paging): Query<Paging>, store: Data<Store>) -> Result<HttpResponse, Problem> {
    let after = paging.cursor.map(String::from).unwrap_or_default();
    let accounts = store.list(&after, paging.limit.to_read()).await.map_err(database_down)?;
    let rows = accounts.iter().map(|account| (&account.account_number, account));
    Ok(banking::page(LIST, paging.limit, rows))
}

/// Finds one account.
#[utoipa::path(get, path = "/banking/account/getSpecificAccount/{accountNumber}",
    tag = "account-service", params(("accountNumber" = Id, Path)),
    responses(
        (status = 200, description = "The account", body = Account),
        (status = 404, description = "There is no such account"),
    ),
)]
async fn find(number: Path<String>, store: Data<Store>) -> Result<HttpResponse, Problem> {
    let number = Id::in_path(number, "account")?;
    match store.find(&number).await.map_err(database_down)? {
        Some(account) => Ok(chassis::json(&account)),
        None => Err(Problem::not_found(format!("there is no account {number}"))),
    }
}
