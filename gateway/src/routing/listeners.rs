//! What a snapshot says about the public listeners.

use std::sync::Arc;

use chassis::SettingsError;
use rustls::ServerConfig;

use crate::config::{Address, File, Source, ensure, under};
use crate::tls::{self, Acme};

pub(crate) struct ListenerConfig {
    pub(crate) address: Address,
    pub(crate) tls: Option<Arc<ServerConfig>>,
    pub(super) redirects_to_https: bool,
}

#[derive(Default)]
pub(crate) struct Listeners {
    pub(crate) all: Vec<Arc<ListenerConfig>>,
    pub(crate) acme: Vec<Arc<Acme>>,
}

impl Listeners {
    pub(super) fn build(
        file: &File,
        source: &Source,
        earlier: Option<&Self>,
    ) -> Result<Self, SettingsError> {
        let mut built = Self::default();
        let mut known = earlier.map(|earlier| earlier.acme.clone()).unwrap_or_default();
        for (key, settings) in file.listeners()? {
            let is_new = settings.address.port == 0
                || built.all.iter().all(|other| other.address != settings.address);
            ensure(is_new, "listen", &format!("has {} twice", settings.address))?;
            ensure(
                settings.tls.is_none() || !settings.redirect_to_https,
                &key,
                "cannot go with `redirect_to_https`",
            )?;
            let acme = settings
                .tls
                .as_ref()
                .and_then(|tls| tls.acme.as_ref())
                .map(|acme| Acme::build(acme, source, &known));
            let acme = acme.transpose().map_err(under(format!("{key}.acme")))?;
            known.extend(acme.clone());
            built.acme.extend(
                acme.clone()
                    .filter(|acme| !built.acme.iter().any(|other| Arc::ptr_eq(other, acme))),
            );
            let tls = settings
                .tls
                .as_ref()
                .map(|tls| tls::server_config(tls, acme, source))
                .transpose()
                .map_err(under(&key))?;
            built.all.push(Arc::new(ListenerConfig {
                address: settings.address,
                tls,
                redirects_to_https: settings.redirect_to_https,
            }));
        }
        Ok(built)
    }

    pub(super) fn start_acme(&self) {
        let has_plain_listener = self.all.iter().any(|listener| listener.tls.is_none());
        self.acme.iter().for_each(|acme| acme.start(has_plain_listener));
    }
}
