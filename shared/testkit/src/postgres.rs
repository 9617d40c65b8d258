use std::os::unix::{fs::MetadataExt, process::CommandExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use nix::sys::signal::kill;
use nix::unistd::Pid;

use crate::{Process, Signal, TempDir, free_port, tempdir};

/// PostgreSQL refuses to run as root, so root runs it as `nobody`.
const NOBODY: u32 = 65534;

/// A real PostgreSQL server with its default, durable settings, in a folder of its own.
pub struct Postgres {
    process: Process,
    port: u16,
    folder: TempDir,
}

impl Postgres {
    pub fn start() -> Self {
        let folder = unprivileged_folder();
        let mut initdb = as_owner("initdb", folder.path());
        succeed(initdb.args(["-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "-N"]));
        let port = free_port();
        Self { process: launch(folder.path(), port), port, folder }
    }

    /// One of PostgreSQL's programs, which Debian keeps off the PATH.
    pub fn program(name: &str) -> Command {
        let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let installed = versions.map(|version| version.path().join("bin").join(name));
        Command::new(installed.filter(|path| path.exists()).max().unwrap_or(PathBuf::from(name)))
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// The URL of the `postgres` database, whose user `postgres` needs no password.
    pub fn url(&self) -> String {
        url(self.port, "postgres")
    }

    /// Creates a database and gives its URL.
    pub fn create_database(&self, name: &str) -> String {
        self.query(&format!("CREATE DATABASE {name}"));
        url(self.port, name)
    }

    /// What `psql` prints for `sql` in the `postgres` database: a line a row, `|` between columns.
    pub fn query(&self, sql: &str) -> String {
        let output = succeed(Self::program("psql").args([&self.url(), "-XAtqc", sql]));
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }

    /// Adds a role that must give its password, and may do nothing until it is granted more.
    pub fn create_role(&mut self, name: &str, password: &str) {
        self.query(&format!("CREATE ROLE {name} LOGIN PASSWORD '{password}'"));
        let rules = self.folder.path().join("data/pg_hba.conf");
        let others = std::fs::read_to_string(&rules).expect("the access rules");
        std::fs::write(rules, format!("host all {name} all scram-sha-256\n{others}"))
            .expect("the new rule");
        self.restart();
    }

    /// Turns TLS on, with a certificate for `localhost`. Gives the file of its authority, and the
    /// file of another authority.
    pub fn serve_tls(&mut self) -> [PathBuf; 2] {
        let create = |name: &str, more: &str| {
            let options = format!(
                "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \
                 -subj /CN={name} -keyout data/{name}.key -out data/{name}.crt {more}"
            );
            succeed(as_owner("openssl", self.folder.path()).args(options.split_whitespace()));
            self.folder.path().join(format!("data/{name}.crt"))
        };
        let authorities = [create("authority", ""), create("stranger", "")];
        create(
            "server",
            "-CA data/authority.crt -CAkey data/authority.key \
             -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost",
        );
        self.query("ALTER SYSTEM SET ssl = on");
        self.restart();
        authorities
    }

    /// `kill -9` of the server and all its backends.
    pub fn kill(&mut self) {
        if self.process.exit_status().is_none() {
            self.signal_all(Signal::SIGKILL);
            self.process.kill();
        }
    }

    /// Kills the server if it runs, and starts it on the same data and port.
    pub fn restart(&mut self) {
        self.kill();
        self.process = launch(self.folder.path(), self.port);
    }

    /// Connections are still accepted, but nothing is answered.
    pub fn freeze(&self) {
        self.signal_all(Signal::SIGSTOP);
    }

    pub fn thaw(&self) {
        self.signal_all(Signal::SIGCONT);
    }

    /// Each backend leads its own process group, so they are found through their parent, which
    /// is stopped first so that it starts no more.
    fn signal_all(&self, signal: Signal) {
        self.process.signal(Signal::SIGSTOP);
        let pid = self.process.pid();
        let children = std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children"));
        for child in children.expect("the server's children").split_whitespace() {
            // A backend may have ended since it was listed.
            let _ = kill(Pid::from_raw(child.parse().expect("a pid")), signal);
        }
        self.process.signal(signal);
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // An immediate shutdown, unlike a kill, releases the server's shared memory.
        if self.process.exit_status().is_none() {
            self.thaw();
            self.process.signal(Signal::SIGQUIT);
            self.process.wait_for_exit();
        }
    }
}

fn url(port: u16, database: &str) -> String {
    format!("postgres://postgres@127.0.0.1:{port}/{database}")
}

pub(crate) fn unprivileged_folder() -> TempDir {
    let folder = tempdir().expect("a folder");
    if folder.path().metadata().expect("the folder's owner").uid() == 0 {
        std::os::unix::fs::chown(&folder, Some(NOBODY), Some(NOBODY)).expect("chown");
    }
    folder
}

pub(crate) fn as_owner(program: &str, folder: &Path) -> Command {
    let owner = folder.metadata().expect("the folder's owner");
    let mut command = Postgres::program(program);
    command.uid(owner.uid()).gid(owner.gid()).current_dir(folder).env("LC_ALL", "C");
    command
}

#[track_caller]
pub(crate) fn succeed(command: &mut Command) -> Output {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output
}

fn launch(folder: &Path, port: u16) -> Process {
    let port = port.to_string();
    let spawn = || {
        let options = ["-D", "data", "-h", "127.0.0.1", "-k", "", "-p", &port];
        Process::spawn(as_owner("postgres", folder).args(options))
    };
    let mut process = spawn();
    crate::wait_until("PostgreSQL is ready", || {
        if process.exit_status().is_some() {
            // It will not start until the last backend of a killed server has gone.
            assert!(process.output().contains("still in use"), "{}", process.output());
            process = spawn();
        }
        process.output().contains("ready to accept connections")
    });
    process
}
