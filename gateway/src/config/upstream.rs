//! The keys of an upstream.

use std::num::NonZeroU32;
use std::path::PathBuf;

use resilience::{Adaptive, Breaker, Budget, Hedge};
use schemars::JsonSchema;
use serde::Deserialize;
use transport::Protocol;
use upstream::BaseUrl;

use super::shapes::Switch;
use super::values::Period;

/// A service behind the gateway.
#[derive(Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct UpstreamSettings {
    /// `http` or `https` URLs, or `unix:PATH`. Each address of a name is a replica.
    #[schemars(with = "Vec<String>")]
    pub(crate) servers: Vec<Server>,
    /// The version of HTTP. gRPC needs `http2`.
    #[serde(default)]
    #[schemars(with = "Option<String>", extend("enum" = ["http1", "http2", "auto"]))]
    pub(crate) protocol: Protocol,
    /// How long each attempt waits for the head of the response (30s).
    pub(crate) timeout: Option<Period>,
    /// How many replicas may receive one request (2).
    pub(crate) attempts: Option<NonZeroU32>,
    /// The statuses that send an idempotent request to another replica. The default is every 5xx.
    pub(crate) retry_on: Option<Vec<u16>>,
    /// Limits failovers and hedges to a share of the requests.
    pub(crate) budget: Option<Budget>,
    /// Races a second replica when a read is slow.
    pub(crate) hedge: Option<Switch<Hedge>>,
    /// A map makes the gateway refuse requests while a replica keeps failing.
    pub(crate) breaker: Option<Switch<Breaker>>,
    pub(crate) health_check: Option<Switch<HealthCheckSettings>>,
    /// The most requests that wait for a response (4096, or 1024 with `adaptive: true`).
    pub(crate) max_in_flight: Option<NonZeroU32>,
    /// Lowers that limit while the upstream has a growing queue.
    pub(crate) adaptive: Option<Switch<Adaptive>>,
    /// Keeps each client on one replica.
    pub(crate) sticky: Option<StickySettings>,
    /// How often a name is looked up again (5s).
    pub(crate) dns_refresh: Option<Period>,
    /// The authorities for `https` servers, in place of the system's.
    pub(crate) ca_file: Option<PathBuf>,
    /// A client certificate to present to `https` servers.
    pub(crate) cert_file: Option<PathBuf>,
    /// The private key of that certificate.
    pub(crate) key_file: Option<PathBuf>,
    /// Sends the client's `Host` header in place of the server's.
    #[serde(default)]
    pub(crate) preserve_host: bool,
    /// The path of its OpenAPI document, for `docs`.
    pub(crate) openapi: Option<String>,
}

#[derive(Clone, PartialEq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Server(pub(crate) BaseUrl);

impl TryFrom<String> for Server {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.strip_prefix("unix:") {
            Some("") => Err("expected the path of a socket after `unix:`".into()),
            Some(path) => {
                Ok(Self(BaseUrl::on_socket(path.strip_prefix("//").unwrap_or(path).into())))
            }
            None => text.parse().map(Self).map_err(|error| format!("{error}, or unix:PATH")),
        }
    }
}

/// Asks each replica whether it is ready, and avoids those that are not.
#[derive(Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct HealthCheckSettings {
    /// The path from the server's root (`/health/ready`). A 2xx or 3xx passes.
    pub(crate) path: Option<String>,
    /// Uses `grpc.health.v1` in place of a path.
    pub(crate) grpc: Option<Switch<GrpcHealthSettings>>,
    /// The `Host` header. The default is the server's own.
    pub(crate) host: Option<String>,
    /// The pause between checks (1s).
    pub(crate) interval: Option<Period>,
    /// How long a check may take (1s).
    pub(crate) timeout: Option<Period>,
    /// How many failed checks in a row take a replica out (2).
    pub(crate) failures: Option<NonZeroU32>,
}

#[derive(Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct GrpcHealthSettings {
    /// The service to ask about. The default is the whole server.
    pub(crate) service: String,
}

#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct StickySettings {
    /// The name of the cookie that the gateway sets.
    pub(crate) cookie: String,
}
