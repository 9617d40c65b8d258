use std::borrow::Borrow;

use actix_http::{Method, header::HeaderName};

use crate::{
    Value,
    template::{Place, Template},
};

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
}

impl Request {
    /// A GET of `target`.
    pub fn get(target: impl Into<String>) -> Self {
        Self { target: target.into(), ..Self::default() }
    }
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

    pub(crate) fn is_constant(&self) -> bool {
        let headers = self.headers.iter().map(|(_, value)| value);
        headers.chain([&self.target, &self.body]).all(Template::is_constant)
    }

    /// Overwrites `request`, keeping its memory.
    pub(crate) fn render<V: Borrow<Value>>(
        &self,
        request: &mut Request,
        mut fill: impl FnMut(&Hole) -> V,
    ) {
        request.method = self.method.clone();
        if request.headers.len() != self.headers.len() {
            request.headers =
                self.headers.iter().map(|(name, _)| (name.clone(), String::new())).collect();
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
