mod outside_systems;
mod rate_limit;
mod routing;

use chassis::Background;
use serde_json::{Value, json};
use testkit::{Answer, Http, Reply, Upstream};

struct Router {
    httpbin: Upstream,
    finder: Upstream,
    http: Http,
    _service: Background,
}

impl Router {
    /// Its httpbin echoes the query, and its finder the body.
    fn start(variables: &[(&str, &str)]) -> Self {
        let httpbin = Upstream::start(|seen| match seen.target.strip_prefix("/get?target=") {
            Some(target) => Answer::json(200, json!({"args": {"target": target}})),
            None => Answer::json(200, json!({"args": {}})),
        });
        let finder = Upstream::start(|seen| Answer::json(200, seen.text()));
        let urls = [httpbin.url(), finder.url()];
        let upstreams = [("HTTPBIN_URL", &*urls[0]), ("TARGET_FINDER_LINK", &*urls[1])];
        let service = Background::start(&[&upstreams, variables].concat(), target_router::start);
        let service = service.expect("the router starts");
        Self { httpbin, finder, http: Http::new(service.address()), _service: service }
    }

    fn find(&self, target: impl Into<Value>) -> Reply {
        self.http.post("/find", json!({"data": [1, 2], "target": target.into()}))
    }
}
