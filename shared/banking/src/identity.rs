//! Who a request comes from, as the gateway says.

use std::{
    future::{Ready, ready},
    sync::Arc,
};

use actix_web::{
    FromRequest, HttpRequest,
    dev::Payload,
    http::{
        StatusCode,
        header::{HeaderMap, HeaderName},
    },
};
use chassis::Problem;

use crate::Owner;

const NAME: HeaderName = HeaderName::from_static("x-authenticated-as");
const SCOPES: HeaderName = HeaderName::from_static("x-authenticated-scopes");
const ADMIN: &str = "bank:admin";

/// The client behind a request. One that did not pass the gateway's auth is the operator.
#[derive(Clone, Debug)]
pub struct Identity {
    /// Empty for the operator.
    pub name: Arc<str>,
    /// True for the operator, and for a client with the scope `bank:admin`.
    pub admin: bool,
}

impl Identity {
    /// Whether it may read and spend an account that has this owner.
    pub fn may_use(&self, owner: Option<&str>) -> bool {
        self.admin || owner == Some(&*self.name)
    }

    /// Whether it must look for its transaction ids among those of format 1 too. That format did
    /// not record who made a posting, and only an administrator can use the accounts of its time.
    pub fn shares_legacy_ids(&self) -> bool {
        self.admin && !self.name.is_empty()
    }

    /// 403 unless it may use `account`, which has this owner.
    pub fn require_owner(&self, account: &str, owner: Option<&str>) -> Result<(), Problem> {
        let refusal = || forbidden(format!("account {account} does not belong to this client"));
        self.may_use(owner).then_some(()).ok_or_else(refusal)
    }

    /// 403 unless it is an administrator. `action` names what it asked for.
    pub fn require_admin(&self, action: &str) -> Result<(), Problem> {
        let refusal = || forbidden(format!("{action} needs the scope {ADMIN}"));
        self.admin.then_some(()).ok_or_else(refusal)
    }

    fn read(headers: &HeaderMap) -> Result<Self, Problem> {
        if !headers.contains_key(NAME) && !headers.contains_key(SCOPES) {
            return Ok(Self { name: Arc::default(), admin: true });
        }
        let mut scopes = headers.get_all(SCOPES).flat_map(|it| it.as_bytes().split(|b| *b == b' '));
        let admin = scopes.any(|scope| scope == ADMIN.as_bytes());
        let mut names = headers.get_all(NAME);
        let (first, second) = (names.next(), names.next());
        let name = first.filter(|_| second.is_none());
        // A token with no subject arrives as an empty name, which must not pass for the operator.
        let name = name.and_then(|name| String::from_utf8(name.as_bytes().into()).ok());
        match name.map(Owner::try_from) {
            Some(Ok(name)) => Ok(Self { name: String::from(name).into(), admin }),
            _ => Err(forbidden("X-Authenticated-As must name one client".into())),
        }
    }
}

fn forbidden(detail: String) -> Problem {
    Problem::new(StatusCode::FORBIDDEN, detail)
}

impl FromRequest for Identity {
    type Error = Problem;
    type Future = Ready<Result<Self, Problem>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        ready(Self::read(request.headers()))
    }
}
