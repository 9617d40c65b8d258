use std::process::Command;

use testkit::{TempDir, free_port};

use super::Server;

/// One nginx process, as an origin.
pub(crate) struct Nginx {
    pub(crate) server: Server,
    pub(crate) folder: TempDir,
}

impl Nginx {
    /// Runs `nginx` with `directives` in its one server block.
    pub(crate) fn start(mut nginx: Command, directives: &str) -> Self {
        let (folder, port) = (testkit::tempdir().expect("a folder for nginx"), free_port());
        let server = format!("server {{ listen 127.0.0.1:{port} backlog=4096; {directives} }}");
        std::fs::write(folder.path().join("nginx.conf"), settings(&server))
            .expect("nginx's settings");
        nginx.arg("-p").arg(folder.path()).args(["-c", "nginx.conf", "-e", "stderr"]);
        Self { server: Server::on(port, &mut nginx), folder }
    }
}

/// A whole file around `http`, for one process that writes only in its own folder.
/// nginx ignores `user` unless root starts it, and then its default group may not exist.
pub(crate) fn settings(http: &str) -> String {
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path .;"));
    format!(
        "user root; daemon off; master_process off; pid nginx.pid; worker_rlimit_nofile 16384;
         events {{ worker_connections 12000; }}
         http {{ access_log off; keepalive_requests 100000000; {} {http} }}",
        temporary.concat(),
    )
}
