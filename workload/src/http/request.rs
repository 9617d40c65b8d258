use std::borrow::Borrow;

use bytes::Bytes;
use http::{
    HeaderName, HeaderValue, Method, Uri,
    header::{CONTENT_LENGTH, USER_AGENT},
    uri::PathAndQuery,
};
use transport::RequestBody;
use upstream::BaseUrl;

use super::{Failure, FailureKind};
use crate::{
    Value,
    template::{Place, Template},
};

const AGENT: HeaderValue =
    HeaderValue::from_static(concat!("workload/", env!("CARGO_PKG_VERSION")));

/// One request to the API.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Request {
    /// GET unless set.
    pub method: Method,
    /// The path and the query, already escaped.
    pub target: String,
    /// `Host`, `User-Agent` and `Content-Length` are added.
    pub headers: Vec<(HeaderName, String)>,
    /// Empty for none.
    pub body: String,
    /// Sent in place of `body`, for a body that need not be text.
    pub raw_body: Option<Bytes>,
}

impl Request {
    /// A GET of `target`.
    pub fn get(target: impl Into<String>) -> Self {
        Self { target: target.into(), ..Self::default() }
    }

    pub(super) fn to_http(&self) -> Result<http::Request<RequestBody>, Failure> {
        let invalid = |what: &str, why: http::Error| {
            Failure::new(FailureKind::BadRequest, format!("{what}: {why}"))
        };
        let body = self.raw_body.clone().unwrap_or_else(|| self.body.clone().into());
        let needs_zero_length = body.is_empty() && takes_body(&self.method);
        let mut request = http::Request::new(RequestBody::from(body));
        let target = PathAndQuery::try_from(&*self.target);
        *request.uri_mut() = Uri::from(target.map_err(|why| invalid("the URL", why.into()))?);
        *request.method_mut() = self.method.clone();
        let headers = request.headers_mut();
        for (name, value) in &self.headers {
            let value = HeaderValue::from_bytes(value.as_bytes());
            headers.append(name, value.map_err(|why| invalid(name.as_str(), why.into()))?);
        }
        headers.entry(USER_AGENT).or_insert(AGENT);
        if needs_zero_length {
            headers.insert(CONTENT_LENGTH, 0.into());
        }
        Ok(request)
    }
}

pub(crate) fn takes_body(method: &Method) -> bool {
    matches!(*method, Method::POST | Method::PUT | Method::PATCH)
}

/// The origin, and the rest as it was written: a URL parser would escape the braces.
pub(crate) fn split_url(url: &str) -> Result<(BaseUrl, String), String> {
    let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
    let rest = rest.split('#').next().unwrap_or_default();
    let (authority, target) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    if authority.contains('{') {
        return Err("the URL: a placeholder cannot be part of the host".into());
    }
    let origin =
        format!("{scheme}://{authority}").parse().map_err(|why| format!("the URL: {why}"))?;
    Ok((origin, format!("/{}", target.strip_prefix('/').unwrap_or(target))))
}

/// A request with holes in its target, its headers and its body.
#[derive(Clone, Debug)]
pub(crate) struct RequestTemplate<Hole> {
    method: Method,
    target: Template<Hole>,
    headers: Vec<(HeaderName, Template<Hole>)>,
    body: Template<Hole>,
}

impl<Hole> RequestTemplate<Hole> {
    /// A body is JSON unless `headers` say otherwise.
    pub(crate) fn parse(
        method: Method,
        target: &str,
        headers: &[(String, String)],
        body: Option<&str>,
        resolve: impl Fn(&str) -> Option<Hole>,
    ) -> Result<Self, String> {
        let parse = |what: &str, text: &str, place| {
            Template::parse(text, place, &resolve).map_err(|why| format!("{what}: {why}"))
        };
        let header = |(name, value): (&str, &str)| {
            let what = format!("the header {name}");
            let name = HeaderName::try_from(name.trim()).map_err(|why| format!("{what}: {why}"))?;
            if ["content-length", "transfer-encoding"].contains(&name.as_str()) {
                return Err(format!("{what} is set by the runner"));
            } else if value
                .trim()
                .contains(|letter: char| letter.is_ascii_control() && letter != '\t')
            {
                return Err(format!("{what} holds a line break or another control character"));
            }
            Ok((name, parse(&what, value.trim(), Place::Header)?))
        };
        let given =
            headers.iter().find(|(name, _)| name.trim().eq_ignore_ascii_case("content-type"));
        let json = ("content-type", "application/json");
        let implied = (given.is_none() && body.is_some()).then_some(json);
        let headers = headers.iter().map(|(name, value)| (&**name, &**value)).chain(implied);
        let place = Place::of_body(given.map_or(json.1, |(_, value)| value));
        Ok(Self {
            method,
            target: parse("the URL", target, Place::Url)?,
            headers: headers.map(header).collect::<Result<_, _>>()?,
            body: parse("the body", body.unwrap_or_default(), place)?,
        })
    }

    pub(crate) fn holes(&self) -> impl Iterator<Item = &Hole> {
        let headers = self.headers.iter().map(|(_, value)| value);
        headers.chain([&self.target, &self.body]).flat_map(Template::holes)
    }

    pub(crate) fn target_has_holes(&self) -> bool {
        self.target.holes().next().is_some()
    }

    /// Overwrites `request`, keeping its memory.
    pub(crate) fn render<V: Borrow<Value>>(
        &self,
        request: &mut Request,
        mut fill: impl FnMut(&Hole) -> V,
    ) {
        request.method = self.method.clone();
        request.headers.truncate(self.headers.len());
        for (index, (name, _)) in self.headers.iter().enumerate() {
            match request.headers.get_mut(index) {
                Some((kept, _)) => kept.clone_from(name),
                None => request.headers.push((name.clone(), String::new())),
            }
        }
        let headers =
            self.headers.iter().zip(&mut request.headers).map(|((_, from), (_, to))| (from, to));
        for (template, out) in
            headers.chain([(&self.target, &mut request.target), (&self.body, &mut request.body)])
        {
            out.clear();
            template.render(out, &mut fill);
        }
    }
}
