//! Extractors whose refusals are problems that name the field.

use std::future::{Ready, ready};

use actix_web::dev::Payload;
use actix_web::http::StatusCode;
use actix_web::{FromRequest, HttpMessage, HttpRequest};
use futures_util::future::LocalBoxFuture;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::{Body, Problem, SMALL_BODY};

/// A JSON object of at most 64 KiB. Any other content type is 415.
pub struct Json<T>(pub T);

impl<T: DeserializeOwned + 'static> FromRequest for Json<T> {
    type Error = Problem;
    type Future = LocalBoxFuture<'static, Result<Self, Problem>>;

    fn from_request(request: &HttpRequest, payload: &mut Payload) -> Self::Future {
        let (request, payload) = (request.clone(), payload.take());
        Box::pin(async move {
            require_json(&request)?;
            parse_json(&Body::<SMALL_BODY>::read(&request, payload).await?).map(Self)
        })
    }
}

/// 415 unless the request says that its body is JSON.
pub fn require_json(request: &HttpRequest) -> Result<(), Problem> {
    if request.content_type().eq_ignore_ascii_case("application/json") {
        return Ok(());
    }
    let detail = "the content type must be application/json";
    Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail))
}

/// The query string.
pub struct Query<T>(pub T);

impl<T: DeserializeOwned> FromRequest for Query<T> {
    type Error = Problem;
    type Future = Ready<Result<Self, Problem>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        ready(parse_form(request.query_string().as_bytes()).map(Self))
    }
}

/// Refuses any query parameter by name, for a route that takes none.
pub struct NoQuery;

impl FromRequest for NoQuery {
    type Error = Problem;
    type Future = Ready<Result<Self, Problem>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        ready(match url::form_urlencoded::parse(request.query_string().as_bytes()).next() {
            Some((name, _)) => Err(Problem::malformed(format!("unknown query parameter `{name}`"))),
            None => Ok(Self),
        })
    }
}

/// Parses a JSON object, with or without a byte order mark.
pub fn parse_json<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, Problem> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    // serde would also fill a struct from an array, by position.
    if !body.trim_ascii_start().starts_with(b"{") {
        return Err(Problem::malformed("the body must be a JSON object"));
    }
    serde_json::from_slice(body).map_err(|error| {
        naming_the_field::<T, _>(&mut serde_json::Deserializer::from_slice(body), error)
    })
}

/// Parses a query string or a form.
pub fn parse_form<'a, T: Deserialize<'a>>(text: &'a [u8]) -> Result<T, Problem> {
    serde_urlencoded::from_bytes(text).map_err(|error| {
        let pairs = url::form_urlencoded::parse(text);
        naming_the_field::<T, _>(serde_urlencoded::Deserializer::new(pairs), error)
    })
}

/// Tracking the path costs time, so it is done only for input that has already failed.
fn naming_the_field<'a, T: Deserialize<'a>, D: serde::Deserializer<'a>>(
    again: D,
    error: D::Error,
) -> Problem {
    match serde_path_to_error::deserialize::<_, T>(again) {
        Err(with_path) => Problem::malformed(with_path),
        Ok(_) => Problem::malformed(error),
    }
}
