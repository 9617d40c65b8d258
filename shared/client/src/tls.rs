use std::sync::{Arc, LazyLock};

use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::{ClientConfig, RootCertStore};

/// The certificate authorities that a client trusts.
#[derive(Clone, Debug)]
pub struct Trust(pub(crate) Arc<ClientConfig>);

impl Default for Trust {
    /// Mozilla's roots, which are built in.
    fn default() -> Self {
        static PUBLIC: LazyLock<Trust> =
            LazyLock::new(|| Trust::of(webpki_roots::TLS_SERVER_ROOTS.iter().cloned().collect()));
        PUBLIC.clone()
    }
}

impl Trust {
    /// These authorities and no others.
    pub fn only<'a>(
        authorities: impl IntoIterator<Item = CertificateDer<'a>>,
    ) -> Result<Self, rustls::Error> {
        let mut roots = RootCertStore::empty();
        authorities.into_iter().try_for_each(|authority| roots.add(authority))?;
        Ok(Self::of(roots))
    }

    fn of(roots: RootCertStore) -> Self {
        let mut config = ClientConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()
            .expect("ring supports the default versions")
            .with_root_certificates(roots)
            .with_no_client_auth();
        // awc would otherwise agree to HTTP/2, on an old h2 with an open advisory.
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Self(Arc::new(config))
    }
}

/// The cryptography behind every TLS connection.
#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but builds with any C compiler"
)]
pub fn crypto_provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
