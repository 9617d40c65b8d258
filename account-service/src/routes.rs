use actix_web::{
    HttpResponse,
    http::StatusCode,
    web::{self, Data, Path},
};
use banking::{Id, Identity, Limit, database_down};
use chassis::{Json, NoQuery, Problem, Query};
use serde::Deserialize;
use utoipa::{IntoParams, OpenApi};

use crate::{
    account::{Account, Application},
    internal::Instance,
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
        (status = 400, description = "A field is missing, unknown or malformed"),
        (status = 403, description = "The client may not open an account for this owner"),
        (status = 409, description = "The number belongs to an account with other fields"),
        (status = 415, description = "The body is not JSON"),
        (status = 422, description = "The currency is unknown or not in circulation"),
    ),
)]
async fn create(
    _: NoQuery,
    client: Identity,
    Json(application): Json<Application>,
    store: Data<Store>,
    instance: Data<Instance>,
) -> Result<HttpResponse, Problem> {
    let lost_id = application.account_id.clone().map(String::from);
    let details = application.details(&client)?;
    let (number, currency) = (&details.account_number, details.currency);
    let retry = |problem: Problem| problem.advising_on_failure("send the same request again");
    if currency.circulates() || lost_id.is_some() {
        instance.noticed().await;
        let account_id = lost_id.clone().unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
        let account = Account { details: details.clone(), account_id, in_ledger: false };
        store.insert_if_new(account).await.map_err(|error| retry(error.into()))?;
    }
    let is_same = |stored: &Account| {
        stored.details == details && lost_id.as_ref().is_none_or(|id| *id == stored.account_id)
    };
    match store.find(number).await.map_err(database_down).map_err(retry)? {
        Some(stored) if is_same(&stored) => Ok(chassis::json(&stored)),
        Some(_) => {
            let detail = format!("account {number} already exists with other fields");
            Err(Problem::new(StatusCode::CONFLICT, detail).code("account_exists"))
        }
        None => Err(Problem::refused(format!("{currency} is not a currency in circulation"))
            .code("unknown_currency")),
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Paging {
    #[serde(default)]
    #[param(value_type = u16, required = false, minimum = 1, maximum = 1000, default = 100)]
    limit: Limit,
    /// From the `Link` header of the page before.
    #[param(value_type = Id, required = false)]
    cursor: Option<Id>,
}

/// Lists the accounts that the client may read, in order of number.
#[utoipa::path(get, path = LIST, tag = "account-service", params(Paging), responses(
    (status = 200, description = "A page; `Link` leads to the next", body = [Account]),
    (status = 400, description = "The limit or the cursor is malformed"),
))]
async fn list(
    client: Identity,
    Query(paging): Query<Paging>,
    store: Data<Store>,
) -> Result<HttpResponse, Problem> {
    let after = paging.cursor.map(String::from).unwrap_or_default();
    let owner = (!client.admin).then_some(&*client.name);
    let accounts =
        store.list(owner, &after, paging.limit.to_read()).await.map_err(database_down)?;
    let rows = accounts.iter().map(|account| (&account.details.account_number, account));
    Ok(banking::page(LIST, paging.limit, rows))
}

/// Finds one account.
#[utoipa::path(get, path = "/banking/account/getSpecificAccount/{accountNumber}",
    tag = "account-service", params(("accountNumber" = Id, Path)),
    responses(
        (status = 200, description = "The account", body = Account),
        (status = 403, description = "The account does not belong to the client"),
        (status = 404, description = "There is no such account"),
    ),
)]
async fn find(
    _: NoQuery,
    client: Identity,
    number: Path<String>,
    store: Data<Store>,
) -> Result<HttpResponse, Problem> {
    let number = Id::in_path(number.into_inner(), "account")?;
    let missing =
        || Problem::not_found(format!("there is no account {number}")).code("unknown_account");
    let account = store.find(&number).await.map_err(database_down)?.ok_or_else(missing)?;
    client.require_owner(&number, account.details.owner.as_deref())?;
    Ok(chassis::json(&account))
}
