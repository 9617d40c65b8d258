use actix_web::HttpResponse;
use actix_web::body::MessageBody;
use actix_web::error::ErrorInternalServerError;
use actix_web::http::StatusCode;
use actix_web::http::header::{CONTENT_TYPE, HeaderValue};

/// 200 with `value` as JSON. Unlike actix's builder it parses no media type, and rarely has to
/// grow its buffer.
pub fn json(value: &impl serde::Serialize) -> HttpResponse {
    let mut body = Vec::with_capacity(512);
    if let Err(error) = serde_json::to_writer(&mut body, value) {
        return ErrorInternalServerError(error).into();
    }
    let mut response = HttpResponse::with_body(StatusCode::OK, body.boxed());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}
