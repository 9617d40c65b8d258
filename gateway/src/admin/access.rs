//! Who may use the admin listener. A browser can reach loopback on behalf of any web page, so
//! being local is not enough.

use std::net::IpAddr;

use actix_web::http::StatusCode;
use actix_web::http::header::{self, HeaderMap, HeaderName};
use chassis::Problem;
use serde::Serialize;

use crate::config::SecretHash;
use crate::message::headers::{bearer_token, host_name};
use crate::routing::Snapshot;

/// What it takes to use the controls.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Controls {
    Open,
    Token,
    Off,
}

pub(super) struct Access<'a> {
    pub(super) snapshot: &'a Snapshot,
    pub(super) on_loopback: bool,
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

impl Access<'_> {
    pub(super) fn controls(&self) -> Controls {
        match (self.snapshot.admin_token, self.on_loopback) {
            (Some(_), _) => Controls::Token,
            (None, true) => Controls::Open,
            (None, false) => Controls::Off,
        }
    }

    /// On loopback the operator expects it to be private, so a rebound name must not read it.
    pub(super) fn check_read(&self, headers: &HeaderMap) -> Result<(), Problem> {
        if self.on_loopback { self.check_host(headers) } else { Ok(()) }
    }

    /// Refuses a name that is not known to be ours, which is how DNS rebinding shows.
    fn check_host(&self, headers: &HeaderMap) -> Result<(), Problem> {
        let name = host_name(text(headers, header::HOST).unwrap_or_default());
        let mut ours = self.snapshot.admin_hosts.iter().map(String::as_str).chain(["localhost"]);
        let is_ours = name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || ours.any(|ours| ours.eq_ignore_ascii_case(name));
        if is_ours {
            Ok(())
        } else {
            Err(forbidden("this Host is not an address, localhost, or one of `admin_hosts`"))
        }
    }

    pub(super) fn check_control(&self, headers: &HeaderMap) -> Result<(), Problem> {
        self.check_host(headers)?;
        let authority = text(headers, header::ORIGIN)
            .and_then(|origin| origin.split_once("://"))
            .map(|(_, authority)| authority);
        if headers.contains_key(header::ORIGIN) && authority != text(headers, header::HOST) {
            return Err(forbidden("controls cannot be used from another Origin"));
        }
        let offered =
            headers.get(header::AUTHORIZATION).and_then(|value| bearer_token(value.as_bytes()));
        let offered = offered.map(|token| SecretHash::of(token.as_bytes()));
        match self.controls() {
            Controls::Open => Ok(()),
            Controls::Token
                if self
                    .snapshot
                    .admin_token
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
