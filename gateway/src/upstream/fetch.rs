//! The gateway's own calls to third parties, such as for signing keys and certificates.

use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, HeaderValue, LOCATION, USER_AGENT};
use http::{Request, Response, Uri};
use http_body_util::{BodyExt, Limited};
use transport::Connector;
use upstream::{BaseUrl, CONNECT_TIMEOUT, Endpoint, Fault, Proxy, Trust};

use crate::message::headers::text;

const LARGEST_RESPONSE: usize = 2 << 20;
const MOST_REDIRECTS: usize = 5;
const AGENT: HeaderValue =
    HeaderValue::from_static(concat!("breakwater/", env!("CARGO_PKG_VERSION")));

/// Sends `request` to `url` on a connection of its own, through the proxy that the environment names.
pub(crate) async fn send(
    url: &BaseUrl,
    trust: &Trust,
    mut request: Request<Bytes>,
    timeout: Duration,
) -> Result<Response<Bytes>, Fault> {
    let bad_request = |error: &dyn std::error::Error| Fault::BadRequest(error.to_string());
    *request.uri_mut() = url.target("", "").parse::<Uri>().map_err(|error| bad_request(&error))?;
    request.headers_mut().insert(USER_AGENT, AGENT);
    if !request.method().is_safe() {
        let length = request.body().len().into();
        request.headers_mut().insert(CONTENT_LENGTH, length);
    }
    let exchange = async {
        let proxy = Proxy::from_env(url).map_err(|error| bad_request(&error))?;
        let endpoint = Endpoint::resolve(url, trust.clone(), proxy).await?;
        let mut connection = Connector::default().connect(&endpoint, CONNECT_TIMEOUT).await?;
        let (head, body) = connection.send(request.map(Into::into)).await?.into_parts();
        let body = Limited::new(body, LARGEST_RESPONSE).collect().await.map_err(Fault::unusable)?;
        Ok(Response::from_parts(head, body.to_bytes()))
    };
    tokio::time::timeout(timeout, exchange).await.unwrap_or(Err(Fault::TimedOut))
}

/// The body of a 2xx response to a GET. It follows redirects, but never from HTTPS to HTTP.
pub(crate) async fn get(url: &BaseUrl, trust: &Trust, timeout: Duration) -> Result<Bytes, Fault> {
    let mut url = url.clone();
    for _ in 0..=MOST_REDIRECTS {
        let response = send(&url, trust, Request::default(), timeout).await?;
        if response.status().is_success() {
            return Ok(response.into_body());
        }
        let location =
            text(response.headers(), &LOCATION).filter(|_| response.status().is_redirection());
        let location =
            location.ok_or_else(|| Fault::unusable(format!("status {}", response.status())))?;
        let next = url.url().join(location).map_err(Fault::unusable)?;
        let next: BaseUrl = next.as_str().parse().map_err(Fault::unusable)?;
        if url.is_https() && !next.is_https() {
            return Err(Fault::unusable("a redirect from HTTPS to HTTP"));
        }
        url = next;
    }
    Err(Fault::unusable(format!("more than {MOST_REDIRECTS} redirects")))
}
