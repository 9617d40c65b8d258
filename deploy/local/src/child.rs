//! One service as a process. `cargo run` builds one program only, so that process is this
//! program again, started as `breakwater serve NAME`.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use chassis::Env;
use client::Reply;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};
use tokio::process::{ChildStdin, Command};

use crate::error::Error;
use crate::plan::{MEMBERS, Member, Ports};
use crate::remote;

pub(crate) const SERVE: &str = "serve";
const TIME_TO_START: Duration = Duration::from_secs(60);
/// Longer than any service takes to finish what is in flight.
const TIME_TO_STOP: Duration = Duration::from_secs(35);

/// The child's side.
pub(crate) fn serve(args: Vec<OsString>) -> ExitCode {
    let Some(member) =
        MEMBERS.iter().find(|member| args.first().is_some_and(|name| name == member.name))
    else {
        eprintln!("error: `{SERVE}` is for the launcher's own use");
        return ExitCode::FAILURE;
    };
    // The launcher holds the other end, which closes however it ends, even by `kill -9`.
    std::thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        std::process::exit(1);
    });
    (member.main)(args)
}

/// The launcher's side.
pub(crate) struct Child {
    pub(crate) member: &'static Member,
    ports: Ports,
    data_dir: PathBuf,
    process: Option<(tokio::process::Child, Option<ChildStdin>)>,
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Status {
    pub(crate) name: String,
    pub(crate) port: u16,
    pub(crate) pid: Option<u32>,
    pub(crate) state: String,
}

impl Child {
    pub(crate) fn new(member: &'static Member, ports: Ports, data_dir: PathBuf) -> Self {
        Self { member, ports, data_dir, process: None }
    }

    /// Returns when it is ready. Does nothing if it is running.
    pub(crate) async fn start(&mut self) -> Result<(), Error> {
        if self.status().pid.is_some() {
            return Ok(());
        }
        let Member { name, port, .. } = *self.member;
        self.ports.require_free(name, port)?;
        let failed = |cause| Error::Spawn(name, cause);
        let mut process = Command::new(own_program().map_err(failed)?)
            .arg0("breakwater")
            .args([SERVE, name])
            .args(self.member.arguments(&self.data_dir))
            .envs(self.member.environment(Env::from_process(), self.ports, &self.data_dir))
            .stdin(Stdio::piped())
            // Or Ctrl-C would stop them all at once, with requests still passing between them.
            .process_group(0)
            .kill_on_drop(true)
            .spawn()
            .map_err(failed)?;
        // Taken out, because waiting for a child closes its input.
        let lifeline = process.stdin.take();
        let (process, _) = self.process.insert((process, lifeline));
        let service = remote::server(name, &self.ports.url(self.member.probe_port()))?;
        let ready = async {
            while service.get("/health/ready").send(Reply::success).await.is_err() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::select! {
            ended = process.wait() => Err(Error::Ended(name, ended.map_err(failed)?)),
            ready = tokio::time::timeout(TIME_TO_START, ready) => ready.map_err(|_| Error::NeverReady(name)),
        }
    }

    /// Returns when it is gone.
    pub(crate) async fn stop(&mut self) {
        // It stays here meanwhile, since a caller who leaves would otherwise kill it by the drop.
        let Some((process, _)) = &mut self.process else { return };
        if let Some(pid) = process.id() {
            // Either call fails only if the process has already ended.
            let _ = kill(Pid::from_raw(pid as i32), Signal::SIGTERM);
            if tokio::time::timeout(TIME_TO_STOP, process.wait()).await.is_err() {
                let _ = process.kill().await;
            }
        }
        self.process = None;
    }

    pub(crate) fn status(&mut self) -> Status {
        let (pid, state) = match &mut self.process {
            None => (None, "stopped".to_owned()),
            Some((process, _)) => match process.try_wait() {
                Ok(Some(status)) => (None, format!("ended ({status})")),
                _ => (process.id(), "running".to_owned()),
            },
        };
        Status { name: self.member.name.into(), port: self.ports.of(self.member.port), pid, state }
    }
}

/// On Linux, a path that still works after a rebuild has replaced the file.
fn own_program() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}
