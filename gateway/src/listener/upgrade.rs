//! Replaces the running gateway with a new process, which takes over its sockets.
//!
//! The old process goes on serving until the new one is ready and sends it SIGTERM. If the new one
//! fails to start, nothing has changed.

use std::io;
use std::net::TcpListener;
use std::process::{Child, Command};

use chassis::Env;
use command_fds::{CommandFdExt, FdMapping};
use nix::sys::signal::{Signal, kill};
use nix::unistd::getppid;
use sd_notify::NotifyState;

/// It holds the id of the process that this one replaces.
const REPLACES: &str = "GATEWAY_REPLACES";
/// The first descriptor in systemd's protocol for passing sockets.
const FIRST_DESCRIPTOR: i32 = 3;

/// Runs this process's own command line again, with `sockets`.
pub(super) fn start_successor(sockets: Vec<TcpListener>) -> io::Result<Child> {
    let mut arguments = std::env::args_os();
    let mut command = Command::new(arguments.next().ok_or(io::ErrorKind::NotFound)?);
    command.args(arguments).env("LISTEN_FDS", sockets.len().to_string()).env_remove("LISTEN_PID");
    command.env(REPLACES, std::process::id().to_string());
    let mappings = sockets
        .into_iter()
        .zip(FIRST_DESCRIPTOR..)
        .map(|(socket, child_fd)| FdMapping { parent_fd: socket.into(), child_fd });
    command.fd_mappings(mappings.collect()).map_err(io::Error::other)?.spawn()
}

/// Tells systemd, and the process that this one replaces, that it is serving.
pub(crate) fn announce_ready(env: &Env) {
    if env.get("NOTIFY_SOCKET").is_some()
        && let Err(error) =
            sd_notify::notify(&[NotifyState::MainPid(std::process::id()), NotifyState::Ready])
    {
        log::warn!("systemd could not be told that the gateway is ready: {error}");
    }
    let parent = getppid();
    if env.get(REPLACES) == Some(&parent.to_string())
        && let Err(error) = kill(parent, Signal::SIGTERM)
    {
        log::error!("the old process {parent} could not be told to stop: {error}");
    }
}
