//! The API, as the operator or as a client that the gateway has named.

use serde_json::{Value, json};
use testkit::{Http, Reply, Request};

pub(crate) const BASE: &str = "/banking/fundTransfer";

#[derive(Clone)]
pub(crate) struct Client {
    pub http: Http,
    pub headers: Vec<(&'static str, String)>,
}

pub(crate) fn transfer_body(id: &str, from: &str, to: &str, amount: impl Into<Value>) -> Value {
    json!({"transactionId": id, "accountFrom": from, "accountTo": to, "amount": amount.into()})
}

pub(crate) fn with(mut body: Value, field: &str, value: impl Into<Value>) -> Value {
    body[field] = value.into();
    body
}

/// A null stands for an amount that is left out.
fn with_part(body: Value, amount: Value) -> Value {
    if amount.is_null() { body } else { with(body, "amount", amount) }
}

pub(crate) fn was_replayed(reply: &Reply) -> bool {
    reply.header("idempotent-replayed") == Some("true")
}

/// The path in a `Link` header, without the base.
pub(crate) fn next_link(reply: &Reply) -> Option<String> {
    reply.header("link").map(|link| link[BASE.len() + 2..link.find('>').unwrap()].to_owned())
}

/// One field of each element of an array.
pub(crate) fn each(rows: &Value, field: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}

impl Client {
    pub(crate) fn named(&self, name: &str, scopes: &str) -> Self {
        let headers = [("x-authenticated-as", name), ("x-authenticated-scopes", scopes)];
        Self { http: self.http.clone(), headers: headers.map(|(it, to)| (it, to.into())).into() }
    }

    pub(crate) fn request(&self, method: &str, path: &str) -> Request {
        let request = self.http.request(method, &format!("{BASE}/{path}"));
        self.headers.iter().fold(request, |request, (name, value)| request.header(name, value))
    }

    pub(crate) fn post(&self, action: &str, body: impl ToString) -> Reply {
        self.request("POST", action).json(body).send()
    }

    pub(crate) fn get(&self, path: &str) -> Reply {
        self.request("GET", path).send()
    }

    pub(crate) fn transfer(
        &self,
        id: &str,
        from: &str,
        to: &str,
        amount: impl Into<Value>,
    ) -> Reply {
        self.post("newFundTransferRequest", transfer_body(id, from, to, amount))
    }

    pub(crate) fn cash(
        &self,
        action: &str,
        id: &str,
        account: &str,
        amount: impl Into<Value>,
    ) -> Reply {
        self.post(action, json!({"transactionId": id, "account": account, "amount": amount.into()}))
    }

    pub(crate) fn hold(&self, id: &str, from: &str, to: &str, amount: impl Into<Value>) -> Reply {
        self.post("hold", transfer_body(id, from, to, amount))
    }

    /// With no amount, it captures the whole hold.
    pub(crate) fn capture(&self, id: &str, hold: &str, amount: impl Into<Value>) -> Reply {
        self.post("capture", with_part(json!({"transactionId": id, "holdId": hold}), amount.into()))
    }

    pub(crate) fn void(&self, id: &str, hold: &str) -> Reply {
        self.post("void", json!({"transactionId": id, "holdId": hold}))
    }

    pub(crate) fn refund(&self, id: &str, payment: &str, amount: impl Into<Value>) -> Reply {
        let body = with_part(json!({"transactionId": id, "originalId": payment}), amount.into());
        self.post("refund", body)
    }

    /// A freeze, an unfreeze or a close.
    pub(crate) fn change(&self, action: &str, id: &str, account: &str) -> Reply {
        self.post(action, json!({"transactionId": id, "account": account}))
    }

    pub(crate) fn batch(&self, atomic: bool, transfers: &[Value]) -> Reply {
        self.post("batch", json!({"atomic": atomic, "transfers": transfers}))
    }

    pub(crate) fn fund(&self, account: &str, amount: i64) {
        self.cash("deposit", &format!("fund-{account}"), account, amount).ok();
    }

    pub(crate) fn balance(&self, account: &str) -> Value {
        self.get(&format!("getBalance/{account}")).ok()["balance"].clone()
    }

    /// The balance, the held part and the available part. `account` may have a query.
    pub(crate) fn figures(&self, account: &str) -> [Value; 3] {
        let balance = self.get(&format!("getBalance/{account}")).ok();
        ["balance", "held", "available"].map(|figure| balance[figure].clone())
    }

    /// The ids on each page of a list, following its links.
    pub(crate) fn pages(&self, first: &str) -> Vec<Vec<String>> {
        let (mut next, mut pages) = (Some(first.to_owned()), Vec::new());
        while let Some(path) = next {
            let page = self.get(&path);
            pages.push(serde_json::from_value(each(&page.ok(), "transactionId")).unwrap());
            next = next_link(&page);
        }
        pages
    }

    /// Every event so far, following the feed's links.
    pub(crate) fn events(&self, query: &str) -> Value {
        let (mut next, mut events) = (format!("getEvents?{query}"), Vec::new());
        loop {
            let page = self.get(&next);
            match page.ok().as_array().unwrap() {
                more if more.is_empty() => return events.into(),
                more => events.extend(more.iter().cloned()),
            }
            next = next_link(&page).unwrap();
        }
    }
}
