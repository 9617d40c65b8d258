//! The five proxies, each with the same job and, unless the job says otherwise, one worker on its
//! own core.

use std::process::Command;

use testkit::{Http, Signal, TempDir, free_port, wait_until};

use crate::rig::{self, SUBJECT_CORE, Server, built, pinned};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Breakwater,
    Haproxy,
    Nginx,
    Traefik,
    Caddy,
}

pub(super) const PEERS: [Kind; 4] = [Kind::Haproxy, Kind::Nginx, Kind::Traefik, Kind::Caddy];

/// What a proxy is set up to do.
#[derive(Clone, Default)]
pub(super) struct Job {
    pub(super) replicas: Vec<u16>,
    /// Turns on health checks, failover and least-connections, with this timeout in milliseconds.
    pub(super) guarded: Option<u32>,
    /// Caddy and Traefik have no cache.
    pub(super) cache: bool,
    /// Adds a listener with TLS.
    pub(super) tls: bool,
    /// The replicas speak gRPC.
    pub(super) grpc: bool,
    pub(super) upgrades: bool,
    /// Two workers, which share both cores with the load.
    pub(super) two_workers: bool,
    /// Leaves nginx with nothing but `proxy_pass`.
    pub(super) untuned: bool,
    /// For our file: more top-level keys, more routes, and the keys of the route for `/*`.
    pub(super) ours: [String; 3],
    /// For nginx: more directives in `http`, in `server` and in the location for `/`.
    pub(super) nginx: [String; 3],
}

impl Job {
    pub(super) fn forward_to(port: u16) -> Self {
        Self { replicas: vec![port], ..Self::default() }
    }

    fn each_replica(&self, line: impl Fn(u16) -> String) -> String {
        self.replicas.iter().copied().map(line).collect()
    }

    fn workers(&self) -> usize {
        1 + usize::from(self.two_workers)
    }

    fn command(&self, program: impl AsRef<std::ffi::OsStr>, arguments: &[&str]) -> Command {
        let mut command =
            if self.two_workers { Command::new(program) } else { pinned(SUBJECT_CORE, program) };
        command.args(arguments).env("GOMAXPROCS", self.workers().to_string());
        command
    }
}

fn when(condition: bool, text: impl Into<String>) -> String {
    if condition { text.into() } else { String::new() }
}

pub(super) struct Proxy {
    pub(super) server: Server,
    pub(super) tls_port: u16,
    has_children: bool,
    _folder: Option<TempDir>,
}

/// Lets a plain server be measured beside the proxies.
impl From<Server> for Proxy {
    fn from(server: Server) -> Self {
        Self { server, tls_port: 0, has_children: false, _folder: None }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        if self.has_children {
            self.server.process.signal(Signal::SIGTERM);
            self.server.process.wait_for_exit();
        }
    }
}

impl Kind {
    pub(super) fn name(self) -> &'static str {
        ["Breakwater", "HAProxy", "nginx", "Traefik", "Caddy"][self as usize]
    }

    pub(super) fn start(self, job: &Job) -> Proxy {
        let folder = testkit::tempdir().expect("a folder for the settings");
        let (port, tls_port) = (free_port(), free_port());
        let configure = [breakwater, haproxy, nginx, traefik, caddy][self as usize];
        let (mut command, settings) = configure(job, port, tls_port);
        let made =
            rcgen::generate_simple_self_signed(["localhost".to_owned()]).expect("a certificate");
        for (name, text) in [
            ("proxy.yaml", settings),
            ("tls.pem", made.cert.pem() + &made.signing_key.serialize_pem()),
        ] {
            std::fs::write(folder.path().join(name), text).expect("the settings are written");
        }
        let server =
            Server::on(port, command.current_dir(folder.path()).env("HOME", folder.path()));
        // Traefik listens before it has read its routes.
        wait_until("the proxy has its routes", || Http::port(port).get("/health").status != 404);
        Proxy {
            server,
            tls_port,
            has_children: self == Self::Nginx && job.two_workers,
            _folder: Some(folder),
        }
    }
}

