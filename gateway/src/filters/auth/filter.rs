use std::sync::Arc;

use chassis::Problem;
use http::StatusCode;
use http::header::{AUTHORIZATION, HeaderMap, HeaderValue, SET_COOKIE, WWW_AUTHENTICATE};

use super::Denial;
use super::scheme::Scheme;
use crate::config::Named;
use crate::filters::filter::{Filter, Step, Verdict};
use crate::message::headers::{IDENTITY, SCOPES, bearer_token};
use crate::message::{Error, Identity, RequestContext, Response};

/// A route's schemes, with their names. The first that accepts a request lets it in.
pub(in crate::filters) struct Auth(Vec<(String, Arc<Scheme>)>);

impl Auth {
    pub(in crate::filters) fn build(
        names: &[String],
        all: &Named<Arc<Scheme>>,
    ) -> Result<Self, String> {
        let find = |name: &String| match all.find(name)? {
            // A scheme whose keys all come from unset variables is an error only where it is used.
            scheme if matches!(&**scheme, Scheme::ApiKeys(keys) if keys.is_empty()) => {
                Err(format!("the scheme `{name}` has no keys"))
            }
            scheme => Ok((name.clone(), scheme.clone())),
        };
        let mut schemes: Vec<_> = names.iter().map(find).collect::<Result<_, _>>()?;
        // Another service's refusal is the response, so it is asked after every other scheme.
        schemes.sort_by_key(|(_, scheme)| matches!(**scheme, Scheme::Forward(_)));
        Ok(Self(schemes))
    }

    /// Only a token has claims.
    pub(in crate::filters) fn gives_claims(&self) -> bool {
        self.0.iter().any(|(_, scheme)| matches!(**scheme, Scheme::Jwt(_)))
    }

    /// A forward scheme that copies no header does not say who the client is.
    pub(in crate::filters) fn names_every_client(&self) -> bool {
        self.0
            .iter()
            .all(|(_, scheme)| !matches!(&**scheme, Scheme::Forward(it) if it.copied.is_empty()))
    }

    async fn identify(&self, request: &mut RequestContext) -> Verdict {
        let (mut denials, mut refusal) = (Vec::new(), None);
        for (_, scheme) in &self.0 {
            let found = match &**scheme {
                Scheme::ApiKeys(keys) => {
                    // The upstream never sees a key, even if another scheme lets the request in.
                    request.overrides.push((keys.header().clone(), None));
                    keys.identify(&request.head.headers)
                }
                Scheme::Jwt(jwt) => match only_bearer_token(&request.head.headers) {
                    Some(token) => Box::pin(jwt.identify(token)).await.map(Arc::new),
                    None => Err(Denial::Missing),
                },
                Scheme::Forward(forward) => match Box::pin(forward.identify(request)).await? {
                    Ok(identity) => Ok(Arc::new(identity)),
                    Err(response) => {
                        refusal = Some(response);
                        continue;
                    }
                },
            };
            match found.and_then(|identity| admit(request, identity)) {
                Ok(()) => return Ok(None),
                Err(denial) => denials.push((&**scheme, denial)),
            }
        }
        refusal.map(Some).ok_or_else(|| refuse(&denials))
    }
}

/// With two `Authorization` headers there is none, since the upstream might read the unchecked one.
fn only_bearer_token(headers: &HeaderMap) -> Option<&str> {
    let mut lines = headers.get_all(AUTHORIZATION).into_iter();
    bearer_token(lines.next()?.as_bytes()).filter(|_| lines.next().is_none())
}

fn admit(request: &mut RequestContext, identity: Arc<Identity>) -> Result<(), Denial> {
    let name = HeaderValue::from_bytes(identity.name.as_bytes())
        .map_err(|_| Denial::Invalid("the subject cannot go into a header"))?;
    let scopes = (!identity.scopes.is_empty())
        .then(|| HeaderValue::from_bytes(identity.scopes.join(" ").as_bytes()))
        .transpose();
    let scopes = scopes.map_err(|_| Denial::Invalid("the scopes cannot go into a header"))?;
    request.overrides.extend([(IDENTITY.clone(), Some(name)), (SCOPES.clone(), scopes)]);
    request.identity = Some(identity);
    Ok(())
}

/// It speaks of the credentials that were sent or, with none, of every kind that would do.
fn refuse(denials: &[(&Scheme, Denial)]) -> Error {
    let (mut wanted, mut invalid, mut challenges) = (Vec::new(), None, Vec::new());
    for (scheme, denial) in denials {
        let (challenge, credentials) = match (scheme, denial) {
            (_, Denial::Unavailable(cause)) => {
                return Error::from(Problem::unavailable(
                    "the keys that check tokens cannot be fetched",
                ))
                .caused_by(cause.clone());
            }
            (Scheme::ApiKeys(keys), _) => ("ApiKey", format!("an API key in {}", keys.header())),
            (_, Denial::Missing) => ("Bearer", "one bearer token".to_owned()),
            _ => ("Bearer error=\"invalid_token\"", String::new()),
        };
        if let Denial::Invalid(why) = denial {
            invalid = invalid.or(Some(why.to_string()));
        }
        wanted.push(credentials);
        challenges.push(challenge);
    }
    wanted.dedup();
    challenges.dedup();
    let refusal = Error::new(
        StatusCode::UNAUTHORIZED,
        invalid.unwrap_or_else(|| format!("this route needs {}", wanted.join(" or "))),
    );
    challenges.into_iter().fold(refusal, |refusal, challenge| {
        refusal.with_header(WWW_AUTHENTICATE, HeaderValue::from_static(challenge))
    })
}

impl Filter for Auth {
    fn describe(&self) -> String {
        format!(
            "auth: {}",
            self.0.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(" or ")
        )
    }

    fn on_request<'a>(&'a self, request: &'a mut RequestContext) -> Step<'a> {
        Step::later(self.identify(request))
    }

    /// A single sign-on service may renew its session cookie while it lets a request in.
    fn on_response(&self, request: &RequestContext, response: &mut Response) {
        response
            .headers_mut()
            .extend(request.for_response.iter().filter(|(name, _)| name == SET_COOKIE).cloned());
    }
}
