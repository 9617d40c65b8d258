//! Who may use the admin listener. A browser can reach loopback on behalf of any web page, so
//! being local is not enough.

use std::net::IpAddr;

use actix_http::StatusCode;
use actix_http::header::{self, HeaderMap};
use chassis::Problem;
use serde::Serialize;

use crate::auth::{Hash, bearer_token};
use crate::caller::{host_name, text};

pub(crate) struct Access {
    token: Option<Hash>,
    hosts: Vec<String>,
}

/// What it takes to use the controls.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Controls {
    Open,
    Token,
    Off,
}

impl Access {
    pub(crate) fn new(token: Option<&str>, hosts: Vec<String>) -> Self {
        Self {
            token: token.filter(|token| !token.is_empty()).map(|token| Hash::of(token.as_bytes())),
            hosts,
        }
    }

    pub(super) fn controls(&self, on_loopback: bool) -> Controls {
        match (self.token, on_loopback) {
            (Some(_), _) => Controls::Token,
            (None, true) => Controls::Open,
            (None, false) => Controls::Off,
        }
    }

    /// Refuses a name that is not known to be ours, which is how DNS rebinding shows.
    pub(super) fn check_host(&self, headers: &HeaderMap) -> Result<(), Problem> {
        let name = host_name(text(headers, &header::HOST).unwrap_or_default());
        let ours = name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || self
                .hosts
                .iter()
                .map(String::as_str)
                .chain(["localhost"])
                .any(|ours| ours.eq_ignore_ascii_case(name));
        if ours {
            Ok(())
        } else {
            Err(forbidden("this Host is not an address, localhost, or one of `admin_hosts`"))
        }
    }

    pub(super) fn check_control(
        &self,
        headers: &HeaderMap,
        on_loopback: bool,
    ) -> Result<(), Problem> {
        self.check_host(headers)?;
        let authority = text(headers, &header::ORIGIN)
            .and_then(|origin| origin.split_once("://"))
            .map(|(_, authority)| authority);
        if headers.contains_key(header::ORIGIN) && authority != text(headers, &header::HOST) {
            return Err(forbidden("controls cannot be used from another Origin"));
        }
        let offered = bearer_token(headers).map(|token| Hash::of(token.as_bytes()));
        match self.controls(on_loopback) {
            Controls::Open => Ok(()),
            Controls::Token
                if self
                    .token
                    .zip(offered)
                    .is_some_and(|(token, offered)| token.equals(&offered)) =>
            {
                Ok(())
            }
            Controls::Token => Err(forbidden("controls need `admin_token` as a bearer token")),
            Controls::Off => {
                Err(forbidden("off loopback, controls work only once `admin_token` is set"))
            }
        }
    }
}

fn forbidden(detail: &str) -> Problem {
    Problem::new(StatusCode::FORBIDDEN, detail)
}
