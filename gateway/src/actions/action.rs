use std::sync::Arc;

use hyper::body::Incoming;

use super::cache::{Cached, Store, Write};
use super::compose::Composition;
use super::docs::Docs;
use super::mirror::Mirror;
use super::proxy::Proxy;
use super::redirect::Redirect;
use super::respond::Respond;
use crate::message::{Error, RequestContext, Response};
use crate::upstream::{Scope, Upstream};

pub(crate) struct Action(pub(super) Kind);

pub(super) enum Kind {
    Proxy(ProxyAction),
    Compose(Arc<Composition>, Option<Cached>),
    Redirect(Redirect),
    Respond(Respond),
    Docs(Docs),
}

pub(super) struct ProxyAction {
    pub(super) proxy: Arc<Proxy>,
    /// Each side of a split has its own, so that no response crosses to another side.
    pub(super) caches: Vec<Cached>,
    pub(super) mirror: Option<Mirror>,
    pub(super) store: Arc<Store>,
}

impl From<Docs> for Action {
    fn from(docs: Docs) -> Self {
        Self(Kind::Docs(docs))
    }
}

impl Action {
    /// An action that reads the request's body takes it out of `body`.
    pub(crate) async fn run(
        &self,
        request: &RequestContext,
        body: &mut Option<Incoming>,
    ) -> Result<Response, Error> {
        match &self.0 {
            Kind::Proxy(proxy) => proxy.run(request, body.take()).await,
            Kind::Compose(composition, cache) => {
                if let Some(cache) = cache
                    && let Some(response) = cache.serve(request).await
                {
                    return response;
                }
                let response = Box::pin(composition.serve(request)).await?;
                Ok(cache.iter().fold(response, |response, cache| cache.bypassed(request, response)))
            }
            Kind::Redirect(redirect) => redirect.serve(request),
            Kind::Respond(respond) => Ok(respond.serve()),
            Kind::Docs(docs) => Box::pin(docs.serve(request)).await,
        }
    }

    /// Each upstream that it can call, with the scopes of those calls.
    pub(crate) fn upstreams(&self) -> Vec<(&Arc<Upstream>, &[Scope])> {
        match &self.0 {
            Kind::Proxy(ProxyAction { proxy, mirror, .. }) => {
                let sides = proxy.split.0.iter().map(|(upstream, _)| (upstream, &proxy.scopes[..]));
                sides.chain(mirror.as_ref().map(Mirror::target)).collect()
            }
            Kind::Compose(composition, _) => composition.upstreams().collect(),
            Kind::Redirect(_) | Kind::Respond(_) | Kind::Docs(_) => Vec::new(),
        }
    }

    /// What would happen to `request`, as lines for `--explain`.
    pub(crate) fn describe(&self, request: &RequestContext) -> Vec<String> {
        let cache = |is_cached: bool| {
            is_cached.then(|| "cache: serves a stored response if it has one".to_owned())
        };
        match &self.0 {
            Kind::Proxy(ProxyAction { proxy, caches, mirror, .. }) => {
                let before = mirror
                    .as_ref()
                    .map(Mirror::describe)
                    .into_iter()
                    .chain(cache(!caches.is_empty()));
                before.chain(proxy.describe(request)).collect()
            }
            Kind::Compose(composition, cached) => {
                cache(cached.is_some()).into_iter().chain(composition.describe(request)).collect()
            }
            Kind::Redirect(redirect) => vec![redirect.describe(request)],
            Kind::Respond(respond) => vec![format!("respond: {}", respond.serve().status())],
            Kind::Docs(_) => vec!["docs: the upstreams' OpenAPI documents".into()],
        }
    }
}

impl ProxyAction {
    async fn run(
        &self,
        request: &RequestContext,
        body: Option<Incoming>,
    ) -> Result<Response, Error> {
        let payload = self.proxy.receive(request, body).await?;
        if let Some(mirror) = &self.mirror {
            mirror.copy(&self.proxy, request, &payload);
        }
        let side = self.proxy.split.choose(request);
        let cache = self.caches.get(side);
        if let Some(cache) = cache.filter(|_| payload.is_empty())
            && let Some(response) = cache.serve(request).await
        {
            return response;
        }
        let write = Write::begin(&self.store, request);
        // Boxed, so that a request that the cache serves does not carry a call's large state.
        let response = Box::pin(self.proxy.pass(side, request, payload)).await?;
        if let Some(write) = write {
            write.answered(&response);
        }
        Ok(match cache {
            Some(cache) => cache.bypassed(request, response),
            None => response,
        })
    }
}
