//! The commands that a second terminal runs.

use std::collections::BTreeMap;

use actix_web::http::Method;
use chassis::{SettingsError, StartError};
use client::{Fault, Reply, Upstream, escape};
use resilience::Policy;
use serde::de::DeserializeOwned;

use crate::child::Status;
use crate::error::Error;
use crate::plan::{CONTROL_PORT, Ports, SANDBOX_PORT};

pub(crate) fn server(name: &str, url: &str) -> Result<Upstream, StartError> {
    let policy = Policy::builder(name).deadline(std::time::Duration::from_secs(100)).build()?;
    Ok(Upstream::new(url.parse().map_err(|error| SettingsError::new(name, error))?, policy))
}

pub(crate) async fn status(ports: Ports) -> Result<(), Error> {
    print_table(&ask::<Vec<_>>(ports, CONTROL_PORT, Method::GET, "/processes").await?);
    Ok(())
}

pub(crate) async fn switch(ports: Ports, name: &str, verb: &str) -> Result<(), Error> {
    let path = format!("/processes/{}/{verb}", escape(name));
    print_table(&ask::<Vec<_>>(ports, CONTROL_PORT, Method::PUT, &path).await?);
    Ok(())
}

pub(crate) async fn fault(ports: Ports, api: &str, mode: &str) -> Result<(), Error> {
    let path = format!("/faults/{}/{}", escape(api), escape(mode));
    for (api, mode) in
        ask::<BTreeMap<String, String>>(ports, SANDBOX_PORT, Method::PUT, &path).await?
    {
        println!("{api:8} {mode}");
    }
    Ok(())
}

pub(crate) fn print_table(processes: &[Status]) {
    println!("{:17} {:6} {:8} STATE", "NAME", "PORT", "PID");
    for Status { name, port, pid, state } in processes {
        println!(
            "{name:17} {port:<6} {:8} {state}",
            pid.map_or("-".to_owned(), |pid| pid.to_string())
        );
    }
}

async fn ask<T: DeserializeOwned>(
    ports: Ports,
    port: u16,
    method: Method,
    path: &str,
) -> Result<T, Error> {
    let answer =
        server("the stack", &ports.url(port))?.request(method, path).send(Reply::json).await;
    answer.map_err(|error| match error.cause() {
        resilience::Error::Failed(Fault::Unreachable(_)) => Error::NotRunning(ports.of(port)),
        _ => error.into(),
    })
}
