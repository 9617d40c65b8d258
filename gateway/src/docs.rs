//! The upstreams' OpenAPI documents, browsable together in Swagger UI.

use std::sync::Arc;

use actix_http::StatusCode;
use actix_http::header::{self, HeaderValue};
use bytes::Bytes;
use chassis::Problem;
use serde_json::{Map, Value, json};
use utoipa_swagger_ui::{Config, Url};

use crate::answer::{self, Answer};
use crate::caller::Caller;
use crate::compose::fetch_json;
use crate::config::{Named, RouteSettings};
use crate::routing::Pattern;
use crate::upstream::Upstream;

pub(crate) struct Docs {
    pattern: Pattern,
    documents: Vec<Document>,
}

struct Document {
    /// `UPSTREAM.json`.
    file: String,
    upstream: Arc<Upstream>,
    /// The upstream's path and the gateway's, for each of its routes that rewrites.
    moved: Vec<(String, String)>,
}

impl Docs {
    pub(crate) fn new(
        pattern: Pattern,
        upstreams: &Named<Arc<Upstream>>,
        routes: &[RouteSettings],
    ) -> Self {
        let document = |upstream: &Arc<Upstream>| {
            let own =
                routes.iter().filter(|route| route.upstream.as_deref() == Some(upstream.name()));
            let moved = own
                .filter_map(|route| Some((route.rewrite.clone()?, route.path.clone())))
                .collect();
            Document {
                file: format!("{}.json", upstream.name()),
                upstream: upstream.clone(),
                moved,
            }
        };
        Self {
            pattern,
            documents: upstreams
                .values()
                .filter(|upstream| upstream.settings.openapi.is_some())
                .map(document)
                .collect(),
        }
    }

    pub(crate) async fn serve(&self, caller: &Caller<'_>) -> Result<Answer, Problem> {
        let path = caller.head.uri.path();
        let Some(file) = self.pattern.rest_of(path).strip_prefix('/') else {
            // The page's links are relative, so it needs its slash.
            let mut answer = answer::whole(StatusCode::PERMANENT_REDIRECT, Bytes::new());
            let folder = format!("./{}/", path.rsplit('/').next().unwrap_or_default());
            answer
                .headers_mut()
                .insert(header::LOCATION, folder.try_into().map_err(Problem::malformed)?);
            return Ok(answer);
        };
        if let Some(document) = self.documents.iter().find(|document| document.file == file) {
            return document.fetch(caller).await;
        }
        let urls = self
            .documents
            .iter()
            .map(|document| Url::new(document.upstream.name(), &document.file));
        // Without "none", the page would send each document's address to a public validator.
        let asset =
            utoipa_swagger_ui::serve(file, Arc::new(Config::new(urls).validator_url("none")));
        let asset =
            asset.ok().flatten().ok_or_else(|| Problem::not_found("there is no such document"))?;
        Ok(answer::ok(
            HeaderValue::try_from(asset.content_type).map_err(Problem::malformed)?,
            asset.bytes.into_owned(),
        ))
    }
}

impl Document {
    /// The upstream's document, with its paths as the gateway serves them, so that "Try it out" works.
    async fn fetch(&self, caller: &Caller<'_>) -> Result<Answer, Problem> {
        let target = self.upstream.settings.openapi.as_deref().unwrap_or_default();
        let request = self.upstream.get(caller, target, "GET its OpenAPI document", &|_| {});
        let text = fetch_json(&self.upstream, request)
            .await
            .map_err(|failure| failure.into_problem(self.upstream.name()))?;
        let unusable = |_| {
            Problem::new(
                StatusCode::BAD_GATEWAY,
                format!("{} has no OpenAPI document there", self.upstream.name()),
            )
        };
        let mut document: Map<String, Value> = serde_json::from_slice(&text).map_err(unusable)?;
        if let Some(Value::Object(paths)) = document.get_mut("paths") {
            *paths = std::mem::take(paths)
                .into_iter()
                .map(|(path, item)| (self.outside(path), item))
                .collect();
        }
        document.insert("servers".into(), json!([{"url": "/"}]));
        Ok(answer::ok(answer::JSON, Value::Object(document).to_string()))
    }

    fn outside(&self, path: String) -> String {
        let moved =
            self.moved.iter().find_map(|(inside, outside)| match outside.strip_suffix("/*") {
                Some(prefix) => {
                    let rest = path.strip_prefix(inside.trim_end_matches(['*', '/']))?;
                    (rest.is_empty() || rest.starts_with('/')).then(|| [prefix, rest].concat())
                }
                None => (*inside == path).then(|| outside.clone()),
            });
        moved.unwrap_or(path)
    }
}