/// Metrics and every default protection are on.
fn breakwater(job: &Job, port: u16, tls_port: u16) -> (Command, String) {
    let servers = job.each_replica(|port| format!("'http://127.0.0.1:{port}', "));
    let guards = job.guarded.map(|ms| {
        format!("timeout: {ms}ms, hedge: true, health_check: {{path: /health, interval: 1s}}")
    });
    let tls = when(
        job.tls,
        format!(
            "{{address: '127.0.0.1:{tls_port}', tls: {{cert_file: tls.pem, key_file: tls.pem}}}}"
        ),
    );
    let [top, routes, keys] = &job.ours;
    let upstream = when(!keys.contains("split"), "upstream: origin, ");
    let settings = format!(
        "{{listen: ['127.0.0.1:{port}', {tls}], admin: '127.0.0.1:0', workers: {}, {top}
          upstreams: {{origin: {{servers: [{servers}], {}{}}}, other: {{servers: [{servers}]}}}},
          routes: [{routes} {{path: /*, {upstream}cache: {}, {keys}}}]}}",
        job.workers(),
        when(job.grpc, "protocol: http2, "),
        guards.unwrap_or_default(),
        job.cache
    );
    (job.command(built("gateway"), &["--config", "proxy.yaml"]), settings)
}

fn haproxy(job: &Job, port: u16, tls_port: u16) -> (Command, String) {
    let options = when(job.grpc, "proto h2")
        + &when(
            job.guarded.is_some(),
            "check inter 1s fall 2 rise 1 observe layer7 error-limit 5 on-error mark-down",
        );
    let servers = job.each_replica(|port| format!("server s{port} 127.0.0.1:{port} {options}\n"));
    let guards = job.guarded.map(|ms| {
        format!("balance leastconn\n option httpchk GET /health\n retries 2\n option redispatch 1\n retry-on all-retryable-errors\n timeout server {ms}ms\n timeout check 1s")
    });
    let settings = format!(
        "global\n nbthread {}\n maxconn 6000
        defaults\n mode http\n timeout connect 1s\n timeout client 75s\n timeout server 30s
        cache responses\n total-max-size 16\n max-age 3600
        listen proxy\n bind 127.0.0.1:{port}\n http-reuse always\n option forwardfor\n {}\n {}\n {}\n {servers}",
        job.workers(),
        when(job.tls, format!("bind 127.0.0.1:{tls_port} ssl crt tls.pem alpn h2,http/1.1")),
        when(job.cache, "http-request cache-use responses\n http-response cache-store responses"),
        guards.unwrap_or_default()
    );
    (job.command("haproxy", &["-db", "-f", "proxy.yaml"]), settings)
}

/// Open-source nginx has only passive health checks. The buffers hold a whole response.
fn nginx(job: &Job, port: u16, tls_port: u16) -> (Command, String) {
    let passive = when(!job.untuned, "max_fails=2 fail_timeout=2s");
    let servers = job.each_replica(|port| format!("server 127.0.0.1:{port} {passive}; "));
    let guards = job.guarded.map(|ms| format!("proxy_read_timeout {ms}ms; proxy_next_upstream error timeout http_500 http_503; proxy_next_upstream_tries 3;"));
    let upgrade = match job.upgrades {
        true => "proxy_set_header Connection upgrade; proxy_set_header Upgrade $http_upgrade;",
        false => "proxy_set_header Connection '';",
    };
    let pass = match job {
        Job { grpc: true, .. } => "grpc_pass grpc://origin;".into(),
        Job { untuned: true, .. } => "proxy_pass http://origin;".into(),
        _ => format!(
            "proxy_pass http://origin; proxy_http_version 1.1; {upgrade}
             proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for; proxy_buffers 32 64k;"
        ),
    };
    let [http, server, location] = &job.nginx;
    let settings = rig::nginx::settings(&format!(
        "proxy_cache_path cache keys_zone=responses:1m; open_file_cache max=100; {http}
          upstream origin {{ {} {servers} {} }}
          server {{ listen 127.0.0.1:{port} backlog=4096; http2 on; {} {server}
            location / {{ {pass} {} {} {location} }} }}",
        when(!job.untuned, "least_conn;"),
        when(!job.untuned, "keepalive 256; keepalive_requests 100000000;"),
        when(
            job.tls,
            format!(
                "listen 127.0.0.1:{tls_port} ssl backlog=4096; ssl_certificate tls.pem; ssl_certificate_key tls.pem;"
            )
        ),
        when(job.cache, "proxy_cache responses;"),
        guards.unwrap_or_default()
    ));
    let workers = if job.two_workers { "worker_processes 2;" } else { "master_process off;" };
    (
        job.command("nginx", &["-p", ".", "-c", "proxy.yaml", "-e", "stderr"]),
        settings.replace("master_process off;", workers),
    )
}

/// Its nearest to least-connections is `p2c`.
fn traefik(job: &Job, port: u16, tls_port: u16) -> (Command, String) {
    let scheme = if job.grpc { "h2c" } else { "http" };
    let servers = job.each_replica(|port| format!("{{url: '{scheme}://127.0.0.1:{port}'}}, "));
    let guarded = job.guarded.is_some();
    let route = format!(
        "rule: 'PathPrefix(`/`)', service: origin, middlewares: [{}]",
        when(guarded, "again")
    );
    let settings = format!(
        "{{tls: {{stores: {{default: {{defaultCertificate: {{certFile: tls.pem, keyFile: tls.pem}}}}}}}}, http: {{
          routers: {{plain: {{{route}}}, secure: {{{route}, tls: {{}}}}}},
          middlewares: {{again: {{retry: {{attempts: 3, status: ['500', '503', '504']}}}}}},
          services: {{origin: {{loadBalancer: {{servers: [{servers}], {}}}}}}}}}}}",
        when(guarded, "strategy: p2c, healthCheck: {path: /health, interval: 1s, timeout: 1s}")
    );
    let mut command = job.command("traefik", &["--providers.file.filename=proxy.yaml"]);
    command.args(["--global.checknewversion=false", "--global.sendanonymoususage=false"]).args([
        format!("--entrypoints.web.address=127.0.0.1:{port}"),
        format!("--entrypoints.secure.address=127.0.0.1:{tls_port}"),
        format!(
            "--serverstransport.forwardingtimeouts.responseheadertimeout={}ms",
            job.guarded.unwrap_or(30_000)
        ),
    ]);
    (command, settings)
}

fn caddy(job: &Job, port: u16, tls_port: u16) -> (Command, String) {
    let servers = job.each_replica(|port| format!("127.0.0.1:{port} "));
    let guards = "lb_policy least_conn\n lb_retries 2\n health_uri /health\n health_interval 1s\n fail_duration 2s\n max_fails 2\n unhealthy_status 5xx";
    let proxy = format!(
        "bind 127.0.0.1\n reverse_proxy {servers}{{\n {}\n transport http {{\n keepalive_idle_conns_per_host 256\n response_header_timeout {}ms\n {}\n }}\n }}",
        when(job.guarded.is_some(), guards),
        job.guarded.unwrap_or(30_000),
        when(job.grpc, "versions h2c")
    );
    let settings = format!(
        "{{\n admin off\n auto_https off\n default_sni localhost\n log {{\n level fatal\n }}\n servers {{\n protocols h1 h2 h2c\n }}\n}}
        http://:{port} {{\n {proxy}\n}}\nhttps://:{tls_port} {{\n tls tls.pem tls.pem\n {proxy}\n}}\n"
    );
    (job.command("caddy", &["run", "--adapter=caddyfile", "--config=proxy.yaml"]), settings)
}
