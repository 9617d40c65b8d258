use std::collections::BTreeMap;

use actix_web::web::{self, Data};
use actix_web::{HttpRequest, HttpResponse};
use chassis::Query;
use serde_json::json;

use crate::faults::{Api, Faults, Outcome, outage_page};

pub(crate) fn routes(routes: &mut web::ServiceConfig) {
    routes.service(web::resource("/get").get(echo));
}

async fn echo(
    request: HttpRequest,
    Query(args): Query<BTreeMap<String, String>>,
    faults: Data<Faults>,
) -> HttpResponse {
    if faults.suffer(Api::Httpbin).await != Outcome::Serve {
        return outage_page();
    }
    HttpResponse::Ok().json(json!({"args": args, "url": request.uri().to_string()}))
}
