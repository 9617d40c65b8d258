//! `allow` and `deny`: which addresses may use a route.

use chassis::{SettingsError, TrustedProxies as Ranges};
use http::StatusCode;

use super::filter::{Filter, Step};
use crate::config::{OneOrMany, at};
use crate::message::{Error, RequestContext};

pub(super) struct Allow {
    allowed: Option<Ranges>,
    denied: Option<Ranges>,
}

impl Allow {
    pub(super) fn build(
        allow: &Option<OneOrMany<String>>,
        deny: &Option<OneOrMany<String>>,
    ) -> Result<Option<Self>, SettingsError> {
        let ranges = |list: &Option<OneOrMany<String>>, key| {
            list.as_ref().map(|list| Ranges::try_from(list.0.clone())).transpose().map_err(at(key))
        };
        let (allowed, denied) = (ranges(allow, "allow")?, ranges(deny, "deny")?);
        Ok((allowed.is_some() || denied.is_some()).then_some(Self { allowed, denied }))
    }
}

impl Filter for Allow {
    fn describe(&self) -> String {
        let keys = [self.allowed.as_ref().map(|_| "allow"), self.denied.as_ref().map(|_| "deny")];
        format!(
            "{}: by the client's address",
            keys.into_iter().flatten().collect::<Vec<_>>().join(", ")
        )
    }

    fn on_request<'a>(&'a self, request: &'a mut RequestContext) -> Step<'a> {
        let lists = |ranges: &Ranges| ranges.contains(request.client);
        if self.allowed.as_ref().is_none_or(lists) && !self.denied.as_ref().is_some_and(lists) {
            return Step::NEXT;
        }
        let refusal = Error::new(StatusCode::FORBIDDEN, "this address may not use this route");
        Step::check(Err(refusal.map(|problem| problem.code("address_denied"))))
    }
}
