//! The keys of a route.

use std::num::NonZeroU32;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::shapes::{Named, OneOrMany, Switch, Texts};
use super::values::{Period, Size};

/// Which requests it takes, what guards them, and where they go.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct RouteSettings {
    /// Fixed segments and `{name}`s, perhaps ending in `/*`.
    pub(crate) path: String,
    /// Names such as `api.example.com` or `*.example.com`. The default is any host.
    pub(crate) host: Option<OneOrMany<String>>,
    /// The default is every method. GET includes HEAD.
    pub(crate) methods: Option<Vec<String>>,
    #[serde(rename = "match")]
    pub(crate) matching: Option<MatchSettings>,

    /// The upstream that gets the request.
    pub(crate) upstream: Option<String>,
    /// Several upstreams, each of which gets a share of the requests.
    pub(crate) split: Option<Vec<SplitSettings>>,
    /// Calls whose JSON becomes one response, by name.
    pub(crate) compose: Option<Named<PartSettings>>,
    pub(crate) redirect: Option<RedirectSettings>,
    pub(crate) respond: Option<RespondSettings>,

    /// The upstream's path. What `*` matched and the query are appended.
    pub(crate) rewrite: Option<String>,
    pub(crate) mirror: Option<MirrorSettings>,
    pub(crate) cache: Option<Switch<CacheSettings>>,
    /// The time for all attempts together, until the head of the response.
    pub(crate) deadline: Option<Period>,
    /// How long a body may pause (60s; 1h for event streams and gRPC).
    pub(crate) idle_timeout: Option<Period>,
    /// How long a WebSocket or another tunnel may be silent (1h).
    pub(crate) tunnel_idle_timeout: Option<Period>,
    /// The largest request body (1GiB; unlimited for gRPC).
    pub(crate) max_body: Option<Size>,

    /// Only these addresses or CIDR ranges may use the route.
    #[serde(default, deserialize_with = "never_blank")]
    #[schemars(with = "Option<OneOrMany<String>>")]
    pub(crate) allow: Option<OneOrMany<String>>,
    /// These addresses or CIDR ranges may not.
    pub(crate) deny: Option<OneOrMany<String>>,
    /// The auth schemes, any one of which lets a client in.
    pub(crate) auth: Option<OneOrMany<String>>,
    pub(crate) require: Option<RequireSettings>,
    /// Rate limits, all of which apply.
    pub(crate) rate_limit: Option<OneOrMany<RateLimitSettings>>,
    pub(crate) cors: Option<Switch<CorsSettings>>,
    pub(crate) request_headers: Option<HeaderSettings>,
    pub(crate) response_headers: Option<HeaderSettings>,
    /// Compresses text with zstd, Brotli or gzip.
    #[serde(default)]
    pub(crate) compress: bool,
}

/// A list whose entries are all commented out must not open the route to everyone.
fn never_blank<'de, D: serde::Deserializer<'de>>(
    from: D,
) -> Result<Option<OneOrMany<String>>, D::Error> {
    OneOrMany::deserialize(from).map(Some)
}

/// Exact values that a request must have.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct MatchSettings {
    pub(crate) headers: Texts,
    pub(crate) query: Texts,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SplitSettings {
    pub(crate) upstream: String,
    /// Its share, relative to the other weights.
    pub(crate) weight: u32,
}

/// Sends a copy of requests to another upstream, and drops its responses.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct MirrorSettings {
    pub(crate) upstream: String,
    /// The share of requests to copy (100).
    pub(crate) percent: Option<f64>,
}

/// Sends the client elsewhere.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct RedirectSettings {
    /// A path or a URL. What `*` matched and the query are appended.
    pub(crate) to: String,
    /// 301, 302, 303, 307 or 308 (308).
    pub(crate) status: Option<u16>,
}

/// A fixed response.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RespondSettings {
    /// The default is 200.
    pub(crate) status: Option<u16>,
    pub(crate) body: String,
    /// The default is plain text.
    pub(crate) content_type: Option<String>,
}

/// One call of a composed route.
#[derive(Hash, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct PartSettings {
    pub(crate) upstream: String,
    /// It may use `{name}` from the route's path, `{query.name}` and `{part.field}`.
    pub(crate) path: String,
    /// Appends the client's whole query.
    #[serde(default)]
    pub(crate) pass_query: bool,
    /// A failure makes the part `null`, and does not fail the request.
    #[serde(default)]
    pub(crate) optional: bool,
    pub(crate) timeout: Option<Period>,
    /// The fields to keep, such as `address.city`.
    pub(crate) pick: Option<Vec<String>>,
    /// New names for fields.
    #[serde(default)]
    pub(crate) rename: Texts,
    /// Puts the part's fields at the top of the response, and not under its name.
    #[serde(default)]
    pub(crate) merge: bool,
}

/// What applies where a response does not say for itself.
#[derive(Clone, Copy, Default, Hash, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct CacheSettings {
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub(crate) ttl: Duration,
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub(crate) stale_while_revalidate: Duration,
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub(crate) stale_if_error: Duration,
}

/// What an identified client must also have.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RequireSettings {
    /// It needs all of these scopes.
    pub(crate) scopes: Vec<String>,
    /// Each claim must be, or be a list that holds, this value.
    pub(crate) claims: Texts,
}

/// A token bucket. It has exactly one of the three rates.
#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct RateLimitSettings {
    pub(crate) per_second: Option<NonZeroU32>,
    pub(crate) per_minute: Option<NonZeroU32>,
    pub(crate) per_hour: Option<NonZeroU32>,
    /// The size of the bucket. The default is the rate's number.
    pub(crate) burst: Option<NonZeroU32>,
    #[serde(default)]
    pub(crate) by: By,
}

/// Who shares a bucket.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum By {
    #[default]
    Client,
    All,
    Subject,
    ApiKey,
}

/// Which pages on other origins may call the route.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct CorsSettings {
    pub(crate) origins: Vec<String>,
    /// The request headers that a page may set. The default is any.
    pub(crate) headers: Option<Vec<String>>,
    #[serde(default)]
    pub(crate) expose_headers: Vec<String>,
    #[serde(default)]
    pub(crate) credentials: bool,
    pub(crate) max_age: Option<Period>,
}

/// Headers to set and to remove.
#[derive(Default, Hash, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct HeaderSettings {
    /// A value may use placeholders such as `{client.ip}` and `{claim.tenant}`.
    pub(crate) set: Texts,
    pub(crate) remove: Vec<String>,
}
