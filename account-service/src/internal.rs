//! The routes that only fund-transfer calls.

use std::time::Instant;

use actix_web::{
    HttpResponse,
    web::{Data, ServiceConfig, resource},
};
use banking::{
    Id, Identity,
    protocol::{INSTANCE, MARK_IN_LEDGER, RESTART_NOTICED},
};
use chassis::{Json, NoQuery, Problem};
use serde::Deserialize;

use crate::store::Store;

/// This run of the service.
pub(crate) struct Instance {
    name: String,
    started: Instant,
}

impl Instance {
    pub(crate) fn new() -> Self {
        Self { name: uuid::Uuid::new_v4().to_string(), started: Instant::now() }
    }

    /// Waits until no fund-transfer relies on what an earlier run told it.
    pub(crate) async fn noticed(&self) {
        if let Some(wait) = RESTART_NOTICED.checked_sub(self.started.elapsed()) {
            actix_web::rt::time::sleep(wait).await;
        }
    }
}

pub(crate) fn configure(routes: &mut ServiceConfig) {
    routes.service(resource(INSTANCE).get(instance)).service(resource(MARK_IN_LEDGER).post(mark));
}

async fn instance(_: NoQuery, instance: Data<Instance>) -> HttpResponse {
    chassis::json(&instance.name)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Marks {
    /// Each account's number and id.
    accounts: Vec<(Id, Id)>,
}

async fn mark(
    _: NoQuery,
    client: Identity,
    Json(marks): Json<Marks>,
    store: Data<Store>,
) -> Result<HttpResponse, Problem> {
    client.require_admin("marking accounts")?;
    let accounts = marks.accounts.into_iter().map(|(number, id)| (number.into(), id.into()));
    store.mark_in_ledger(accounts.collect()).await?;
    Ok(HttpResponse::Ok().finish())
}
