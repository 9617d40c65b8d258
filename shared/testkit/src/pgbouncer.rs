use std::path::Path;

use crate::postgres::{as_owner, unprivileged_folder};
use crate::{Postgres, Process, TempDir, free_port};

/// Where Debian puts it, which is off the PATH of most users.
const DEBIAN: &str = "/usr/sbin/pgbouncer";

/// A real PgBouncer with its default settings, which pool by session.
pub struct PgBouncer {
    _process: Process,
    port: u16,
    _folder: TempDir,
}

impl PgBouncer {
    /// Its one user is `postgres`, with the password `secret`.
    pub fn before(server: &Postgres) -> Self {
        let (folder, port) = (unprivileged_folder(), free_port());
        let settings = format!(
            "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {port}\nunix_socket_dir =\nauth_file = users.txt\n",
            server.port()
        );
        for (name, text) in [("pool.ini", &*settings), ("users.txt", "\"postgres\" \"secret\"\n")] {
            std::fs::write(folder.path().join(name), text).expect("PgBouncer's settings");
        }
        let program = if Path::new(DEBIAN).exists() { DEBIAN } else { "pgbouncer" };
        let mut process = Process::spawn(as_owner(program, folder.path()).arg("pool.ini"));
        process.wait_for_port(port);
        Self { _process: process, port, _folder: folder }
    }

    pub fn url(&self, password: &str) -> String {
        format!("postgres://postgres:{password}@127.0.0.1:{}/postgres", self.port)
    }
}
