//! What a step expects of its response, and what it takes from it.

use http::HeaderName;
use serde_json::value::RawValue;

use super::{
    cookies::Jar,
    values::{Data, Hole, Values},
};
use crate::{JsonPath, Response, Value, load::turn::Rejection, template::Template};

/// The largest body that a step can check or capture from.
pub(super) const LARGEST_BODY: usize = 16 << 20;

#[derive(Default)]
pub(super) struct Checks {
    /// If empty, any status under 400.
    pub statuses: Vec<u16>,
    pub headers: Vec<(HeaderName, Template<Hole>)>,
    pub texts: Vec<Template<Hole>>,
    /// Each template gives JSON.
    pub json: Vec<(JsonPath, Template<Hole>)>,
    /// Each with its place among the flow's captures.
    pub captures: Vec<(usize, Capture)>,
}

pub(super) enum Capture {
    Json(JsonPath),
    Header(HeaderName),
    Cookie(String),
}

impl Checks {
    fn needs_json(&self) -> bool {
        !self.json.is_empty() || self.captures.iter().any(|(_, it)| matches!(it, Capture::Json(_)))
    }

    pub(super) fn needs_body(&self) -> bool {
        !self.texts.is_empty() || self.needs_json()
    }

    pub(super) fn holes(&self) -> impl Iterator<Item = &Hole> {
        let (headers, json) =
            (self.headers.iter().map(|it| &it.1), self.json.iter().map(|it| &it.1));
        headers.chain(json).chain(&self.texts).flat_map(Template::holes)
    }

    /// A reason names what was found but not what was expected, which may be a secret.
    pub(super) fn apply(
        &self,
        mut response: Response,
        values: &mut Values,
        data: &[Data],
        jar: &Jar,
    ) -> Result<(), Rejection> {
        if self.statuses.is_empty() {
            Rejection::by_status(&response)?;
        } else if !self.statuses.contains(&response.status) {
            let (status, expected) = (response.status, &self.statuses);
            return Err(Rejection::Check(format!("status {status}, expected one of {expected:?}")));
        }
        self.apply_to_content(&mut response, values, data, jar).map_err(Rejection::Check)
    }

    fn apply_to_content(
        &self,
        response: &mut Response,
        values: &mut Values,
        data: &[Data],
        jar: &Jar,
    ) -> Result<(), String> {
        let mut body = String::new();
        if self.needs_body() {
            response.decompress(LARGEST_BODY).map_err(|failure| failure.to_string())?;
            body = response.text()?;
        }
        let document = self.needs_json().then(|| serde_json::from_str::<&RawValue>(&body));
        let document =
            document.transpose().map_err(|why| format!("the body is not JSON: {why}"))?;
        let find = |path: &JsonPath| {
            document.and_then(|it| path.find(it)).ok_or_else(|| format!("the body has no {path}"))
        };
        let header = |name: &HeaderName| {
            let value =
                response.headers.get(name).ok_or_else(|| format!("there is no {name} header"))?;
            Ok::<_, String>(String::from_utf8_lossy(value.as_bytes()))
        };
        let expected = |template: &Template<Hole>| {
            let mut text = String::new();
            template.render(&mut text, |hole| values.get(hole, data));
            text
        };
        for (name, template) in &self.headers {
            let (found, expected) = (header(name)?, expected(template));
            // `application/json` also matches it with a charset.
            if !found
                .strip_prefix(&expected)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with(';'))
            {
                let shown =
                    if name == http::header::SET_COOKIE { "something else" } else { &found };
                return Err(format!("the {name} header is {shown:.80}"));
            }
        }
        if let Some(place) = self.texts.iter().position(|text| !body.contains(&expected(text))) {
            return Err(format!("the body lacks text {} of check.body", place + 1));
        }
        for (path, template) in &self.json {
            let found = find(path)?;
            if !is_same_json(found, &expected(template)) {
                return Err(format!("{path} is {found:.80}"));
            }
        }
        for (place, capture) in &self.captures {
            values.captured[*place] = match capture {
                Capture::Json(path) => Value::from_json(find(path)?),
                Capture::Header(name) => Value::Text(header(name)?.into_owned()),
                Capture::Cookie(name) => {
                    jar.get(name).ok_or_else(|| format!("there is no cookie {name}"))?.into()
                }
            };
        }
        Ok(())
    }
}

/// Spacing, escapes and the order of members do not count, and `1.0` equals `1`.
fn is_same_json(found: &str, expected: &str) -> bool {
    let parse = |text| serde_json::from_str::<serde_json::Value>(text).ok();
    found == expected
        || parse(found).zip(parse(expected)).is_some_and(|(found, expected)| {
            match found.is_f64() != expected.is_f64() {
                true => found.as_f64() == expected.as_f64(),
                false => found == expected,
            }
        })
}
