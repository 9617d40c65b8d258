//! Access tokens by OAuth 2.0's client credentials grant (RFC 6749, section 4.4).

use std::{
    cell::{Cell, RefCell},
    fmt,
    rc::Rc,
    time::{Duration, Instant},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{
    Method,
    header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE},
};
use resilience::Retry;
use serde::Deserialize;
use tokio::sync::Mutex;
use upstream::{BaseUrl, escape};

use crate::{
    Request, Response,
    http::{ClientOptions, Keep, Origin},
};

const TIMEOUT: Duration = Duration::from_secs(30);
const LARGEST_RESPONSE: usize = 1 << 20;
const ATTEMPTS: u32 = 6;
/// A token is replaced after this share of its life, so that none expires on its way to the API.
const USABLE_SHARE: f64 = 0.75;

/// A client's credentials.
#[derive(Clone)]
pub struct OAuth2 {
    /// Where tokens come from.
    pub token_url: BaseUrl,
    /// The client's name.
    pub client_id: String,
    /// Its password.
    pub client_secret: String,
    /// Asked for with each token.
    pub scope: Option<String>,
    /// The API's name, for providers that ask for one.
    pub audience: Option<String>,
}

impl fmt::Debug for OAuth2 {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("OAuth2").field("client_id", &self.client_id).finish_non_exhaustive()
    }
}

/// Why there is no token.
#[derive(Clone, Debug, thiserror::Error)]
pub enum TokenError {
    /// The endpoint could not be reached or is failing.
    #[error("the token endpoint is unavailable: {0}")]
    Unavailable(String),
    /// It does not accept the request.
    #[error("the token endpoint refused the client: {0}")]
    Refused(String),
    /// Its response is not a token.
    #[error("the token endpoint gave no usable access_token")]
    Unusable,
}

#[derive(Deserialize)]
struct Grant {
    access_token: String,
    /// A number, which some providers put in a string.
    #[serde(default)]
    expires_in: serde_json::Value,
}

/// The value for `Authorization`, and when to replace it.
type Token = (Rc<str>, Option<Instant>);

pub(super) struct Tokens {
    client: OAuth2,
    origin: Origin,
    /// An error stays, so that the requests that waited for one fetch do not each repeat it.
    current: RefCell<Option<Result<Token, TokenError>>>,
    fetching: Mutex<()>,
    secret_in_body: Cell<bool>,
}

impl Tokens {
    pub(super) fn new(client: OAuth2, options: &ClientOptions) -> Self {
        let options = ClientOptions { http2: false, ..options.clone() };
        let origin = Origin::new(client.token_url.clone(), &options, TIMEOUT);
        let (current, fetching, secret_in_body) = Default::default();
        Self { client, origin, current, fetching, secret_in_body }
    }

    /// The value for `Authorization`. Concurrent callers share one fetch.
    pub(super) async fn authorization(&self) -> Result<Rc<str>, TokenError> {
        let _turn = self.fetching.lock().await;
        let known = self.current.borrow().clone();
        let is_due = |(_, due): &Token| due.is_some_and(|due| due <= Instant::now());
        if let Some(token) = known.filter(|token| !token.as_ref().is_ok_and(is_due)) {
            return token.map(|(value, _)| value);
        }
        let token = Box::pin(self.fetch_with_retries()).await;
        self.current.replace(Some(token.clone()));
        token.map(|(value, _)| value)
    }

    /// Drops the token that got a 401, unless it has been replaced already.
    pub(super) fn reject(&self, used: &Rc<str>) {
        let is_used = |token: &mut _| matches!(token, Ok((value, _)) if Rc::ptr_eq(value, used));
        self.current.borrow_mut().take_if(is_used);
    }

    async fn fetch_with_retries(&self) -> Result<Token, TokenError> {
        let backoff = Retry::default().backoff(Duration::from_millis(500), Duration::from_secs(8));
        let mut attempts = 1;
        loop {
            match self.fetch().await {
                Err(error @ TokenError::Unavailable(_)) if attempts < ATTEMPTS => {
                    log::warn!("{error}");
                    tokio::time::sleep(backoff.delay(attempts)).await;
                    attempts += 1;
                }
                outcome => return outcome,
            }
        }
    }

    async fn fetch(&self) -> Result<Token, TokenError> {
        let asked = Instant::now();
        let mut response = self.ask(self.secret_in_body.get()).await?;
        // The RFC requires Basic, but some providers take the secret only as a form field.
        if matches!(response.status, 400 | 401) && !self.secret_in_body.get() {
            response = self.ask(true).await?;
            self.secret_in_body.set(response.status == 200);
        }
        match response.status {
            200..300 => {}
            429 | 500.. => {
                return Err(TokenError::Unavailable(format!("status {}", response.status)));
            }
            status => {
                // The description is left out, because it may repeat the secret.
                let body = serde_json::from_slice::<serde_json::Value>(&response.body).ok();
                let code = body.as_ref().and_then(|body| body["error"].as_str()).unwrap_or("");
                return Err(TokenError::Refused(format!("status {status} {code:.60}")));
            }
        }
        let grant: Grant = serde_json::from_slice(&response.body).or(Err(TokenError::Unusable))?;
        let seconds = grant.expires_in.as_f64().or_else(|| grant.expires_in.as_str()?.parse().ok());
        let life = seconds.and_then(|it| Duration::try_from_secs_f64(it * USABLE_SHARE).ok());
        let due = life.filter(|life| !life.is_zero()).and_then(|life| asked.checked_add(life));
        Ok((format!("Bearer {}", grant.access_token).into(), due))
    }

    async fn ask(&self, secret_in_body: bool) -> Result<Response, TokenError> {
        let OAuth2 { token_url, client_id, client_secret, scope, audience } = &self.client;
        let mut request = Request::get(token_url.target("", ""));
        (request.method, request.body) = (Method::POST, "grant_type=client_credentials".into());
        request.headers.push((CONTENT_TYPE, "application/x-www-form-urlencoded".into()));
        request.headers.push((ACCEPT, "application/json".into()));
        let mut fields = vec![("scope", scope.as_ref()), ("audience", audience.as_ref())];
        if secret_in_body {
            fields.extend([("client_id", Some(client_id)), ("client_secret", Some(client_secret))]);
        } else {
            let login = STANDARD.encode(format!("{}:{}", escape(client_id), escape(client_secret)));
            request.headers.push((AUTHORIZATION, format!("Basic {login}")));
        }
        for (name, value) in fields {
            request.body.extend(value.map(|value| format!("&{name}={}", escape(value))));
        }
        let received = self.origin.exchange(&request, Keep::up_to(LARGEST_RESPONSE)).await;
        let mut response =
            received.map_err(|why| TokenError::Unavailable(why.to_string()))?.response;
        response.decompress(LARGEST_RESPONSE).or(Err(TokenError::Unusable))?;
        Ok(response)
    }
}
