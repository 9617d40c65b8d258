//! Runs a composed route's parts, and joins their responses.

use std::borrow::Cow;
use std::rc::Rc;
use std::time::SystemTime;

use bytes::Bytes;
use chassis::Problem;
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, Shared};
use futures_util::stream::{FuturesUnordered, StreamExt};
use http::header::{self, HeaderMap, HeaderName};
use http::response::Parts;
use indexmap::IndexMap;

use super::fetch::{NoJson, fetch_json};
use super::plan::{Composition, Part, Placeholder, Source};
use super::{caching, json};
use crate::actions::cache::Origin;
use crate::message::headers::remove_where;
use crate::message::{Error, Pattern, RequestContext, Response, Value, path, response};
use crate::upstream::{Buffering, Outgoing};

static MISSING_PARTS: HeaderName = HeaderName::from_static("x-missing-parts");

struct Fetched {
    /// Other parts take their values from this, before any field is dropped or renamed.
    json: Bytes,
    shaped: Bytes,
    headers: HeaderMap,
}

type Pending<'a> = Shared<LocalBoxFuture<'a, Result<Rc<Fetched>, NoJson>>>;

impl Composition {
    /// The first required part to fail ends the request, and the others are dropped.
    pub(in crate::actions) async fn serve(
        &self,
        request: &RequestContext,
    ) -> Result<Response, Error> {
        let mut started: Vec<Option<Pending<'_>>> = vec![None; self.parts.len()];
        for &number in &self.order {
            let part = &self.parts[number];
            let needs =
                part.needs().filter_map(|other| Some((other, started[other].clone()?))).collect();
            started[number] = Some(self.fetch_part(part, needs, request).boxed_local().shared());
        }
        let numbered = started.into_iter().flatten().enumerate();
        let mut pending: FuturesUnordered<_> =
            numbered.map(|(number, part)| part.map(move |result| (number, result))).collect();
        let mut values = vec![None; self.parts.len()];
        while let Some((number, result)) = pending.next().await {
            match result {
                Err(failure) if !self.parts[number].optional => {
                    return failed(&self.parts[number], failure);
                }
                result => values[number] = result.ok(),
            }
        }
        self.assemble(&values)
    }

