//! Keeps a certificate from an ACME authority stored and renewed.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use arc_swap::ArcSwapOption;
use chassis::SettingsError;
use instant_acme::ChallengeType;
use rustls::sign::CertifiedKey;

use super::acme_order::{AcmeError, Authority, write_private};
use super::challenges::Challenges;
use crate::config::listener::AcmeSettings;
use crate::config::{SecretHash, Source, ensure, pem};

/// The pause after a failure doubles from the first to the longest, which stays within the five
/// failures an hour that Let's Encrypt allows for a name after the first few.
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
const ORDER_TIMEOUT: Duration = Duration::from_secs(300);

pub(crate) struct Acme {
    settings: AcmeSettings,
    authority: Authority,
    certificate_file: PathBuf,
    current: ArcSwapOption<CertifiedKey>,
    pub(crate) challenges: Challenges,
    is_started: AtomicBool,
}

impl Acme {
    /// Gives one of `earlier` if it has the same settings. It reads what is stored, and calls nobody.
    pub(crate) fn build(
        settings: &AcmeSettings,
        source: &Source,
        earlier: &[Arc<Self>],
    ) -> Result<Arc<Self>, SettingsError> {
        if let Some(same) = earlier.iter().find(|earlier| earlier.settings == *settings) {
            return Ok(same.clone());
        }
        let domains: Vec<_> =
            settings.domains.0.iter().map(|domain| domain.to_ascii_lowercase()).collect();
        let are_names = domains
            .iter()
            .all(|domain| rustls::pki_types::DnsName::try_from(domain.as_str()).is_ok());
        ensure(
            are_names,
            "domains",
            "each must be a name such as shop.example; a wildcard needs a certificate from a file",
        )?;
        // A change of authority, such as from staging to production, must not find the old files.
        let folder = source.beside(settings.storage.as_deref().unwrap_or("acme".as_ref()));
        let digest = |text: String| SecretHash::of(text.as_bytes()).hex()[..12].to_owned();
        let certificate_file = folder.join(format!(
            "{}-{}.pem",
            domains[0],
            digest(format!("{} {domains:?}", settings.directory))
        ));
        let stored = std::fs::read_to_string(&certificate_file)
            .ok()
            .and_then(|pem| pem::certified_key(&pem, &pem).ok());
        let authority = Authority {
            directory: settings.directory.clone(),
            trust: pem::trust(
                source.read_named("ca_file", settings.ca_file.as_deref())?.as_deref(),
            )?,
            contact: settings.contact.clone(),
            account_file: folder
                .join(format!("account-{}.json", digest(settings.directory.to_string()))),
            domains,
        };
        let (challenges, is_started) = Default::default();
        Ok(Arc::new(Self {
            settings: settings.clone(),
            authority,
            certificate_file,
            current: stored.into(),
            challenges,
            is_started,
        }))
    }

    pub(super) fn certificate(&self) -> Option<Arc<CertifiedKey>> {
        self.current.load_full()
    }

    /// The first domain, and when its certificate expires if there is one.
    pub(crate) fn expiry(&self) -> (&str, Option<SystemTime>) {
        (&self.authority.domains[0], self.validity().map(|(_, end)| end))
    }

    fn validity(&self) -> Option<(SystemTime, SystemTime)> {
        let key = self.certificate()?;
        let (_, parsed) = x509_parser::parse_x509_certificate(key.end_entity_cert().ok()?).ok()?;
        Some((
            parsed.validity().not_before.to_datetime().into(),
            parsed.validity().not_after.to_datetime().into(),
        ))
    }

    /// A certificate is renewed with a third of its life left.
    fn time_until_renewal(&self, now: SystemTime) -> Duration {
        let due = self
            .validity()
            .and_then(|(start, end)| Some(end - end.duration_since(start).ok()? / 3));
        due.and_then(|due| due.duration_since(now).ok()).unwrap_or_default()
    }

    /// Keeps the certificate fresh from a task on this thread, until a reload drops it.
    pub(crate) fn start(self: &Arc<Self>, has_plain_listener: bool) {
        if !self.is_started.swap(true, Ordering::Relaxed) {
            tokio::task::spawn_local(keep_fresh(Arc::downgrade(self), has_plain_listener));
        }
    }

    async fn renew(&self, challenge: ChallengeType) -> Result<(), AcmeError> {
        let ordered =
            tokio::time::timeout(ORDER_TIMEOUT, self.authority.order(challenge, &self.challenges))
                .await;
        self.challenges.clear();
        let pem = ordered.map_err(|_| AcmeError::Refused("it took over five minutes".into()))??;
        self.current.store(Some(pem::certified_key(&pem, &pem)?));
        if let Err(error) = write_private(&self.certificate_file, &pem) {
            log::error!(
                "the new certificate is in use, but a restart would have to order another: {error}"
            );
        }
        Ok(())
    }
}

async fn keep_fresh(acme: Weak<Acme>, has_plain_listener: bool) {
    let mut failures = 0_u32;
    while let Some(acme) = acme.upgrade() {
        let mut pause = acme.time_until_renewal(SystemTime::now());
        if pause.is_zero() {
            // Only one of ports 80 and 443 may be reachable, so the two kinds take turns.
            let is_http = has_plain_listener && failures.is_multiple_of(2);
            let domains = acme.authority.domains.join(", ");
            pause = FIRST_PAUSE.saturating_mul(4_u32.saturating_pow(failures)).min(LONGEST_PAUSE);
            match acme
                .renew(if is_http { ChallengeType::Http01 } else { ChallengeType::TlsAlpn01 })
                .await
            {
                Ok(()) => {
                    (failures, pause) = (0, FIRST_PAUSE);
                    log::info!("got a certificate for {domains}");
                }
                Err(error) => {
                    failures += 1;
                    log::error!(
                        "could not get a certificate for {domains}, and will try again in {pause:?}: {error}"
                    );
                }
            }
        }
        drop(acme);
        // The wall clock is read again now and then, since it moves on while a machine sleeps.
        tokio::time::sleep(pause.min(LONGEST_PAUSE)).await;
    }
}
