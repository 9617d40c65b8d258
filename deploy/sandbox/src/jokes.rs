use std::sync::LazyLock;

use actix_web::HttpResponse;
use actix_web::web::{self, Data};
use chassis::Query;
use serde::Deserialize;
use serde_json::json;

use crate::faults::{Api, Faults, Outcome, outage_page};

static JOKES: LazyLock<Vec<&str>> =
    LazyLock::new(|| include_str!("../data/jokes.txt").lines().collect());

pub(crate) fn routes(routes: &mut web::ServiceConfig) {
    routes.service(web::resource("/joke").get(wrapped));
    routes.service(web::resource("/jokes/random").get(plain));
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Hero {
    first_name: Option<String>,
    last_name: Option<String>,
}

fn pick() -> (usize, &'static str) {
    let id = fastrand::usize(..JOKES.len());
    (id, JOKES[id])
}

async fn wrapped(Query(hero): Query<Hero>, faults: Data<Faults>) -> HttpResponse {
    match faults.suffer(Api::Jokes).await {
        Outcome::Outage => outage_page(),
        // This API reports its errors as 200.
        Outcome::Glitch => {
            HttpResponse::Ok().json(json!({"type": "NoSuchQuoteException", "value": "No quote."}))
        }
        Outcome::Serve => {
            let first = hero.first_name.as_deref().unwrap_or("Chuck");
            let last = hero.last_name.as_deref().unwrap_or("Norris");
            let (id, joke) = pick();
            let joke =
                joke.replace('"', "&quot;").replace("Chuck Norris", &format!("{first} {last}"));
            let value = json!({"id": id, "joke": joke, "categories": ["nerdy"]});
            HttpResponse::Ok().json(json!({"type": "success", "value": value}))
        }
    }
}

async fn plain(faults: Data<Faults>) -> HttpResponse {
    if faults.suffer(Api::Jokes).await != Outcome::Serve {
        return outage_page();
    }
    let (id, joke) = pick();
    HttpResponse::Ok().json(json!({"id": id.to_string(), "value": joke}))
}
