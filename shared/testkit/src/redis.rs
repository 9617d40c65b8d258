use std::process::Command;

use crate::{Certificate, Process, Signal, free_port};

/// A real `redis-server` that stores nothing on disk.
pub struct Redis {
    process: Process,
    port: u16,
}

impl Redis {
    pub fn start() -> Self {
        let port = free_port();
        Self { process: launch(port), port }
    }

    /// Also listens with TLS, and gives that port. `cli` still uses the plain one.
    pub fn start_with_tls(certificate: &Certificate) -> (Self, u16) {
        let (port, tls_port) = (free_port(), free_port());
        let mut command = command(port);
        command.args(["--tls-port", &tls_port.to_string(), "--tls-auth-clients", "no"]);
        command.arg("--tls-cert-file").arg(certificate.file());
        command.arg("--tls-key-file").arg(certificate.key_file());
        let mut process = Process::spawn(&mut command);
        process.wait_for_port(port);
        process.wait_for_port(tls_port);
        (Self { process, port }, tls_port)
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Starts an empty server on the same port.
    pub fn restart(&mut self) {
        self.kill();
        self.process = launch(self.port);
    }

    /// Connections are still accepted, but nothing is answered.
    pub fn freeze(&self) {
        self.process.signal(Signal::SIGSTOP);
    }

    pub fn thaw(&self) {
        self.process.signal(Signal::SIGCONT);
    }

    /// What `redis-cli` prints for a command.
    pub fn cli(&self, words: &[&str]) -> String {
        let port = self.port.to_string();
        let output = Command::new("redis-cli").args(["-p", &port]).args(words).output();
        String::from_utf8_lossy(&output.expect("redis-cli on PATH").stdout).trim().to_owned()
    }
}

fn command(port: u16) -> Command {
    let mut command = Command::new("redis-server");
    command.args(["--bind", "127.0.0.1", "--save", "", "--port", &port.to_string()]);
    command
}

fn launch(port: u16) -> Process {
    let mut process = Process::spawn(&mut command(port));
    process.wait_for_port(port);
    process
}
