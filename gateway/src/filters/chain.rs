//! A route's filters, in the order in which they see a request.

use std::sync::Arc;

use chassis::SettingsError;
use http::HeaderName;

use super::allow::Allow;
use super::auth::{Auth, Scheme};
use super::compression::Compression;
use super::cors::Cors;
use super::filter::{Filter, Step, Verdict};
use super::headers::{RequestHeaders, ResponseHeaders};
use super::rate_limit::Limiters;
use super::require::Require;
use crate::config::route::{CorsSettings, RouteSettings};
use crate::config::{Named, OneOrMany, Switch, at, ensure, under};
use crate::message::{Memory, Pattern, RequestContext, Response};

/// What routes refer to by name, or inherit.
pub(crate) struct Shared<'a> {
    pub(crate) auth: &'a Named<Arc<Scheme>>,
    pub(crate) cors: Option<&'a CorsSettings>,
    pub(crate) limiters: Limiters<'a>,
    pub(crate) memory: &'a Memory,
    /// The headers that some route sets from a client's identity. No client may send them on any
    /// route, since an upstream cannot tell which route a request came by.
    pub(crate) protected: Vec<HeaderName>,
}

#[derive(Default)]
pub(crate) struct Chain {
    filters: Vec<Box<dyn Filter>>,
    pub(crate) answers_preflights: bool,
}

impl Chain {
    /// `key` tells this route's rate limits from those of every other route.
    pub(crate) fn build(
        route: &RouteSettings,
        key: &str,
        pattern: &Pattern,
        shared: &mut Shared<'_>,
    ) -> Result<Self, SettingsError> {
        let cors = match &route.cors {
            Some(Switch::Off) => None,
            Some(Switch::With(own)) => Some(own),
            Some(Switch::On) => Some(
                shared
                    .cors
                    .ok_or("`true` needs `cors` at the top of the file")
                    .map_err(at("cors"))?,
            ),
            None => shared.cors,
        };
        let auth = route.auth.as_ref().map(|names| Auth::build(&names.0, shared.auth));
        let auth = auth.transpose().map_err(at("auth"))?;
        let has_auth = auth.is_some();
        ensure(has_auth || route.require.is_none(), "require", "needs `auth` on the route")?;
        let wants_claims = route.require.as_ref().is_some_and(|it| !it.claims.0.is_empty());
        let gets_claims = auth.as_ref().is_some_and(Auth::gives_claims);
        ensure(gets_claims || !wants_claims, "require", "`claims` needs a `jwt` scheme in `auth`")?;
        let has_names = auth.as_ref().is_some_and(Auth::names_every_client);
        let limits = shared.limiters.build(key, OneOrMany::of(&route.rate_limit), has_names);
        let [before_auth, after_auth] = limits.map_err(under("rate_limit"))?;
        let response_headers =
            route.response_headers.as_ref().map(|it| ResponseHeaders::build(it, pattern, has_auth));
        let request_headers = route
            .request_headers
            .as_ref()
            .map(|it| RequestHeaders::build(it, pattern, has_auth, &mut shared.protected));

        let mut chain = Self { filters: Vec::new(), answers_preflights: cors.is_some() };
        chain.add(response_headers.transpose().map_err(under("response_headers"))?);
        chain.add(route.compress.then(|| Compression::new(shared.memory)));
        // CORS comes before the guards, since a preflight has no credentials and a page must be
        // able to read a refusal.
        chain.add(cors.map(Cors::build).transpose().map_err(under("cors"))?);
        chain.add(Allow::build(&route.allow, &route.deny)?);
        // A limit by address comes before auth, so that it slows the guessing of keys too.
        chain.add(before_auth);
        chain.add(auth);
        chain.add(route.require.as_ref().map(Require::new));
        chain.add(after_auth);
        chain.add(request_headers.transpose().map_err(under("request_headers"))?);
        Ok(chain)
    }

    fn add(&mut self, filter: Option<impl Filter + 'static>) {
        self.filters.extend(filter.map(|filter| Box::new(filter) as Box<dyn Filter>));
    }

    pub(crate) fn describe(&self) -> impl Iterator<Item = String> {
        self.filters.iter().map(|filter| filter.describe())
    }

    /// Gives how many filters saw the request, and the last one's verdict.
    pub(crate) async fn on_request(&self, request: &mut RequestContext) -> (usize, Verdict) {
        for (index, filter) in self.filters.iter().enumerate() {
            let verdict = match filter.on_request(request) {
                Step::Now(verdict) => verdict,
                Step::Later(verdict) => verdict.await,
            };
            if !matches!(verdict, Ok(None)) {
                return (index + 1, verdict);
            }
        }
        (self.filters.len(), Ok(None))
    }

    /// Passes `response` back through the first `count` filters, in reverse.
    pub(crate) fn on_response(
        &self,
        count: usize,
        request: &RequestContext,
        response: &mut Response,
    ) {
        self.filters[..count].iter().rev().for_each(|filter| filter.on_response(request, response));
    }
}
