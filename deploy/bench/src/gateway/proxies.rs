//! The four proxies, each with one worker on its own core and the same job.

use std::process::Command;

use testkit::{Http, TempDir, free_port, wait_until};

use crate::rig::{self, SUBJECT_CORE, Server, built, pinned};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Breakwater,
    Haproxy,
    Nginx,
    Traefik,
}

pub(super) const PEERS: [Kind; 3] = [Kind::Haproxy, Kind::Nginx, Kind::Traefik];

/// What a proxy is set up to do.
#[derive(Clone)]
pub(super) struct Job {
    pub(super) replicas: Vec<u16>,
    /// Turns on health checks, failover and least-connections, with this timeout in milliseconds.
    pub(super) guarded: Option<u32>,
    /// Only ours and nginx's.
    pub(super) cache: bool,
    /// Further routes, each `/service-N/{id}/*`. Only ours.
    pub(super) extra_routes: usize,
    /// Adds `/four`, which is composed of four calls. Only ours.
    pub(super) composes: bool,
}

impl Job {
    pub(super) fn forward_to(port: u16) -> Self {
        Self { replicas: vec![port], guarded: None, cache: false, extra_routes: 0, composes: false }
    }

    fn each_replica(&self, line: impl Fn(u16) -> String) -> String {
        self.replicas.iter().copied().map(line).collect()
    }
}

pub(super) struct Proxy {
    pub(super) server: Server,
    _folder: TempDir,
}

impl Kind {
    pub(super) fn name(self) -> &'static str {
        ["Breakwater", "HAProxy", "nginx", "Traefik"][self as usize]
    }

    pub(super) fn start(self, job: &Job) -> Proxy {
        let (folder, port) = (testkit::tempdir().expect("a folder for the settings"), free_port());
        let (mut command, settings) = match self {
            Self::Breakwater => breakwater(job, port),
            Self::Haproxy => haproxy(job, port),
            Self::Nginx => nginx(job, port),
            Self::Traefik => traefik(job, port),
        };
        std::fs::write(folder.path().join("proxy.yaml"), settings)
            .expect("the settings are written");
        let server = Server::on(port, command.current_dir(folder.path()));
        wait_until("the proxy has its routes", || Http::port(port).get("/health").status == 200);
        Proxy { server, _folder: folder }
    }
}

fn command(program: impl AsRef<std::ffi::OsStr>, arguments: &[&str]) -> Command {
    let mut command = pinned(SUBJECT_CORE, program);
    command.args(arguments);
    command
}

/// Breakers, the adaptive limit and metrics are on, as they are by default.
fn breakwater(job: &Job, port: u16) -> (Command, String) {
    let servers = job.each_replica(|port| format!("'http://127.0.0.1:{port}', "));
    let guards = job.guarded.map(|ms| {
        format!("timeout: {ms}ms, hedge: true, health_check: {{path: /health, interval: 1s}}")
    });
    let routes: String = (0..job.extra_routes)
        .map(|number| format!("{{path: '/service-{number}/{{id}}/*', upstream: origin}}, "))
        .collect();
    let parts = ["a", "b", "c", "d"]
        .map(|name| format!("{name}: {{upstream: origin, path: /{name}}}"))
        .join(", ");
    let four = job.composes.then(|| format!("{{path: /four, compose: {{{parts}}}}}, "));
    let routes = routes + &four.unwrap_or_default();
    let settings = format!(
        "{{listen: '127.0.0.1:{port}', admin: '127.0.0.1:0', workers: 1,
          upstreams: {{origin: {{servers: [{servers}], {}}}}},
          routes: [{routes} {{path: /*, upstream: origin, cache: {}}}]}}",
        guards.unwrap_or_default(),
        job.cache
    );
    (command(built("gateway"), &["--config", "proxy.yaml"]), settings)
}

fn haproxy(job: &Job, port: u16) -> (Command, String) {
    let check = if job.guarded.is_some() {
        "check inter 1s fall 2 rise 1 observe layer7 error-limit 5 on-error mark-down"
    } else {
        ""
    };
    let servers = job.each_replica(|port| format!("server s{port} 127.0.0.1:{port} {check}\n"));
    let guards = job.guarded.map(|ms| {
        format!("balance leastconn\n option httpchk GET /health\n retries 2\n option redispatch 1\n retry-on all-retryable-errors\n timeout server {ms}ms\n timeout check 1s")
    });
    let settings = format!(
        "global\n nbthread 1\n maxconn 6000
        defaults\n mode http\n timeout connect 1s\n timeout client 75s\n timeout server 30s
        listen proxy\n bind 127.0.0.1:{port}\n http-reuse always\n option forwardfor\n {}\n {servers}",
        guards.unwrap_or_default()
    );
    (command("haproxy", &["-db", "-f", "proxy.yaml"]), settings)
}

/// Open-source nginx has only passive health checks. The buffers hold a 100 KB answer.
fn nginx(job: &Job, port: u16) -> (Command, String) {
    let servers =
        job.each_replica(|port| format!("server 127.0.0.1:{port} max_fails=2 fail_timeout=2s; "));
    let guards = job.guarded.map(|ms| format!("proxy_read_timeout {ms}ms; proxy_next_upstream error timeout http_503; proxy_next_upstream_tries 3;"));
    let settings = format!(
        "proxy_cache_path cache keys_zone=answers:1m; open_file_cache max=100;
          upstream origin {{ least_conn; {servers} keepalive 128; keepalive_requests 100000000; }}
          server {{ listen 127.0.0.1:{port} backlog=4096; location / {{
            proxy_pass http://origin; proxy_http_version 1.1; proxy_set_header Connection '';
            proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for; proxy_buffers 8 64k;
            proxy_cache {}; {}
          }} }}",
        if job.cache { "answers" } else { "off" },
        guards.unwrap_or_default()
    );
    (
        command("nginx", &["-p", ".", "-c", "proxy.yaml", "-e", "stderr"]),
        rig::nginx::settings(&settings),
    )
}

/// Its nearest to least-connections is `p2c`.
fn traefik(job: &Job, port: u16) -> (Command, String) {
    let servers = job.each_replica(|port| format!("{{url: 'http://127.0.0.1:{port}'}}, "));
    let (middlewares, guards) = match job.guarded {
        Some(_) => {
            ("again", "strategy: p2c, healthCheck: {path: /health, interval: 1s, timeout: 1s}")
        }
        None => ("", ""),
    };
    let settings = format!(
        "http: {{
          routers: {{all: {{rule: 'PathPrefix(`/`)', service: origin, middlewares: [{middlewares}]}}}},
          middlewares: {{again: {{retry: {{attempts: 3, status: ['503', '504']}}}}}},
          services: {{origin: {{loadBalancer: {{servers: [{servers}], {guards}}}}}}}}}"
    );
    let listen = format!("--entrypoints.web.address=127.0.0.1:{port}");
    let timeout = format!(
        "--serverstransport.forwardingtimeouts.responseheadertimeout={}ms",
        job.guarded.unwrap_or(30_000)
    );
    let quiet = ["--global.checknewversion=false", "--global.sendanonymoususage=false"];
    let mut command =
        command("traefik", &[&listen, &timeout, "--providers.file.filename=proxy.yaml"]);
    command.args(quiet).env("GOMAXPROCS", "1");
    (command, settings)
}
