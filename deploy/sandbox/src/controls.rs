use std::time::Duration;

use actix_web::HttpResponse;
use actix_web::web::{self, Data, Path, PathConfig};
use chassis::{Problem, Query};
use serde::Deserialize;

use crate::faults::{Api, Faults, Mode};

pub(crate) fn routes(routes: &mut web::ServiceConfig) {
    let naming_the_choices =
        PathConfig::default().error_handler(|error, _| Problem::malformed(error).into());
    routes.service(web::resource("/faults").get(show));
    // PUT, because a page on another site cannot send one without asking first.
    routes.service(web::resource("/faults/{api}/{mode}").app_data(naming_the_choices).put(set));
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    delay_ms: Option<u16>,
}

async fn show(faults: Data<Faults>) -> HttpResponse {
    HttpResponse::Ok().json(faults.modes())
}

async fn set(
    path: Path<(Api, Mode)>,
    Query(options): Query<Options>,
    faults: Data<Faults>,
) -> HttpResponse {
    let (api, mode) = *path;
    faults.set(api, mode, options.delay_ms.map(|delay| Duration::from_millis(delay.into())));
    log::info!("the {api:?} API is now {mode:?}");
    show(faults).await
}
