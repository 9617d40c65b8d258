use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use crate::message::{Error, RequestContext, Response};

/// `Ok(None)` lets the request go on. A response or an error ends it here.
pub(crate) type Verdict = Result<Option<Response>, Error>;

/// A verdict that is ready, or one that has to wait for another service.
pub(crate) enum Step<'a> {
    Now(Verdict),
    Later(LocalBoxFuture<'a, Verdict>),
}

impl<'a> Step<'a> {
    pub(super) const NEXT: Self = Self::Now(Ok(None));

    pub(super) fn check(result: Result<(), Error>) -> Self {
        Self::Now(result.map(|()| None))
    }

    pub(super) fn later(verdict: impl Future<Output = Verdict> + 'a) -> Self {
        Self::Later(verdict.boxed_local())
    }
}

pub(crate) trait Filter: Send + Sync {
    /// One line for `--explain`, which starts with the filter's key in the file.
    fn describe(&self) -> String;

    fn on_request<'a>(&'a self, _request: &'a mut RequestContext) -> Step<'a> {
        Step::NEXT
    }

    /// It is called for every response, the gateway's own errors included, if the request got as
    /// far as this filter.
    fn on_response(&self, _request: &RequestContext, _response: &mut Response) {}
}
