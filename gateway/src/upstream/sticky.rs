//! Keeps a client on one replica, by a cookie that holds the replica's key.

use http::header::{COOKIE, SET_COOKIE};

use super::outgoing::Forwarded;
use super::service::Upstream;
use crate::message::RequestContext;

impl Upstream {
    /// The replica that the request's cookie names.
    pub(super) fn sticky_key(&self, request: &RequestContext) -> Option<u64> {
        let name = self.settings.sticky.as_ref()?.cookie.as_bytes();
        let lines = request.head.headers.get_all(COOKIE).into_iter();
        let mut cookies = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
        let value = cookies
            .find_map(|cookie| cookie.trim_ascii().strip_prefix(name)?.strip_prefix(b"="))?;
        u64::from_str_radix(str::from_utf8(value).ok()?, 16).ok()
    }

    pub(super) fn holds_session_of(&self, request: &RequestContext) -> bool {
        self.sticky_key(request)
            .is_some_and(|key| self.replicas.list().iter().any(|replica| replica.key() == key))
    }

    /// Sets the cookie, unless the request already names the replica that answered.
    pub(crate) fn keep_session(&self, request: &RequestContext, forwarded: &mut Forwarded) {
        let (Some(sticky), key) = (&self.settings.sticky, forwarded.replica.key()) else { return };
        if self.sticky_key(request) != Some(key) {
            let secure = if request.origin().0 == "https" { "; Secure" } else { "" };
            let cookie =
                format!("{}={key:016x}; Path=/; HttpOnly; SameSite=Lax{secure}", sticky.cookie);
            forwarded
                .response
                .headers_mut()
                .append(SET_COOKIE, cookie.try_into().expect("a token and hex digits"));
        }
    }
}
