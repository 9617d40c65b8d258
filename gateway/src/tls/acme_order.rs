//! One order at an ACME authority (RFC 8555).

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use instant_acme::{
    Account, AuthorizationStatus, BodyWrapper, BytesResponse, ChallengeType, HttpClient,
    Identifier, NewAccount, NewOrder, OrderStatus, RetryPolicy,
};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::sign::CertifiedKey;
use upstream::{BaseUrl, Trust, crypto_provider, with_causes};

use super::challenges::Challenges;
use crate::upstream::fetch;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const POLLING: RetryPolicy = RetryPolicy::new().timeout(Duration::from_secs(120));

#[derive(Debug, thiserror::Error)]
pub(super) enum AcmeError {
    #[error(transparent)]
    Protocol(#[from] instant_acme::Error),
    #[error("the order failed: {0}")]
    Refused(String),
    #[error("{}: {cause}", path.display())]
    Storage { path: PathBuf, cause: std::io::Error },
    #[error("the challenge's certificate could not be made: {0}")]
    Challenge(#[from] rcgen::Error),
    #[error("the certificate cannot be used: {0}")]
    Unusable(#[from] chassis::SettingsError),
}

pub(super) struct Authority {
    pub(super) directory: BaseUrl,
    pub(super) trust: Trust,
    pub(super) contact: Option<String>,
    pub(super) account_file: PathBuf,
    pub(super) domains: Vec<String>,
}

impl Authority {
    /// Gives a new private key followed by its certificate chain, in PEM.
    pub(super) async fn order(
        &self,
        kind: ChallengeType,
        challenges: &Challenges,
    ) -> Result<String, AcmeError> {
        let identifiers: Vec<_> = self.domains.iter().cloned().map(Identifier::Dns).collect();
        let wanted = NewOrder::new(&identifiers);
        let mut order = match self.account(true).await?.new_order(&wanted).await {
            Err(instant_acme::Error::Api(problem))
                if problem
                    .r#type
                    .as_deref()
                    .is_some_and(|kind| kind.ends_with(":accountDoesNotExist")) =>
            {
                self.account(false).await?.new_order(&wanted).await?
            }
            order => order?,
        };
        let mut authorizations = order.authorizations();
        while let Some(mut authorization) = authorizations.next().await.transpose()? {
            if authorization.status == AuthorizationStatus::Valid {
                continue;
            }
            let unoffered =
                || AcmeError::Refused(format!("the authority offers no {kind:?} challenge"));
            let mut challenge = authorization.challenge(kind.clone()).ok_or_else(unoffered)?;
            let (domain, proof) =
                (challenge.identifier().to_string(), challenge.key_authorization());
            challenges.responses.lock().insert(challenge.token.clone(), proof.as_str().to_owned());
            let certificate = challenge_certificate(&domain, proof.digest().as_ref())?;
            challenges.certificates.lock().insert(domain, certificate);
            challenge.set_ready().await?;
        }
        if order.poll_ready(&POLLING).await.ok() != Some(OrderStatus::Ready) {
            let (mut authorizations, mut reasons) = (order.authorizations(), Vec::new());
            while let Some(Ok(mut authorization)) = authorizations.next().await {
                let errors = authorization
                    .refresh()
                    .await?
                    .challenges
                    .iter()
                    .filter_map(|challenge| challenge.error.as_ref());
                reasons.extend(errors.map(ToString::to_string));
            }
            return Err(AcmeError::Refused(format!(
                "the {kind:?} challenge was not accepted. {}",
                reasons.join("; ")
            )));
        }
        let key = order.finalize().await?;
        Ok(key + &order.poll_certificate(&POLLING).await?)
    }

    async fn account(&self, may_be_stored: bool) -> Result<Account, AcmeError> {
        let builder = Account::builder_with_http(Box::new(Client(self.trust.clone())));
        let stored = std::fs::read(&self.account_file).ok().filter(|_| may_be_stored);
        if let Some(credentials) = stored.and_then(|json| serde_json::from_slice(&json).ok()) {
            return Ok(builder.from_credentials(credentials).await?);
        }
        let contact = self
            .contact
            .as_ref()
            .map(|address| format!("mailto:{}", address.trim_start_matches("mailto:")));
        let contact = Vec::from_iter(contact.as_deref());
        let new = NewAccount {
            contact: &contact,
            terms_of_service_agreed: true,
            only_return_existing: false,
        };
        let (account, credentials) = builder.create(&new, self.directory.to_string(), None).await?;
        write_private(
            &self.account_file,
            &serde_json::to_string(&credentials).map_err(instant_acme::Error::from)?,
        )?;
        Ok(account)
    }
}

/// Writes a file that only this user can read, and that is never seen half written.
pub(super) fn write_private(path: &Path, text: &str) -> Result<(), AcmeError> {
    let write = || {
        let draft = path.with_extension(format!("{}.new", std::process::id()));
        std::fs::create_dir_all(path.parent().unwrap_or(path))?;
        let mut file = std::fs::File::options()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600)
            .open(&draft)?;
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        std::fs::rename(draft, path)
    };
    write().map_err(|cause| AcmeError::Storage { path: path.into(), cause })
}

fn challenge_certificate(domain: &str, digest: &[u8]) -> Result<Arc<CertifiedKey>, AcmeError> {
    let (key, mut parameters) =
        (rcgen::KeyPair::generate()?, rcgen::CertificateParams::new([domain.to_owned()])?);
    parameters.custom_extensions.push(rcgen::CustomExtension::new_acme_identifier(digest));
    let certificate = parameters.self_signed(&key)?;
    let key = crypto_provider()
        .key_provider
        .load_private_key(PrivatePkcs8KeyDer::from(key.serialize_der()).into());
    // `CertifiedKey::from_der` would refuse the extension, which is critical and unknown to it.
    Ok(CertifiedKey::new(vec![certificate.into()], key.map_err(crate::config::at("key"))?).into())
}

struct Client(Trust);

impl HttpClient for Client {
    /// The call runs as a local task, whose handle is `Send` as this trait demands.
    fn request(
        &self,
        request: http::Request<BodyWrapper<Bytes>>,
    ) -> Pin<Box<dyn Future<Output = Result<BytesResponse, instant_acme::Error>> + Send>> {
        let trust = self.0.clone();
        let call = tokio::task::spawn_local(async move {
            let (head, body) = request.into_parts();
            let url: BaseUrl =
                head.uri.to_string().parse().map_err(|error| format!("{}: {error}", head.uri))?;
            let body = body.collect().await.map_err(|error| error.to_string())?.to_bytes();
            let response =
                fetch::send(&url, &trust, http::Request::from_parts(head, body), REQUEST_TIMEOUT)
                    .await;
            response.map_err(|fault| format!("the authority {}", with_causes(&fault)))
        });
        Box::pin(async move {
            let response = call.await.unwrap_or_else(|error| Err(error.to_string()));
            Ok(response
                .map_err(|cause| instant_acme::Error::Other(cause.into()))?
                .map(Full::new)
                .into())
        })
    }
}
