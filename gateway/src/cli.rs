//! The command line, and the commands that need no network.

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use chassis::{Env, SettingsError};
use clap::Parser;

use crate::config::{File, Source, at};
use crate::filters::auth::hash_key_from;
use crate::routing::{self, Resources};
use crate::start::start_with;

/// Routes requests to upstreams. SIGHUP reloads the file, SIGUSR2 starts the binary again on the
/// same sockets, and SIGTERM finishes the requests in flight and exits.
#[derive(Parser)]
#[command(name = "gateway", version)]
struct Args {
    /// The gateway's file. Without it, the built-in one for the stack is used
    #[arg(long, value_name = "FILE", conflicts_with_all = ["check", "hash_key", "schema"])]
    config: Option<PathBuf>,
    /// Validates a file, runs its tests, reports routes that can never match, and exits
    #[arg(long, value_name = "FILE", group = "command")]
    check: Option<PathBuf>,
    /// Prints what would happen to a request, such as 'GET https://shop.example/orders', and exits
    #[arg(long, value_name = "REQUEST", group = "command")]
    explain: Option<String>,
    /// A header of the request to explain, such as 'X-Beta: 1'
    #[arg(short = 'H', long, value_name = "HEADER", requires = "explain")]
    header: Vec<String>,
    /// Prints the file's JSON Schema, for editors
    #[arg(long, group = "command")]
    schema: bool,
    /// Reads an API key from standard input, and prints the hash to put in the file
    #[arg(long, group = "command")]
    hash_key: bool,
}

pub fn main(args: Vec<OsString>) -> ExitCode {
    let outcome = match Args::try_parse_from(&args) {
        Ok(Args { check: Some(file), .. }) => check(file, Env::from_process()),
        Ok(Args { explain: Some(request), config, header, .. }) => {
            explain(config, Env::from_process(), &request, &header)
        }
        Ok(Args { schema: true, .. }) => {
            let generator = schemars::generate::SchemaSettings::draft07().into_generator();
            serde_json::to_string_pretty(&generator.into_root_schema_for::<File>())
                .map_err(at("--schema"))
        }
        Ok(Args { hash_key: true, .. }) => hash_key_from(std::io::stdin()),
        _ => return chassis::run(args, async |args: Args, env| start_with(args.config, env).await),
    };
    match outcome
        .and_then(|text| writeln!(std::io::stdout(), "{text}").map_err(at("standard output")))
    {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

/// Validates `file` as a start would, with no listener and no call. Gives any warnings, and a summary.
pub fn check(file: PathBuf, env: Env) -> Result<String, SettingsError> {
    let (resources, snapshot) = Resources::load(Source::new(Some(file), env))?;
    let warnings: String =
        snapshot.warnings().iter().map(|warning| format!("warning: {warning}\n")).collect();
    let tests = if snapshot.tests > 0 {
        format!(", {} tests passed", snapshot.tests)
    } else {
        String::new()
    };
    let (routes, upstreams) = (snapshot.written_routes(), snapshot.upstreams.0.len());
    Ok(format!(
        "{warnings}{} is valid: {routes} routes, {upstreams} upstreams{tests}",
        resources.source.name()
    ))
}

/// Says which route `request` takes and why, its filters, and where it goes. Each of `headers` is
/// `Name: value`.
pub fn explain(
    file: Option<PathBuf>,
    env: Env,
    request: &str,
    headers: &[String],
) -> Result<String, SettingsError> {
    let split = |header: &String| {
        header.split_once(':').map(|(name, value)| (name.to_owned(), value.to_owned()))
    };
    let headers: Vec<_> = headers
        .iter()
        .map(split)
        .collect::<Option<_>>()
        .ok_or("expected `Name: value`")
        .map_err(at("--header"))?;
    routing::explain(&Resources::load(Source::new(file, env))?.1, request, &headers)
}
