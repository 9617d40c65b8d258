use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};

use serde_json::Value;
use ureq::http::{HeaderMap, request::Builder};

use crate::wait::PATIENCE;

/// A blocking client for one server, which shares no code with the product's own client.
#[derive(Clone)]
pub struct Http {
    agent: ureq::Agent,
    address: SocketAddr,
}

impl Http {
    pub fn new(address: SocketAddr) -> Self {
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None)
            .allow_non_standard_methods(true)
            .max_idle_connections(128)
            .max_idle_connections_per_host(128)
            .max_idle_age(std::time::Duration::from_secs(2))
            .timeout_recv_response(Some(PATIENCE))
            .timeout_recv_body(Some(PATIENCE));
        Self { agent: config.build().into(), address }
    }

    pub fn port(port: u16) -> Self {
        Self::new((Ipv4Addr::LOCALHOST, port).into())
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn request(&self, method: &str, path: &str) -> Request {
        let head = Builder::new().method(method).uri(format!("{}{path}", self.url()));
        Request { agent: self.agent.clone(), head, body: None }
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        self.request("GET", path).send()
    }

    /// Posts `body`, a JSON value or JSON text, as `application/json`.
    #[track_caller]
    pub fn post(&self, path: &str, body: impl ToString) -> Reply {
        self.request("POST", path).json(body).send()
    }

    pub fn is_ready(&self) -> bool {
        self.request("GET", "/health/ready").try_send().is_ok_and(|reply| reply.status == 200)
    }

    /// The sum of the series in `/metrics` that have this name and all of these `key="value"`s.
    pub fn metric(&self, name: &str, labels: &[&str]) -> Option<f64> {
        let page = self.get("/metrics").text();
        page.lines()
            .filter(|line| line.split(['{', ' ']).next() == Some(name))
            .filter(|line| labels.iter().all(|label| line.contains(label)))
            .filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok())
            .reduce(|sum, value| sum + value)
    }
}

pub struct Request {
    agent: ureq::Agent,
    head: Builder,
    body: Option<Vec<u8>>,
}

impl Request {
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.head = self.head.header(name, value);
        self
    }

    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.body = Some(body.into());
        self
    }

    pub fn json(self, body: impl ToString) -> Self {
        self.header("content-type", "application/json").body(body.to_string())
    }

    pub fn try_send(self) -> Result<Reply, ureq::Error> {
        let response = match self.body {
            Some(body) => self.agent.run(self.head.body(body)?)?,
            None => self.agent.run(self.head.body(())?)?,
        };
        let (head, mut body) = response.into_parts();
        let body = body.with_config().limit(u64::MAX).read_to_vec()?;
        Ok(Reply { status: head.status.as_u16(), headers: head.headers, body })
    }

    #[track_caller]
    pub fn send(self) -> Reply {
        self.try_send().expect("an answer")
    }
}

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }

    /// The JSON body of what must be a 200.
    #[track_caller]
    pub fn ok(&self) -> Value {
        assert_eq!(self.status, 200, "{self:?}");
        self.json()
    }

    /// Asserts an RFC 9457 problem with this status, whose detail holds `cause`.
    #[track_caller]
    pub fn assert_problem(&self, status: u16, cause: &str) {
        assert_eq!(self.status, status, "{self:?}");
        assert_eq!(self.header("content-type"), Some("application/problem+json"));
        let named = self.json()["detail"].as_str().is_some_and(|detail| detail.contains(cause));
        assert!(named, "the detail should name {cause:?}: {self:?}");
        assert!(self.json()["code"].is_string(), "every problem has a code: {self:?}");
    }

    /// Asserts an RFC 9457 problem with this status and code.
    #[track_caller]
    pub fn assert_code(&self, status: u16, code: &str) {
        self.assert_problem(status, "");
        assert_eq!(self.json()["code"], code, "{self:?}");
    }
}

impl std::fmt::Debug for Reply {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {:.500}", self.status, self.text())
    }
}

/// Writes raw bytes and returns everything that comes back until the server closes.
pub fn exchange(address: SocketAddr, request: impl AsRef<[u8]>) -> String {
    let mut socket = TcpStream::connect(address).expect("a connection");
    socket.set_read_timeout(Some(PATIENCE)).expect("a read timeout");
    // A server may refuse, and reset, before it has read everything.
    let _ = socket.write_all(request.as_ref());
    let mut answer = Vec::new();
    let kept_open =
        socket.read_to_end(&mut answer).is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
    assert!(!kept_open, "the server never closed the connection");
    String::from_utf8_lossy(&answer).into_owned()
}
