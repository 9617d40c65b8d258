//! An API gateway that keeps its clients from noticing a failing replica.
//!
//! A request passes [`routing`], its route's guards in [`handler`], and then one of [`proxy`],
//! [`cache`] or [`compose`]. Balancing, failover and the wire belong to the `client` crate.

mod admin;
mod advice;
mod answer;
mod auth;
mod cache;
mod caller;
mod compose;
mod config;
mod cors;
mod docs;
mod gateway;
mod handler;
mod limit;
mod proxy;
mod route;
mod routing;
mod server;
mod table;
mod tls;
mod upstream;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use chassis::settings::ServerSettings;
use chassis::{Env, Running, Service, SettingsError, StartError};
use clap::Parser;

use crate::config::Source;
use crate::gateway::Gateway;

/// Routes requests to upstreams and composes their answers. SIGHUP reloads the file.
#[derive(Parser)]
#[command(name = "gateway", version)]
#[group(multiple = false)]
struct Args {
    /// The gateway's file; without it, the built-in one for the stack
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Validates a file, and exits
    #[arg(long, value_name = "FILE")]
    check: Option<PathBuf>,
    /// Reads an API key from standard input, and prints the hash to put in the file
    #[arg(long)]
    hash_key: bool,
}

pub fn main(args: Vec<OsString>) -> ExitCode {
    let outcome = match Args::try_parse_from(&args) {
        Ok(Args { check: Some(file), .. }) => check(file, Env::from_process()),
        Ok(Args { hash_key: true, .. }) => auth::hash_key_from(std::io::stdin()),
        _ => return chassis::run(args, async |args: Args, env| start_with(args.config, env).await),
    };
    match outcome {
        Ok(line) => println!("{line}"),
        Err(error) => {
            eprintln!("error: {error}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}

/// Validates `file` as a start would, with no listener and no call. Gives a summary.
pub fn check(file: PathBuf, env: Env) -> Result<String, SettingsError> {
    let source = Source::new(Some(file), env);
    let file = source.read()?;
    let (routes, upstreams) = (file.routes.len(), file.upstreams.len());
    table::Table::build(file, &source, None, &Default::default())?;
    Ok(format!("{} is valid: {routes} routes, {upstreams} upstreams", source.name()))
}

/// Starts with the built-in file.
pub async fn start(env: Env) -> Result<Running, StartError> {
    start_with(None, env).await
}

/// Starts with `file`, or the built-in one. The admin listener's address comes second.
pub async fn start_with(file: Option<PathBuf>, env: Env) -> Result<Running, StartError> {
    let settings = ServerSettings::from_env(&env)?;
    let source = Source::new(file, env);
    let file = source.read()?;
    let mut listeners = file.listeners();
    listeners.workers = settings.workers.or(listeners.workers);
    let service = Service::with_settings("gateway", "gateway", 8080, settings)?;
    let gateway = Gateway::start(source, file, &service)?;
    let mut servers = vec![server::serve(&gateway, &listeners, &service)?];
    if let Some(address) = &listeners.admin {
        servers.push(admin::serve(&gateway, address, &service)?);
    }
    Ok(service.running(servers))
}
