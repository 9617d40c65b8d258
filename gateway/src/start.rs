//! Puts a running gateway together.

use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use chassis::settings::ServerSettings;
use chassis::{Env, Running, Service, StartError};
use tokio::signal::unix::{SignalKind, signal};

use crate::admin;
use crate::config::Source;
use crate::listener::{Inherited, Server, upgrade};
use crate::routing::{Gateway, Resources};
use crate::telemetry::Telemetry;

/// Starts with the built-in file.
pub async fn start(env: Env) -> Result<Running, StartError> {
    start_with(None, env).await
}

/// Starts with `file`, or the built-in one. Among the addresses, the admin listener's comes second.
pub async fn start_with(file: Option<PathBuf>, env: Env) -> Result<Running, StartError> {
    let (settings, mut inherited) = (ServerSettings::from_env(&env)?, Inherited::from_env(&env)?);
    let (resources, snapshot) = Resources::load(Source::new(file, env.clone()))?;
    let process = snapshot.process.clone();
    let workers =
        settings.workers.or(process.workers).or(std::thread::available_parallelism().ok());
    let service = Service::with_settings("gateway", "gateway", 8080, settings)?;
    // Huge pages would make the whole of each idle connection's buffers resident.
    #[cfg(target_os = "linux")]
    if let Err(error) = nix::sys::prctl::set_thp_disable(true) {
        log::debug!("huge pages stay on: {error}");
    }
    let gateway =
        Gateway::new(resources, snapshot, Telemetry::new(service.metrics(), service.tracer()));
    admin::observe(&gateway, &service);

    let admin_socket = process
        .admin
        .map(|address| inherited.take_or_bind(&address, chassis::STALLED_READER))
        .transpose()?;
    let server = Server::start(
        gateway,
        workers.map_or(1, |workers| workers.get()),
        &mut inherited,
        service.metrics(),
    )?;
    inherited.close_unused();
    let serve_admin = |socket: &TcpListener| {
        Ok::<_, std::io::Error>((
            socket.local_addr()?,
            admin::serve(&server, socket.try_clone()?, &service)?,
        ))
    };
    let admin = admin_socket
        .as_ref()
        .map(serve_admin)
        .transpose()
        .map_err(|error| StartError::other("admin", error))?;
    let admin_handle = admin.as_ref().map(|(_, admin)| admin.handle());
    let signals = obey_signals(Arc::downgrade(&server), admin_socket)
        .map_err(|error| StartError::other("signals", error))?;
    let running = service.running(admin.into_iter().collect()).with_listeners(
        server.addresses(),
        async move |graceful| {
            signals.abort();
            // The new process shares the admin socket, and its probes must not be answered by this one.
            if let Some(admin) = admin_handle.filter(|_| server.has_successor()) {
                admin.pause().await;
            }
            server.stop(graceful).await;
        },
    );
    upgrade::announce_ready(&env);
    Ok(running)
}

fn obey_signals(
    server: Weak<Server>,
    admin: Option<TcpListener>,
) -> std::io::Result<tokio::task::JoinHandle<()>> {
    let (mut reloads, mut upgrades) =
        (signal(SignalKind::hangup())?, signal(SignalKind::user_defined2())?);
    let mut exits = signal(SignalKind::child())?;
    Ok(actix_web::rt::spawn(async move {
        let with_server =
            |act: &dyn Fn(&Server)| server.upgrade().into_iter().for_each(|server| act(&server));
        loop {
            // Each of these logs its own failure.
            tokio::select! {
                _ = reloads.recv() => with_server(&|server| drop(server.reload())),
                _ = upgrades.recv() => with_server(&|server| server.upgrade(admin.as_ref())),
                _ = exits.recv() => with_server(&|server| _ = server.has_successor()),
            }
        }
    }))
}
