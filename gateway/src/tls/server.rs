//! A listener's TLS settings.

use std::path::Path;
use std::sync::Arc;

use chassis::SettingsError;
use rustls::pki_types::ServerName;
use rustls::server::{ClientHello, ParsedCertificate, ResolvesServerCert, WebPkiClientVerifier};
use rustls::sign::CertifiedKey;
use rustls::{RootCertStore, ServerConfig, ServerConnection};
use upstream::crypto_provider;

use super::acme::Acme;
use crate::config::listener::TlsSettings;
use crate::config::{SecretHash, Source, at, ensure, pem, under};
use crate::message::ClientCertificate;

/// The protocol with which an ACME authority asks for a challenge's certificate (RFC 8737).
pub(crate) const ACME_PROTOCOL: &[u8] = b"acme-tls/1";

pub(crate) fn server_config(
    settings: &TlsSettings,
    acme: Option<Arc<Acme>>,
    source: &Source,
) -> Result<Arc<ServerConfig>, SettingsError> {
    let load = |chain: Option<&Path>, key: Option<&Path>| match (
        source.read_named("cert_file", chain)?,
        source.read_named("key_file", key)?,
    ) {
        (Some(chain), Some(key)) => pem::certified_key(&chain, &key).map(Some),
        (None, None) => Ok(None),
        _ => Err(SettingsError::new("cert_file", "give both `cert_file` and `key_file`")),
    };
    let mut fixed =
        Vec::from_iter(load(settings.cert_file.as_deref(), settings.key_file.as_deref())?);
    for (number, files) in settings.certificates.iter().enumerate() {
        fixed.extend(
            load(Some(&files.cert_file), Some(&files.key_file))
                .map_err(under(format!("certificates[{number}]")))?,
        );
    }
    ensure(
        !fixed.is_empty() || acme.is_some(),
        "certificates",
        "give `cert_file` and `key_file`, `certificates` or `acme`",
    )?;

    let builder = ServerConfig::builder_with_provider(crypto_provider())
        .with_safe_default_protocol_versions();
    let builder = builder.expect("ring supports the default versions");
    let builder = match source.read_named("client_ca_file", settings.client_ca_file.as_deref())? {
        None => builder.with_no_client_auth(),
        Some(authorities) => {
            let mut roots = RootCertStore::empty();
            for authority in pem::certificates(&authorities).map_err(at("client_ca_file"))? {
                roots.add(authority).map_err(at("client_ca_file"))?;
            }
            let verifier =
                WebPkiClientVerifier::builder_with_provider(roots.into(), crypto_provider())
                    .build();
            builder.with_client_cert_verifier(verifier.map_err(at("client_ca_file"))?)
        }
    };
    let for_acme = acme.as_ref().map(|_| ACME_PROTOCOL);
    let mut config = builder.with_cert_resolver(Arc::new(Certificates { fixed, acme }));
    config.alpn_protocols =
        [&b"h2"[..], b"http/1.1", b"http/1.0"].into_iter().chain(for_acme).map(Vec::from).collect();
    // With tickets, the number of clients that can resume a session is not bounded by a store.
    config.ticketer = rustls::crypto::ring::Ticketer::new().map_err(at("certificates"))?;
    Ok(config.into())
}

/// What a client's verified certificate says about it.
pub(crate) fn client_certificate(connection: &ServerConnection) -> Option<ClientCertificate> {
    let certificate = connection.peer_certificates()?.first()?;
    let subject = x509_parser::parse_x509_certificate(certificate)
        .map(|(_, parsed)| parsed.subject().to_string());
    Some(ClientCertificate {
        subject: subject.unwrap_or_default(),
        sha256: SecretHash::of(certificate).hex(),
    })
}

struct Certificates {
    fixed: Vec<Arc<CertifiedKey>>,
    acme: Option<Arc<Acme>>,
}

impl std::fmt::Debug for Certificates {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Certificates").finish_non_exhaustive()
    }
}

fn is_valid_for(key: &CertifiedKey, name: &ServerName<'_>) -> bool {
    let parsed = key.end_entity_cert().and_then(ParsedCertificate::try_from);
    parsed.is_ok_and(|certificate| rustls::client::verify_server_name(&certificate, name).is_ok())
}

impl ResolvesServerCert for Certificates {
    /// The first certificate that is valid for the name, or else the first of all.
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        if hello.alpn().is_some_and(|mut offered| offered.any(|protocol| protocol == ACME_PROTOCOL))
        {
            return self.acme.as_ref()?.challenges.certificate(hello.server_name()?);
        }
        let automatic = self.acme.as_ref().and_then(|acme| acme.certificate());
        let all = || self.fixed.iter().chain(&automatic);
        let name = hello
            .server_name()
            .filter(|_| all().count() > 1)
            .and_then(|name| ServerName::try_from(name).ok());
        name.and_then(|name| all().find(|key| is_valid_for(key, &name)))
            .or_else(|| all().next())
            .cloned()
    }
}