    async fn fetch_part(
        &self,
        part: &Part,
        needs: Vec<(usize, Pending<'_>)>,
        request: &RequestContext,
    ) -> Result<Rc<Fetched>, NoJson> {
        let mut known = Vec::new();
        for (number, pending) in needs {
            known.push((number, pending.await?));
        }
        let field = |other: usize, keys: &[String]| {
            json::scalar_at(&known.iter().find(|(number, _)| *number == other)?.1.json, keys)
        };
        let target = part.target(request, field).map_err(|placeholder| {
            let detail = format!(
                "the part {} needs {}, which is missing or cannot go into a path",
                part.name, placeholder.name
            );
            match placeholder.source {
                Source::Segment(_) | Source::Query(_) => Problem::malformed(detail).into(),
                Source::Field(..) => Error::bad_gateway(detail),
            }
        })?;
        let deadline =
            part.timeout.map_or(request.deadline, |timeout| request.deadline.within(timeout));
        let outgoing = Outgoing {
            deadline,
            edit_headers: &for_part,
            ..Outgoing::get(request, Some(&target), &part.scope)
        };
        let (json, headers) = fetch_json(&part.upstream, outgoing, &self.memory).await?;
        let unfit = |why: &str| Error::bad_gateway(format!("the part {} {why}", part.name));
        let shaped = match part.shape.is_identity() {
            true => json.clone(),
            false => {
                let shaped = str::from_utf8(&json).ok().and_then(|text| part.shape.apply(text));
                let shaped = shaped
                    .ok_or_else(|| unfit("has arrays that are nested too deeply to pick from"))?
                    .into_owned();
                self.memory
                    .reserve(shaped.capacity())
                    .ok_or_else(Error::out_of_memory)?
                    .attach(shaped)
            }
        };
        if part.merges && !shaped.starts_with(b"{") && shaped != "null" {
            return Err(unfit("is to be merged, but is not a JSON object").into());
        }
        Ok(Rc::new(Fetched { json, shaped, headers }))
    }

    /// Of two fields with one name, the later part's wins.
    fn assemble(&self, values: &[Option<Rc<Fetched>>]) -> Result<Response, Error> {
        let (mut fields, mut missing) =
            (IndexMap::<Cow<'_, str>, &[u8]>::with_capacity(values.len()), Vec::new());
        for (part, value) in self.parts.iter().zip(values) {
            let json = value.as_ref().map_or(&b"null"[..], |value| &value.shaped);
            match part.merges {
                true => {
                    let own = str::from_utf8(json).ok().and_then(json::fields).unwrap_or_default();
                    fields.extend(
                        own.into_iter().map(|(name, value)| (name.into(), value.get().as_bytes())),
                    );
                }
                false => drop(fields.insert(part.name.as_str().into(), json)),
            }
            missing.extend(value.is_none().then_some(part.name.as_str()));
        }
        let length =
            fields.iter().map(|(name, value)| name.len() + value.len() + 4).sum::<usize>() + 2;
        let reservation = self.memory.reserve(length).ok_or_else(Error::out_of_memory)?;
        let mut object = Vec::with_capacity(length);
        json::write_object(&mut object, fields.iter().map(|(name, value)| (&**name, *value)));
        let mut response = response::ok(response::JSON, reservation.attach(object));
        // Any part may be private, and a response with a gap must not outlast the outage.
        response.headers_mut().insert(header::CACHE_CONTROL, caching::NO_STORE);
        if !missing.is_empty() {
            response
                .headers_mut()
                .insert(&MISSING_PARTS, missing.join(", ").try_into().expect("names are plain"));
        } else if let Some(ttl) = self.ttl {
            let parts = values.iter().flatten().map(|value| &value.headers);
            caching::describe(parts, ttl, SystemTime::now(), response.headers_mut());
        }
        Ok(response)
    }

    pub(in crate::actions) fn describe(
        &self,
        request: &RequestContext,
    ) -> impl Iterator<Item = String> {
        self.parts.iter().map(move |part| {
            let target = part.target(request, |other, keys| {
                Some(format!("{}.{}", self.parts[other].name, keys.join(".")).to_uppercase().into())
            });
            let urls = target.map_or_else(
                |missing| format!("no URL, for want of {}", missing.name),
                |target| part.upstream.urls(&target),
            );
            format!("part {}: {}, at {urls}", part.name, part.upstream.name())
        })
    }
}

impl Part {
    fn target(
        &self,
        request: &RequestContext,
        field: impl Fn(usize, &[String]) -> Option<Vec<u8>>,
    ) -> Result<String, &Placeholder> {
        let query = request.head.uri.query();
        let target = self.target.fill(|placeholder| match &placeholder.source {
            Source::Segment(position) => {
                Some(Value::Segment(Pattern::segment_at(request.path(), *position)))
            }
            Source::Query(name) => Some(Value::Parameter(
                path::query_values(query, name).map(Cow::into_owned).collect(),
            )),
            Source::Field(other, keys) => field(*other, keys).map(Value::Text),
        })?;
        Ok(if self.passes_query { path::extended(&target, "", query) } else { target })
    }
}

impl Origin for Composition {
    fn fetch<'a>(
        &'a self,
        request: &'a RequestContext,
        _: &'a dyn Fn(&mut HeaderMap),
        _: &'a dyn Fn(&Parts) -> Buffering,
    ) -> LocalBoxFuture<'a, Result<Response, Error>> {
        self.serve(request).boxed_local()
    }
}

/// Credentials and language apply to a part. What describes the composed response or the client's
/// body does not.
fn for_part(headers: &mut HeaderMap) {
    remove_where(headers, |name| {
        let name = name.as_str();
        matches!(name, "accept-encoding" | "range")
            || name.starts_with("if-")
            || name.starts_with("content-")
    });
    headers.insert(header::ACCEPT, response::JSON);
}

/// A part's 4xx is the client's response, so its 404 stays a 404.
fn failed(part: &Part, failure: NoJson) -> Result<Response, Error> {
    match failure {
        NoJson::Answered(status, mut headers, body) if status.is_client_error() => {
            remove_where(&mut headers, |name| {
                !matches!(
                    *name,
                    header::CONTENT_TYPE | header::RETRY_AFTER | header::WWW_AUTHENTICATE
                )
            });
            headers.insert(header::CACHE_CONTROL, caching::NO_STORE);
            let mut response = response::with_status(status, body);
            *response.headers_mut() = *headers;
            Ok(response)
        }
        failure => Err(failure.into_error(&format!("the part {}", part.name))),
    }
}
