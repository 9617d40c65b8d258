//! Sends a copy of a request to a second upstream. The real request never waits for it.

use std::rc::Rc;
use std::sync::Arc;

use chassis::SettingsError;
use http_body_util::BodyExt;
use tokio::sync::Semaphore;

use super::proxy::Proxy;
use crate::config::route::MirrorSettings;
use crate::config::{Named, at, ensure};
use crate::message::RequestContext;
use crate::upstream::{Outgoing, Payload, Scope, Upstream};

/// Past this many, copies are skipped, so that a mirror that hangs holds little memory.
const MOST_IN_FLIGHT: usize = 256;

pub(super) struct Mirror {
    upstream: Arc<Upstream>,
    scope: [Scope; 1],
    percent: f64,
    places: Arc<Semaphore>,
}

impl Mirror {
    pub(super) fn build(
        settings: &MirrorSettings,
        route: &str,
        upstreams: &Named<Arc<Upstream>>,
    ) -> Result<Self, SettingsError> {
        let percent = settings.percent.unwrap_or(100.0);
        ensure((0.0..=100.0).contains(&percent), "percent", "must be from 0 to 100")?;
        Ok(Self {
            upstream: upstreams.find(&settings.upstream).map_err(at("upstream"))?.clone(),
            scope: [Scope::new("copies of", &format!("{route} (mirror)"))],
            percent,
            places: Semaphore::new(MOST_IN_FLIGHT).into(),
        })
    }

    pub(super) fn target(&self) -> (&Arc<Upstream>, &[Scope]) {
        (&self.upstream, &self.scope)
    }

    pub(super) fn describe(&self) -> String {
        format!("mirror: {}% to {}", self.percent, self.upstream.name())
    }

    /// A streamed body is not copied, since the slower of the two upstreams would set its pace.
    pub(super) fn copy(&self, proxy: &Proxy, request: &RequestContext, payload: &Payload) {
        if fastrand::f64() * 100.0 >= self.percent
            || request.head.headers.contains_key(http::header::UPGRADE)
        {
            return;
        }
        let (Some(payload), Ok(place), Ok(rewritten)) = (
            payload.try_clone(),
            self.places.clone().try_acquire_owned(),
            proxy.rewritten(request),
        ) else {
            return self.upstream.traffic.record_skipped_copy();
        };
        let target = rewritten.map(|rewritten| rewritten.target);
        let request = RequestContext { notes: Rc::default(), ..request.detached() };
        let (upstream, [scope]) = (self.upstream.clone(), self.scope.clone());
        tokio::task::spawn_local(async move {
            let outgoing = Outgoing {
                method: &request.head.method,
                payload,
                ..Outgoing::get(&request, target.as_deref(), &scope)
            };
            // The upstream's own metrics count the outcome. The body is read so that the connection
            // can be used again, but an endless one must not hold its place.
            if let Ok(forwarded) = upstream.send(&outgoing).await {
                let mut body = forwarded.response.into_body();
                let reading = async { while let Some(Ok(_)) = body.frame().await {} };
                let _ = tokio::time::timeout(std::time::Duration::from_secs(1), reading).await;
            }
            drop(place);
        });
    }
}
