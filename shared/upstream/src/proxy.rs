//! Chooses the forward proxy for a third-party API, from the usual variables.

use std::fmt;

use hyper_util::client::proxy::matcher::Matcher;
use resilience::InvalidSetting;
use url::Host;

use crate::BaseUrl;

/// An HTTP proxy that a request must go through.
#[derive(Clone)]
pub struct Proxy {
    url: BaseUrl,
    authorization: Option<String>,
}

impl Proxy {
    /// The proxy that this process's variables name for `target`; see [`Proxy::choose`].
    pub fn from_env(target: &BaseUrl) -> Result<Option<Self>, InvalidSetting> {
        Self::choose(target, |name| std::env::var(name).ok())
    }

    /// Follows `HTTP_PROXY`, `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY`, in either letter case.
    /// This machine is always reached directly, as a proxy would take `localhost` for itself.
    pub fn choose(
        target: &BaseUrl,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Option<Self>, InvalidSetting> {
        let read = |name: &'static str| {
            let mut values = [name, &name.to_lowercase()].map(&variable).into_iter().flatten();
            values.find(|value| !value.trim().is_empty()).map(|value| (name, value))
        };
        let own = if target.url().scheme() == "https" { "HTTPS_PROXY" } else { "HTTP_PROXY" };
        let Some((setting, address)) = read(own).or_else(|| read("ALL_PROXY")) else {
            return Ok(None);
        };
        if is_loopback(target) {
            return Ok(None);
        }
        let invalid = || InvalidSetting { setting, must_be: "a URL such as http://proxy:3128" };
        let exceptions = read("NO_PROXY").map(|(_, hosts)| hosts).unwrap_or_default();
        let matcher = Matcher::builder().all(address.trim()).no(exceptions).build_strict();
        let uri = target.url().as_str().parse().map_err(|_| invalid())?;
        let Some(proxy) = matcher.map_err(|_| invalid())?.intercept(&uri) else { return Ok(None) };
        if proxy.uri().scheme_str() != Some("http") {
            return Err(invalid());
        }
        Ok(Some(Self {
            url: proxy.uri().to_string().parse().map_err(|_| invalid())?,
            authorization: proxy.basic_auth().and_then(|value| Some(value.to_str().ok()?.into())),
        }))
    }

    /// Where the proxy listens, without its credentials.
    pub fn url(&self) -> &BaseUrl {
        &self.url
    }

    /// The value for `Proxy-Authorization`, if the proxy's URL had a user name.
    pub fn authorization(&self) -> Option<&str> {
        self.authorization.as_deref()
    }
}

fn is_loopback(target: &BaseUrl) -> bool {
    match target.url().host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Proxy").field("url", &self.url).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(target: &str, variables: &[(&str, &str)]) -> Result<Option<String>, &'static str> {
        let variable = |name: &str| {
            variables.iter().find(|(own, _)| *own == name).map(|(_, value)| value.to_string())
        };
        let proxy = Proxy::choose(&target.parse().unwrap(), variable);
        proxy.map(|proxy| proxy.map(|proxy| proxy.url.to_string())).map_err(|error| error.setting)
    }

    #[test]
    fn the_variable_for_the_scheme_wins_and_no_proxy_and_loopback_go_direct() {
        let variables = [
            ("HTTPS_PROXY", ""),
            ("https_proxy", "secure:1"),
            ("ALL_PROXY", "http://user:secret@any:2"),
            ("no_proxy", "inside.test, 192.0.2.0/24"),
        ];
        for (target, proxy) in [
            ("https://api.test", Some("http://secure:1/")),
            ("http://api.test", Some("http://any:2/")),
            ("https://api.inside.test", None),
            ("http://192.0.2.7", None),
            ("http://localhost:5001", None),
            ("https://[::1]", None),
        ] {
            assert_eq!(chosen(target, &variables), Ok(proxy.map(str::to_owned)), "{target}");
        }
    }

    #[test]
    fn a_proxy_that_cannot_be_used_is_refused_by_name_only_where_it_applies() {
        for address in ["socks5://proxy:1080", "not a url"] {
            assert_eq!(chosen("https://api.test", &[("HTTPS_PROXY", address)]), Err("HTTPS_PROXY"));
            assert_eq!(chosen("http://api.test", &[("HTTPS_PROXY", address)]), Ok(None));
        }
    }
}
