//! Which servers a TLS client believes.

use std::sync::{Arc, LazyLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};

/// The certificates that a client trusts.
#[derive(Clone, Debug)]
pub struct Trust(Arc<ClientConfig>);

/// Only clones are equal.
impl PartialEq for Trust {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// Why a PEM file gives no [`Trust`].
#[derive(Debug, thiserror::Error)]
pub enum TrustError {
    /// The file has no `CERTIFICATE` block.
    #[error("holds no PEM certificate")]
    Empty,
    /// A block is not valid PEM.
    #[error("holds a broken PEM certificate: {0}")]
    Pem(#[from] pem::Error),
    /// A block is not a certificate that can be trusted.
    #[error("holds an unusable certificate: {0}")]
    Certificate(#[from] Error),
}

impl Default for Trust {
    /// Mozilla's roots, which are built in, and the system's. `SSL_CERT_FILE` and `SSL_CERT_DIR`
    /// take the place of the system's.
    fn default() -> Self {
        static DEFAULT: LazyLock<Trust> = LazyLock::new(|| Trust::of(Trusted::System));
        DEFAULT.clone()
    }
}

impl Trust {
    /// These certificates and no others. Each may be an authority, or a server's own certificate.
    pub fn only<'a>(
        certificates: impl IntoIterator<Item = CertificateDer<'a>>,
    ) -> Result<Self, Error> {
        let certificates: Vec<_> =
            certificates.into_iter().map(CertificateDer::into_owned).collect();
        let mut roots = RootCertStore::empty();
        certificates.iter().try_for_each(|certificate| roots.add(certificate.clone()))?;
        Ok(Self::of(Trusted::Only(Anchors { roots, certificates })))
    }

    /// The certificates in the text of a `ca_file`, and no others.
    pub fn from_pem(text: &str) -> Result<Self, TrustError> {
        let certificates: Vec<_> =
            CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<_, _>>()?;
        if certificates.is_empty() {
            return Err(TrustError::Empty);
        }
        Ok(Self::only(certificates)?)
    }

    /// Any certificate at all, for `--insecure`.
    pub fn insecure() -> Self {
        Self::of(Trusted::Any)
    }

    /// A configuration that offers these application protocols, such as `h2`.
    pub fn client_config(&self, protocols: &[&str]) -> Arc<ClientConfig> {
        let mut config = ClientConfig::clone(&self.0);
        config.alpn_protocols = protocols.iter().map(|name| name.as_bytes().to_vec()).collect();
        Arc::new(config)
    }

    /// Presents this certificate to a server that asks for one.
    #[must_use]
    pub fn presenting(&self, identity: Arc<rustls::sign::CertifiedKey>) -> Self {
        let mut config = ClientConfig::clone(&self.0);
        config.client_auth_cert_resolver = Arc::new(rustls::sign::SingleCertAndKey::from(identity));
        // A resumed session would carry the identity of whoever else shares the store.
        config.resumption = Default::default();
        Self(Arc::new(config))
    }

    fn of(trusted: Trusted) -> Self {
        let provider = crypto_provider();
        let verifier = Verifier { trusted, algorithms: provider.signature_verification_algorithms };
        let mut config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .expect("ring supports the default versions")
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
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

#[derive(Debug)]
enum Trusted {
    System,
    Only(Anchors),
    Any,
}

#[derive(Debug)]
struct Anchors {
    roots: RootCertStore,
    certificates: Vec<CertificateDer<'static>>,
}

/// These are read at the first handshake, because most processes never make one.
static SYSTEM: LazyLock<Anchors> = LazyLock::new(|| {
    let found = rustls_native_certs::load_native_certs();
    for error in &found.errors {
        log::warn!("some certificates of the system or of SSL_CERT_FILE are not trusted: {error}");
    }
    let mut roots: RootCertStore = webpki_roots::TLS_SERVER_ROOTS.iter().cloned().collect();
    roots.add_parsable_certificates(found.certs.iter().cloned());
    Anchors { roots, certificates: found.certs }
});

#[derive(Debug)]
struct Verifier {
    trusted: Trusted,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let anchors = match &self.trusted {
            Trusted::System => &*SYSTEM,
            Trusted::Only(anchors) => anchors,
            Trusted::Any => return Ok(ServerCertVerified::assertion()),
        };
        let certificate = ParsedCertificate::try_from(presented)?;
        let is_listed = || anchors.certificates.contains(presented);
        let chain = verify_server_cert_signed_by_trust_anchor(
            &certificate,
            &anchors.roots,
            intermediates,
            now,
            self.algorithms.all,
        );
        match chain {
            Err(error) if lacks_an_issuer(&error) && is_listed() => {}
            // "CaUsedAsEndEntity" would not tell anyone that the certificate is merely unknown.
            Err(error) if lacks_an_issuer(&error) => Err(CertificateError::UnknownIssuer)?,
            other => other?,
        }
        match verify_server_name(&certificate, name) {
            Err(error) if names_no_host(&error) && is_listed() => {}
            other => other?,
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// `openssl req -x509` marks its certificate as an authority, which webpki refuses from a server.
/// webpki checks the dates first, so neither of these errors hides an expired certificate.
fn lacks_an_issuer(error: &Error) -> bool {
    match error {
        Error::InvalidCertificate(CertificateError::UnknownIssuer) => true,
        Error::InvalidCertificate(CertificateError::Other(other)) => {
            matches!(other.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity))
        }
        _ => false,
    }
}

/// `openssl req -x509` writes no subject alternative name unless it is asked to.
fn names_no_host(error: &Error) -> bool {
    matches!(
        error,
        Error::InvalidCertificate(CertificateError::NotValidForNameContext { presented, .. })
            if presented.is_empty()
    )
}
