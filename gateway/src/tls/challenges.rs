//! The proofs that an ACME authority may ask for while an order is open.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rustls::sign::CertifiedKey;

#[derive(Default)]
pub(crate) struct Challenges {
    /// For `http-01`, by token.
    pub(super) responses: Mutex<HashMap<String, String>>,
    /// For `tls-alpn-01`, by domain.
    pub(super) certificates: Mutex<HashMap<String, Arc<CertifiedKey>>>,
}

impl Challenges {
    /// The body for a request to `path`, if that asks for a proof.
    pub(crate) fn response(&self, path: &str) -> Option<String> {
        let token = path.strip_prefix("/.well-known/acme-challenge/")?;
        self.responses.lock().get(token).cloned()
    }

    pub(super) fn certificate(&self, domain: &str) -> Option<Arc<CertifiedKey>> {
        self.certificates.lock().get(domain).cloned()
    }

    pub(super) fn clear(&self) {
        self.responses.lock().clear();
        self.certificates.lock().clear();
    }
}
