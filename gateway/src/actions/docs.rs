//! The upstreams' OpenAPI documents, browsable together in Swagger UI.

use std::sync::Arc;

use chassis::Problem;
use http::{HeaderValue, StatusCode};
use serde_json::{Map, Value, json};
use transport::MemoryBudget;
use utoipa_swagger_ui::{Config, Url};

use super::compose::fetch_json;
use crate::config::Named;
use crate::config::route::RouteSettings;
use crate::message::{Error, Memory, Pattern, RequestContext, Response, response};
use crate::upstream::{Outgoing, Scope, Upstream};

pub(crate) struct Docs {
    pattern: Pattern,
    documents: Vec<Document>,
    memory: MemoryBudget,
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
        routes: &[&RouteSettings],
        memory: &Memory,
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
            memory: memory.buffers.clone(),
            documents: upstreams
                .values()
                .filter(|upstream| upstream.settings.openapi.is_some())
                .map(document)
                .collect(),
        }
    }

    pub(super) async fn serve(&self, request: &RequestContext) -> Result<Response, Error> {
        let path = request.path();
        let Some(file) = self.pattern.rest_of(path).strip_prefix('/') else {
            // The page's links are relative, so it needs its slash.
            let folder = format!("./{}/", path.rsplit('/').next().unwrap_or_default());
            return Ok(response::redirect(
                StatusCode::PERMANENT_REDIRECT,
                folder.try_into().map_err(Problem::malformed)?,
            ));
        };
        if let Some(document) = self.documents.iter().find(|document| document.file == file) {
            return document.fetch(request, &self.memory).await;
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
        Ok(response::ok(
            HeaderValue::try_from(asset.content_type).map_err(Problem::malformed)?,
            asset.bytes.into_owned(),
        ))
    }
}

impl Document {
    /// The upstream's document, with its paths as the gateway serves them, so that "Try it out" works.
    async fn fetch(
        &self,
        request: &RequestContext,
        memory: &MemoryBudget,
    ) -> Result<Response, Error> {
        let target = self.upstream.settings.openapi.as_deref().unwrap_or_default();
        let (name, scope) = (self.upstream.name(), Scope::new("GET", "its OpenAPI document"));
        // The page is public, so the upstream gets none of the client's headers.
        let edit_headers = |headers: &mut http::HeaderMap| {
            crate::message::headers::remove_where(headers, |name| name != http::header::HOST)
        };
        let outgoing = Outgoing {
            edit_headers: &edit_headers,
            ..Outgoing::get(request, Some(target), &scope)
        };
        let (text, _) = fetch_json(&self.upstream, outgoing, memory)
            .await
            .map_err(|failure| failure.into_error(name))?;
        let unusable = |_| Error::bad_gateway(format!("{name} has no OpenAPI document there"));
        let mut document: Map<String, Value> = serde_json::from_slice(&text).map_err(unusable)?;
        if let Some(Value::Object(paths)) = document.get_mut("paths") {
            *paths = std::mem::take(paths)
                .into_iter()
                .map(|(path, item)| (self.outside(path), item))
                .collect();
        }
        document.insert("servers".into(), json!([{"url": "/"}]));
        Ok(response::ok(response::JSON, Value::Object(document).to_string()))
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
