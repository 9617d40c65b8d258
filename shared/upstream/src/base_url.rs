use std::fmt;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use url::{Host, Position, Url};

/// HTTP libraries refuse a longer URL.
const LONGEST: usize = 65_000;

/// Where an upstream lives: an `http` or `https` URL, perhaps with a path and a query.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct BaseUrl(Url, Option<PathBuf>);

/// Why text is not a [`BaseUrl`]. It does not quote the text, which may hold a secret.
#[derive(Debug, thiserror::Error)]
pub enum BaseUrlError {
    /// It is no URL, or has another scheme.
    #[error("expected a URL that starts with http:// or https://")]
    NotHttp,
    /// Credentials in a URL would never be sent.
    #[error("a user name or password in the URL is not supported")]
    Credentials,
}

impl FromStr for BaseUrl {
    type Err = BaseUrlError;

    fn from_str(text: &str) -> Result<Self, BaseUrlError> {
        let mut url = Url::parse(text).map_err(|_| BaseUrlError::NotHttp)?;
        url.set_fragment(None);
        // The URL standard lets a few more characters into a host or a path than HTTP does.
        let is_sendable = url.as_str().len() < LONGEST
            && !url.host_str().unwrap_or_default().contains(['"', '`', '{', '}']);
        if !matches!(url.scheme(), "http" | "https") || !is_sendable {
            return Err(BaseUrlError::NotHttp);
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err(BaseUrlError::Credentials);
        }
        Ok(Self(url, None))
    }
}

impl TryFrom<String> for BaseUrl {
    type Error = BaseUrlError;

    fn try_from(text: String) -> Result<Self, BaseUrlError> {
        text.parse()
    }
}

impl fmt::Display for BaseUrl {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.1 {
            Some(socket) => write!(out, "unix:{}", socket.display()),
            None => self.0.fmt(out),
        }
    }
}

impl BaseUrl {
    /// A port on this machine.
    pub fn localhost(port: u16, path: &str) -> Self {
        format!("http://localhost:{port}{path}").parse().expect("a path that starts with a slash")
    }

    /// A server on a Unix socket, whose `Host` is `localhost`.
    pub fn on_socket(socket: PathBuf) -> Self {
        Self(Self::localhost(80, "").0, Some(socket))
    }

    /// The Unix socket that the server is on, if it is on one.
    pub fn socket(&self) -> Option<&Path> {
        self.1.as_deref()
    }

    /// Whether it needs TLS.
    pub fn is_https(&self) -> bool {
        self.0.scheme() == "https"
    }

    /// The host, and the port unless that is the scheme's own.
    pub fn authority(&self) -> &str {
        &self.0[Position::BeforeHost..Position::AfterPort]
    }

    /// The path, with no slash at its end.
    pub fn prefix(&self) -> &str {
        self.0.path().trim_end_matches('/')
    }

    /// The parsed URL.
    pub fn url(&self) -> &Url {
        &self.0
    }

    /// The host and port, as an address if the host is one, and otherwise as a name to look up.
    pub fn literal_address(&self) -> Result<SocketAddr, (&str, u16)> {
        let port = self.0.port_or_known_default().unwrap_or_default();
        match self.0.host() {
            Some(Host::Ipv4(address)) => Ok((address, port).into()),
            Some(Host::Ipv6(address)) => Ok((address, port).into()),
            _ => Err((self.0.host_str().unwrap_or_default(), port)),
        }
    }

    /// The request target for `path`, which is already escaped, under this URL's own path, with
    /// this URL's query and then `query`. An empty `path` means the URL as it is.
    pub fn target(&self, path: &str, query: &str) -> String {
        let own = if path.is_empty() { self.0.path() } else { self.prefix() };
        let queries = [self.0.query().unwrap_or_default(), query];
        let mut target =
            String::with_capacity(own.len() + path.len() + queries[0].len() + query.len() + 2);
        target.extend([own, path]);
        let queries = queries.into_iter();
        for (query, separator) in queries.filter(|query| !query.is_empty()).zip(['?', '&']) {
            target.push(separator);
            target.push_str(query);
        }
        target
    }
}

/// Escapes `value` so that it stays one path segment or one query value.
pub fn escape(value: &str) -> impl fmt::Display {
    escape_bytes(value.as_bytes())
}

/// Like [`escape`], for a value that need not be text.
pub fn escape_bytes(value: &[u8]) -> percent_encoding::PercentEncode<'_> {
    const RESERVED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    percent_encoding::percent_encode(value, RESERVED)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_and_queries_join_whether_or_not_the_base_ends_in_a_slash() {
        for (base, path, query, target) in [
            ("http://a", "/get", "x=1", "/get?x=1"),
            ("http://a/tax", "/", "", "/tax/"),
            ("http://a/tax/", "/year/1", "", "/tax/year/1"),
            ("https://a/v0/", "", "", "/v0/"),
            ("http://a/joke?kind=dev#top", "", "n=2", "/joke?kind=dev&n=2"),
        ] {
            assert_eq!(base.parse::<BaseUrl>().unwrap().target(path, query), target);
        }
    }

    #[test]
    fn only_http_urls_without_credentials_are_accepted() {
        for text in ["localhost:80", "ftp://a", "", "http://user:secret@a", "http://{host}/"] {
            assert!(text.parse::<BaseUrl>().is_err(), "{text}");
        }
    }

    #[test]
    fn an_escaped_value_cannot_leave_its_place() {
        assert_eq!(escape("a/b?c=d&e#f é").to_string(), "a%2Fb%3Fc%3Dd%26e%23f%20%C3%A9");
    }
}
