use std::sync::LazyLock;

use actix_web::HttpResponse;
use actix_web::web::{self, Data};
use resilience::{InvalidSetting, Limiter, Rate};
use serde_json::json;

use crate::faults::{Api, Faults, Outcome, outage_page};

static FIRST: LazyLock<Vec<&str>> =
    LazyLock::new(|| include_str!("../data/first-names.txt").lines().collect());
static LAST: LazyLock<Vec<&str>> =
    LazyLock::new(|| include_str!("../data/last-names.txt").lines().collect());

/// Ten requests a second, shared by all callers.
pub(crate) struct Quota(Limiter);

impl Quota {
    pub(crate) fn new() -> Result<Self, InvalidSetting> {
        Limiter::new(Rate::per_second(10)).map(Self)
    }
}

pub(crate) fn routes(routes: &mut web::ServiceConfig) {
    routes.service(web::resource("/api/v0/").get(name));
}

async fn name(faults: Data<Faults>, quota: Data<Quota>) -> HttpResponse {
    let over_quota =
        || HttpResponse::TooManyRequests().content_type("text/plain").body("slow down\n");
    if !quota.0.check().is_allowed() {
        return over_quota();
    }
    match faults.suffer(Api::Names).await {
        Outcome::Outage => outage_page(),
        // As when other callers spend the quota.
        Outcome::Glitch => over_quota(),
        Outcome::Serve => {
            let name = json!({"first_name": fastrand::choice(&*FIRST), "last_name": fastrand::choice(&*LAST)});
            // Clients must not rely on this API's content type.
            HttpResponse::Ok().content_type("text/plain; charset=utf-8").body(name.to_string())
        }
    }
}
