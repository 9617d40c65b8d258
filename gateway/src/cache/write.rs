//! What a write makes the cache forget (RFC 9111, 4.4).

use actix_http::{Uri, header};

use super::store::{Store, key_of};
use crate::answer::Answer;
use crate::caller::{Caller, text};
use crate::proxy::fields::origin;

/// A write in progress. It forgets its target when dropped, since a write may have happened even
/// if it got no answer or its caller left.
pub(crate) struct Write<'a> {
    store: &'a Store,
    caller: &'a Caller<'a>,
    refused: bool,
}

impl<'a> Write<'a> {
    /// `None` for a request that only reads.
    pub(crate) fn begin(store: &'a Store, caller: &'a Caller<'a>) -> Option<Self> {
        (!caller.head.method.is_safe()).then(|| Self { store, caller, refused: false })
    }

    /// A 4xx leaves the cache as it is. Any other answer also forgets the local URLs that it names.
    pub(crate) fn answered(mut self, answer: &Answer) {
        self.refused = answer.status().is_client_error();
        if self.refused {
            return;
        }
        let named = [header::LOCATION, header::CONTENT_LOCATION]
            .map(|name| text(answer.headers(), &name)?.parse::<Uri>().ok());
        let own_host = |uri: &&Uri| {
            uri.authority()
                .is_none_or(|host| origin(self.caller).1.is_some_and(|own| own == host.as_str()))
        };
        for target in named.iter().flatten().filter(own_host).filter_map(Uri::path_and_query) {
            self.store.forget(&key_of(self.caller, target.as_str()));
        }
    }
}

impl Drop for Write<'_> {
    fn drop(&mut self) {
        if !self.refused {
            self.store.forget(&key_of(self.caller, self.caller.target()));
        }
    }
}
