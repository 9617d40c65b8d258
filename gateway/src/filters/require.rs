//! `require`: the scopes and claims that an identified client must have.

use http::StatusCode;
use http::header::{HeaderValue, WWW_AUTHENTICATE};

use super::filter::{Filter, Step};
use crate::config::route::RequireSettings;
use crate::message::{Error, Identity, RequestContext};

pub(super) struct Require {
    scopes: Vec<String>,
    claims: Vec<(String, String)>,
}

impl Require {
    pub(super) fn new(settings: &RequireSettings) -> Self {
        Self { scopes: settings.scopes.clone(), claims: settings.claims.0.clone() }
    }

    fn check(&self, identity: &Identity) -> Result<(), Error> {
        let forbidden = |code, detail| {
            Error::new(StatusCode::FORBIDDEN, detail).map(|problem| problem.code(code))
        };
        if let Some(scope) = self.scopes.iter().find(|scope| !identity.scopes.contains(scope)) {
            let challenge = HeaderValue::from_static("Bearer error=\"insufficient_scope\"");
            let refusal =
                forbidden("insufficient_scope", format!("this route needs the scope {scope}"));
            return Err(refusal.with_header(WWW_AUTHENTICATE, challenge));
        }
        match self.claims.iter().find(|(name, value)| !identity.claim_values(name).contains(value))
        {
            Some((name, _)) => Err(forbidden(
                "wrong_claim",
                format!("this route needs another value in the claim {name}"),
            )),
            None => Ok(()),
        }
    }
}

impl Filter for Require {
    fn describe(&self) -> String {
        let scopes = self.scopes.iter().map(|scope| format!("scope {scope}"));
        let claims = self.claims.iter().map(|(name, value)| format!("claim {name} = {value}"));
        format!("require: {}", scopes.chain(claims).collect::<Vec<_>>().join(", "))
    }

    fn on_request<'a>(&'a self, request: &'a mut RequestContext) -> Step<'a> {
        Step::check(self.check(request.identity.as_deref().unwrap_or(&Identity::default())))
    }
}
