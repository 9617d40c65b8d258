//! What a write makes the cache forget (RFC 9111, section 4.4).

use std::sync::atomic::Ordering::Relaxed;

use http::{Uri, header};

use super::store::{Store, key_of};
use crate::message::headers::text;
use crate::message::{RequestContext, Response};

/// A write in progress. It forgets its target when dropped, since a write may have happened even
/// if it got no response or its client left.
pub(in crate::actions) struct Write<'a> {
    store: &'a Store,
    request: &'a RequestContext,
    is_refused: bool,
}

impl<'a> Write<'a> {
    /// `None` for a request that only reads.
    pub(in crate::actions) fn begin(store: &'a Store, request: &'a RequestContext) -> Option<Self> {
        (!request.head.method.is_safe() && store.is_in_use.load(Relaxed)).then(|| Self {
            store,
            request,
            is_refused: false,
        })
    }

    /// A 4xx leaves the cache as it is. Any other response also forgets the local URLs that it names.
    pub(in crate::actions) fn answered(mut self, response: &Response) {
        self.is_refused = response.status().is_client_error();
        if self.is_refused {
            return;
        }
        let named = [header::LOCATION, header::CONTENT_LOCATION]
            .map(|name| text(response.headers(), &name)?.parse::<Uri>().ok());
        let is_local = |uri: &&Uri| {
            uri.authority()
                .is_none_or(|host| self.request.origin().1.is_some_and(|own| own == host.as_str()))
        };
        for target in named.iter().flatten().filter(is_local).filter_map(Uri::path_and_query) {
            self.store.forget(&key_of(self.request, target.as_str()));
        }
    }
}

impl Drop for Write<'_> {
    fn drop(&mut self) {
        if !self.is_refused {
            self.store.forget(&key_of(self.request, self.request.target()));
        }
    }
}
