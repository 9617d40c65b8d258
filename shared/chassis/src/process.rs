//! The life of a service's process: arguments, start, signal, exit status.

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::Duration;

use actix_web::rt::System;
use client::Upstream;
use resilience::Policy;

use crate::{Env, Running, SettingsError, StartError, logs};

/// Takes its settings from the environment; see the manual.
#[derive(clap::Parser)]
#[command(version)]
pub struct NoArgs {}

/// Parses `args`, starts the service, and stops it gracefully on SIGTERM or Ctrl-C.
///
/// `--probe PORT` asks a running instance for its readiness instead, so that an image needs no
/// other program to check its own health.
pub fn run<Args: clap::Parser>(
    args: Vec<OsString>,
    start: impl AsyncFnOnce(Args, Env) -> Result<Running, StartError>,
) -> ExitCode {
    raise_open_file_limit();
    let outcome = System::new().block_on(async {
        if let [_, flag, port] = &args[..]
            && flag == "--probe"
        {
            return probe(&port.to_string_lossy()).await;
        }
        // Listen before starting, so that an early signal is not fatal to work already accepted.
        let signal = stop_signal();
        let mut signal = std::pin::pin!(signal);
        let running = tokio::select! {
            running = start(Args::parse_from(args), Env::from_process()) => running?,
            () = &mut signal => return Ok(()),
        };
        signal.await;
        log::info!("stopping: finishing the requests in flight");
        running.stop().await;
        Ok(())
    });
    logs::flush();
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

/// Raises the soft limit on open files to the hard one. The usual 1,024 is reached at about 500
/// requests in flight, since each holds a connection in and a connection out.
pub fn raise_open_file_limit() {
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        eprintln!("warning: the limit on open files could not be raised: {error}");
    }
}

/// Resolves on SIGTERM or Ctrl-C. It listens from this call on, not from the first poll.
pub fn stop_signal() -> impl Future<Output = ()> {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let listen = |kind| signal(kind).expect("SIGTERM and SIGINT can be caught");
        let mut terminate = listen(SignalKind::terminate());
        let mut interrupt = listen(SignalKind::interrupt());
        async move {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        }
    }
    #[cfg(not(unix))]
    async {
        tokio::signal::ctrl_c().await.expect("Ctrl-C can be caught");
    }
}

async fn probe(port: &str) -> Result<(), StartError> {
    let url = format!("http://127.0.0.1:{port}").parse();
    let url = url.map_err(|_| SettingsError::new("--probe", "expected a port"))?;
    let policy = Policy::builder("the service").deadline(Duration::from_secs(2)).build()?;
    let service = Upstream::new(url, policy);
    let ready = service.get("/health/ready").send(client::Reply::success).await;
    ready.map(drop).map_err(|error| StartError::other("not ready", error))
}
