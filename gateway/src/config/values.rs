//! The kinds of value that several keys take.

use std::time::Duration;

use ring::digest::{SHA256, digest};
use schemars::JsonSchema;
use serde::Deserialize;
use subtle::ConstantTimeEq;

/// `HOST:PORT`.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub(crate) struct Address {
    pub(crate) host: String,
    pub(crate) port: u16,
}

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parts = text.rsplit_once(':').filter(|(host, _)| !host.is_empty());
        let address = parts.and_then(|(host, port)| {
            Some(Self { host: host.trim_matches(['[', ']']).into(), port: port.parse().ok()? })
        });
        address.ok_or_else(|| format!("expected HOST:PORT, such as 127.0.0.1:8080, found `{text}`"))
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}:{}", self.host, self.port)
    }
}

/// A time from 1 ms to a year, such as `500ms` or `1m 30s`.
#[derive(Clone, Copy, Debug, PartialEq, Hash, Deserialize, JsonSchema)]
#[serde(try_from = "humantime_serde::Serde<Duration>")]
#[schemars(with = "String")]
pub(crate) struct Period(pub(crate) Duration);

impl Period {
    pub(crate) const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);

    pub(crate) fn or_seconds(period: Option<Self>, seconds: u64) -> Duration {
        period.map_or(Duration::from_secs(seconds), |period| period.0)
    }
}

impl TryFrom<humantime_serde::Serde<Duration>> for Period {
    type Error = &'static str;

    fn try_from(time: humantime_serde::Serde<Duration>) -> Result<Self, Self::Error> {
        let range = Duration::from_millis(1)..=Self::LONGEST;
        range.contains(&*time).then_some(Self(*time)).ok_or("must be from 1ms to a year")
    }
}

/// A number of bytes, such as `512`, `64KiB` or `10MB`, or `unlimited`.
#[derive(Clone, Copy, Debug, PartialEq, Hash, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(extend("type" = ["string", "integer"]))]
pub(crate) struct Size(pub(crate) u64);

impl TryFrom<String> for Size {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (number, unit) =
            text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        let unit: Option<u64> = match unit.trim().to_lowercase().as_str() {
            "unlimited" if number.is_empty() => return Ok(Self(u64::MAX)),
            "" | "b" => Some(1),
            "kb" => Some(1000),
            "mb" => Some(1_000_000),
            "gb" => Some(1_000_000_000),
            "kib" => Some(1 << 10),
            "mib" => Some(1 << 20),
            "gib" => Some(1 << 30),
            _ => None,
        };
        let bytes = unit.and_then(|unit| unit.checked_mul(number.parse().ok()?));
        bytes.map(Self).ok_or_else(|| {
            format!("expected a size such as 64KiB, 10MB or unlimited, found `{text}`")
        })
    }
}

/// The SHA-256 of a secret, written `sha256:HEX`.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub(crate) struct SecretHash([u8; 32]);

impl SecretHash {
    pub(crate) fn of(secret: &[u8]) -> Self {
        Self(digest(&SHA256, secret).as_ref().try_into().expect("SHA-256 has 32 bytes"))
    }

    /// It compares in constant time.
    pub(crate) fn equals(&self, other: &Self) -> bool {
        self.0.ct_eq(&other.0).into()
    }

    pub(crate) fn hex(&self) -> String {
        hex::encode(self.0)
    }
}

impl TryFrom<String> for SecretHash {
    type Error = &'static str;

    /// The error does not quote the text, which may be the key itself.
    fn try_from(text: String) -> Result<Self, Self::Error> {
        let bytes =
            text.strip_prefix("sha256:").and_then(|digits| hex::FromHex::from_hex(digits).ok());
        bytes.map(Self).ok_or("expected sha256:HEX, as `gateway --hash-key` prints it")
    }
}
