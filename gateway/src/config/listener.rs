//! The keys of a listener.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use upstream::BaseUrl;

use super::shapes::{HasShortForm, OneOrMany};
use super::values::Address;

/// An address on which clients are served.
#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ListenerSettings {
    pub(crate) address: Address,
    /// Makes it HTTPS.
    pub(crate) tls: Option<TlsSettings>,
    /// Sends every request to the same URL on HTTPS.
    #[serde(default)]
    pub(crate) redirect_to_https: bool,
}

impl ListenerSettings {
    pub(super) fn at(address: Address) -> Self {
        Self { address, tls: None, redirect_to_https: false }
    }
}

impl HasShortForm for ListenerSettings {
    fn from_short_form(text: String) -> Result<Self, String> {
        text.try_into().map(Self::at)
    }
}

/// The certificates of an HTTPS listener.
#[derive(Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct TlsSettings {
    /// The PEM chain of a single certificate.
    pub(crate) cert_file: Option<PathBuf>,
    /// Its PEM private key.
    pub(crate) key_file: Option<PathBuf>,
    /// Several certificates, chosen by the name that the client asks for.
    pub(crate) certificates: Vec<CertificateFiles>,
    /// Gets and renews a certificate by itself.
    pub(crate) acme: Option<AcmeSettings>,
    /// Requires a client certificate from one of these authorities.
    pub(crate) client_ca_file: Option<PathBuf>,
}

/// A certificate chain and its private key, in PEM.
#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct CertificateFiles {
    pub(crate) cert_file: PathBuf,
    pub(crate) key_file: PathBuf,
}

/// An ACME authority, such as Let's Encrypt. Using it accepts its terms of service.
#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct AcmeSettings {
    /// The URL of its directory.
    #[schemars(with = "String")]
    pub(crate) directory: BaseUrl,
    /// An email address for notices.
    pub(crate) contact: Option<String>,
    /// The names on the certificate.
    pub(crate) domains: OneOrMany<String>,
    /// The folder for the account and the certificate (`acme`).
    pub(crate) storage: Option<PathBuf>,
    /// The authorities that sign the directory's own certificate.
    pub(crate) ca_file: Option<PathBuf>,
}
