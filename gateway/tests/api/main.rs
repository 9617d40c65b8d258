//! The gateway through real sockets, in front of scripted upstreams.

mod accounting;
mod actions;
mod admin;
mod auth;
mod cache;
mod compose;
mod edge;
mod explain;
mod failover;
mod file;
mod harm;
mod layers;
mod lifecycle;
mod limits;
mod protocol;
mod streaming;

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::ops::Deref;
use std::path::PathBuf;
use std::time::Duration;

use chassis::Background;
use serde_json::Value;
use testkit::{Answer, Http, Reply, TempDir, Upstream};

const LISTENERS: &str = "listen: 127.0.0.1:0\nadmin: 127.0.0.1:0\n";

/// A running gateway. It dereferences to a client of its public listener.
struct Gateway {
    public: Http,
    admin: Http,
    folder: TempDir,
    _running: Background,
}

impl Gateway {
    fn start(yaml: &str) -> Self {
        Self::with_files(&format!("{LISTENERS}{yaml}"), &[])
    }

    /// One upstream named `up`, with these servers and further settings, behind these routes.
    fn before(servers: &[&Upstream], settings: &str, routes: &str) -> Self {
        Self::start(&file(servers, settings, routes))
    }

    /// Everything goes to `server`.
    fn plain(server: &Upstream) -> Self {
        Self::before(&[server], "", ALL)
    }

    fn with_files(yaml: &str, others: &[(&str, &str)]) -> Self {
        let (folder, path) = write(yaml, others);
        let running =
            Background::start(&[], async |env| gateway::start_with(Some(path), env).await)
                .expect("a gateway");
        let (public, admin) =
            (Http::new(running.addresses()[0]), Http::port(running.addresses()[1].port()));
        Self { public, admin, folder, _running: running }
    }

    fn reload(&self, yaml: &str) -> Reply {
        std::fs::write(self.folder.path().join("gateway.yaml"), format!("{LISTENERS}{yaml}"))
            .expect("the file");
        self.admin.post("/reload", "")
    }

    /// What `/state` says of a replica of the first upstream.
    fn replica(&self, number: usize) -> Value {
        self.admin.get("/state").ok()["upstreams"][0]["replicas"][number].clone()
    }

    fn get_with(&self, path: &str, name: &str, value: &str) -> Reply {
        self.request("GET", path).header(name, value).send()
    }

    /// Opens a connection and writes `text`.
    fn raw(&self, text: &str) -> BufReader<TcpStream> {
        let mut socket = TcpStream::connect(self.address()).expect("a connection");
        socket.set_read_timeout(Some(Duration::from_secs(60))).expect("a timeout");
        socket.write_all(text.as_bytes()).expect("a request");
        BufReader::new(socket)
    }
}

impl Deref for Gateway {
    type Target = Http;

    fn deref(&self) -> &Http {
        &self.public
    }
}

const ALL: &str = "{path: /*, upstream: up}";

fn file(servers: &[&Upstream], settings: &str, routes: &str) -> String {
    let servers: Vec<_> = servers.iter().map(|server| server.url()).collect();
    format!("upstreams:\n  up: {{servers: {servers:?}, {settings}}}\nroutes: [{routes}]\n")
}

fn write(yaml: &str, others: &[(&str, &str)]) -> (TempDir, PathBuf) {
    let folder = testkit::tempdir().expect("a folder");
    for (name, text) in others.iter().chain([&("gateway.yaml", yaml)]) {
        std::fs::write(folder.path().join(name), text).expect("a file");
    }
    let path = folder.path().join("gateway.yaml");
    (folder, path)
}

/// Answers 200 with the target that it was asked for.
fn echo() -> Upstream {
    Upstream::start(|seen| Answer::text(200, seen.target.clone()))
}

fn read_until(from: &mut impl BufRead, end: &str) -> String {
    let mut text = String::new();
    while !text.ends_with(end) {
        assert_ne!(
            from.read_line(&mut text).expect("a line"),
            0,
            "the connection ended after {text:?}"
        );
    }
    text
}

fn read_head(from: &mut impl BufRead) -> String {
    read_until(from, "\r\n\r\n")
}
