//! Passes a request to an upstream.

use std::sync::Arc;
use std::time::Duration;

use chassis::metrics::{METHOD_LABELS, method_index};
use chassis::{Problem, SettingsError};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use http::response::Parts;
use http::{HeaderMap, StatusCode};
use hyper::body::Incoming;

use super::cache::Origin;
use super::mount::Mount;
use super::tunnel::{self, Tunnel};
use crate::config::at;
use crate::config::route::RouteSettings;
use crate::message::{Error, Memory, Pattern, RequestContext, Response, Template, Value, path};
use crate::upstream::{
    Buffering, DEFAULT_IDLE, DEFAULT_STREAM_IDLE, Forwarded, Outgoing, Payload, Scope, Split,
    Upstream,
};

const DEFAULT_MAX_BODY: u64 = 1 << 30;

pub(super) struct Proxy {
    pub(super) split: Split,
    /// One for each kind of method.
    pub(super) scopes: [Scope; METHOD_LABELS.len()],
    pattern: Pattern,
    /// Its placeholders are positions in the request's path.
    rewrite: Option<Template<usize>>,
    idle: Option<Duration>,
    tunnel_idle: Duration,
    max_body: Option<u64>,
    memory: Memory,
}

/// Where a rewritten request goes.
pub(super) struct Rewritten<'a> {
    pub(super) target: String,
    mount: Mount<'a>,
}

impl Proxy {
    pub(super) fn build(
        route: &RouteSettings,
        name: &str,
        pattern: &Pattern,
        split: Split,
        memory: &Memory,
    ) -> Result<Self, SettingsError> {
        let rewrite = route.rewrite.as_deref().map(|text| text.strip_suffix('*').unwrap_or(text));
        let rewrite = rewrite.map(|text| Template::parse(text, |name| pattern.parameter(name)));
        Ok(Self {
            split,
            scopes: METHOD_LABELS.map(|method| Scope::new(method, name)),
            pattern: pattern.clone(),
            rewrite: rewrite.transpose().map_err(at("rewrite"))?,
            idle: route.idle_timeout.map(|idle| idle.0),
            tunnel_idle: route.tunnel_idle_timeout.map_or(DEFAULT_STREAM_IDLE, |idle| idle.0),
            max_body: route.max_body.map(|size| size.0),
            memory: memory.clone(),
        })
    }

    pub(super) async fn receive(
        &self,
        request: &RequestContext,
        body: Option<Incoming>,
    ) -> Result<Payload, Error> {
        request.notes.idle_timeout.set(self.idle);
        let Some(body) = body else { return Ok(Payload::without_body(request)) };
        // A gRPC stream may rightly last for days.
        let (limit, idle) = if request.is_grpc {
            (u64::MAX, DEFAULT_STREAM_IDLE)
        } else {
            (DEFAULT_MAX_BODY, DEFAULT_IDLE)
        };
        Box::pin(Payload::receive(
            request,
            body,
            self.max_body.unwrap_or(limit),
            self.idle.unwrap_or(idle),
            &self.memory,
        ))
        .await
    }

    pub(super) async fn pass(
        &self,
        side: usize,
        request: &RequestContext,
        payload: Payload,
    ) -> Result<Response, Error> {
        let (upstream, method) = (&self.split.0[side].0, &request.head.method);
        let upgrade = tunnel::requested_protocol(request).filter(|_| payload.is_empty());
        let outgoing = Outgoing {
            method,
            payload,
            upgrade,
            ..Outgoing::get(request, None, &self.scopes[method_index(method.as_str())])
        };
        let mut forwarded = self.send(upstream, outgoing).await?;
        upstream.keep_session(request, &mut forwarded);
        if forwarded.response.status() == StatusCode::SWITCHING_PROTOCOLS {
            Tunnel::attach(request, &mut forwarded, self.tunnel_idle, &self.memory)?;
        }
        Ok(forwarded.response)
    }

    async fn send(
        &self,
        upstream: &Arc<Upstream>,
        outgoing: Outgoing<'_>,
    ) -> Result<Forwarded, Error> {
        let (request, edit_first) = (outgoing.request, outgoing.edit_headers);
        let rewritten = self.rewritten(request)?;
        let mount = rewritten.as_ref().map(|rewritten| &rewritten.mount);
        let edit_headers = |headers: &mut HeaderMap| {
            edit_first(headers);
            mount.inspect(|mount| mount.announce(request, headers));
        };
        let target = rewritten.as_ref().map(|rewritten| rewritten.target.as_str());
        let outgoing =
            Outgoing { target, edit_headers: &edit_headers, idle: self.idle, ..outgoing };
        let mut forwarded = upstream.send(&outgoing).await?;
        mount.unwrap_or(&Mount::ROOT).map_back(
            request,
            forwarded.replica.endpoint().url(),
            forwarded.response.headers_mut(),
        );
        Ok(forwarded)
    }

    /// The rewritten path, then whatever `*` matched, then the client's query.
    pub(super) fn rewritten<'a>(
        &self,
        request: &'a RequestContext,
    ) -> Result<Option<Rewritten<'a>>, Error> {
        let (Some(rewrite), path) = (&self.rewrite, request.path()) else { return Ok(None) };
        let filled =
            rewrite.fill(|position| Some(Value::Segment(Pattern::segment_at(path, *position))));
        let mut filled =
            filled.map_err(|_| Problem::malformed("a segment of the path is `.` or `..`"))?;
        let rest = self.pattern.rest_of(path);
        let target = path::extended(&filled, rest, request.head.uri.query());
        filled.truncate(filled.find('?').unwrap_or(usize::MAX));
        let mount = Mount {
            outer: &path[..path.len() - rest.len()],
            inner: filled,
            is_prefix: self.pattern.open_ended,
        };
        Ok(Some(Rewritten { target, mount }))
    }

    pub(super) fn describe(&self, request: &RequestContext) -> Vec<String> {
        let target = self
            .rewritten(request)
            .ok()
            .flatten()
            .map_or(request.target().to_owned(), |it| it.target);
        let total: f64 = self.split.0.iter().map(|(_, weight)| f64::from(*weight)).sum();
        let side = |(upstream, weight): &(Arc<Upstream>, u32)| {
            let share = (self.split.0.len() > 1)
                .then(|| format!(" ({:.1}%)", f64::from(*weight) * 100.0 / total));
            format!(
                "upstream: {}{}, at {}",
                upstream.name(),
                share.unwrap_or_default(),
                upstream.urls(&target)
            )
        };
        self.split.0.iter().map(side).collect()
    }
}

/// One side of a route's split, as a source for the cache.
pub(super) struct Side {
    pub(super) proxy: Arc<Proxy>,
    pub(super) index: usize,
}

impl Origin for Side {
    fn fetch<'a>(
        &'a self,
        request: &'a RequestContext,
        edit_headers: &'a dyn Fn(&mut HeaderMap),
        buffering: &'a dyn Fn(&Parts) -> Buffering,
    ) -> LocalBoxFuture<'a, Result<Response, Error>> {
        let outgoing = Outgoing {
            edit_headers,
            buffering,
            ..Outgoing::get(request, None, &self.proxy.scopes[method_index("GET")])
        };
        let sending = self.proxy.send(&self.proxy.split.0[self.index].0, outgoing);
        sending.map(|forwarded| Ok(forwarded?.response)).boxed_local()
    }
}
