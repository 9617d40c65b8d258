//! What the requests on one client connection have in common.

use std::cell::Cell;
use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;
use transport::Meter;

pub(crate) struct ClientConnection {
    pub(crate) address: IpAddr,
    /// The address, as `X-Forwarded-For` needs it.
    pub(crate) address_header: HeaderValue,
    pub(crate) is_https: bool,
    pub(crate) certificate: Option<ClientCertificate>,
    pub(crate) meter: Arc<Meter>,
    /// Requests and request bodies that have not ended.
    busy: Cell<u32>,
    /// How many requests have begun.
    pub(crate) requests: Cell<u64>,
    /// Response bodies that have handed over a piece, and have not been asked for the next.
    pub(crate) waiting_for_client: Cell<u32>,
    /// How long the client may leave a response unread.
    pub(crate) stall_limit: Cell<Duration>,
}

/// The verified certificate that the client presented.
pub(crate) struct ClientCertificate {
    pub(crate) subject: String,
    pub(crate) sha256: String,
}

/// Keeps a connection from counting as idle.
pub(crate) struct Busy(Rc<ClientConnection>);

impl ClientConnection {
    pub(crate) fn new(
        address: IpAddr,
        is_https: bool,
        certificate: Option<ClientCertificate>,
        meter: Arc<Meter>,
    ) -> Rc<Self> {
        let address = address.to_canonical();
        meter.expect_head(true);
        Rc::new(Self {
            address,
            address_header: address.to_string().try_into().expect("an address is ASCII"),
            is_https,
            certificate,
            meter,
            busy: 0.into(),
            requests: 0.into(),
            waiting_for_client: 0.into(),
            stall_limit: Duration::ZERO.into(),
        })
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.busy.get() > 0
    }

    pub(crate) fn hold(self: &Rc<Self>) -> Busy {
        self.busy.update(|count| count + 1);
        self.meter.expect_head(false);
        Busy(self.clone())
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.busy.update(|count| count - 1);
        self.0.meter.expect_head(!self.0.is_busy());
    }
}
