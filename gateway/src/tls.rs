//! Certificates: the gateway's own, and the authorities that it trusts for an upstream.

use std::path::PathBuf;
use std::sync::{Arc, Weak};

use chassis::SettingsError;
use client::{Trust, crypto_provider};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use serde::Deserialize;

use crate::config::{Source, at};
use crate::gateway::Gateway;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    cert_file: PathBuf,
    key_file: PathBuf,
}

impl Settings {
    pub(crate) fn load(&self, source: &Source) -> Result<Arc<CertifiedKey>, SettingsError> {
        let chain = certificates(&source.read_beside(&self.cert_file).map_err(at("cert_file"))?)
            .map_err(at("cert_file"))?;
        let key = source.read_beside(&self.key_file).map_err(at("key_file"))?;
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes())
            .map_err(|_| SettingsError::new("key_file", "holds no PEM private key"))?;
        CertifiedKey::from_der(chain, key, &crypto_provider()).map(Arc::new).map_err(at("key_file"))
    }
}

fn certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>, &'static str> {
    let all: Option<Vec<_>> =
        CertificateDer::pem_slice_iter(pem.as_bytes()).map(Result::ok).collect();
    all.filter(|all| !all.is_empty()).ok_or("holds no PEM certificate, or a broken one")
}

pub(crate) fn trust_only(pem: &str) -> Result<Trust, String> {
    Trust::only(certificates(pem)?).map_err(|error| error.to_string())
}

/// Each handshake takes the certificate of the current table, so a reload renews it.
pub(crate) fn server_config(gateway: &Arc<Gateway>) -> ServerConfig {
    let mut config = ServerConfig::builder_with_provider(crypto_provider())
        .with_safe_default_protocol_versions()
        .expect("ring supports the default versions")
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(Current(Arc::downgrade(gateway))));
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    config
}

#[derive(Debug)]
struct Current(Weak<Gateway>);

impl ResolvesServerCert for Current {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.upgrade()?.table.load().certificate.clone()
    }
}
