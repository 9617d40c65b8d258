//! Certificates and keys, from the text of the files that the settings name.

use std::sync::Arc;

use chassis::SettingsError;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use upstream::{Trust, crypto_provider};

use super::errors::at;

pub(crate) fn certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>, &'static str> {
    let all: Option<Vec<_>> =
        CertificateDer::pem_slice_iter(pem.as_bytes()).map(Result::ok).collect();
    all.filter(|all| !all.is_empty()).ok_or("holds no PEM certificate, or a broken one")
}

/// It fails unless the key belongs to the first certificate.
pub(crate) fn certified_key(chain: &str, key: &str) -> Result<Arc<CertifiedKey>, SettingsError> {
    let chain = certificates(chain).map_err(at("cert_file"))?;
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes())
        .map_err(|_| SettingsError::new("key_file", "holds no PEM private key"))?;
    CertifiedKey::from_der(chain, key, &crypto_provider()).map(Arc::new).map_err(at("key_file"))
}

/// The authorities in a `ca_file`, or the system's if there is none.
pub(crate) fn trust(ca_file: Option<&str>) -> Result<Trust, SettingsError> {
    ca_file.map_or_else(|| Ok(Trust::default()), Trust::from_pem).map_err(at("ca_file"))
}
