//! The `workload` command.

mod bench;
mod flags;
mod load;
mod output;
mod reports;
mod run;

use std::{error::Error, ffi::OsString, process::ExitCode};

use clap::{CommandFactory, Parser};

type Outcome = Result<ExitCode, Box<dyn Error>>;

/// A load and batch runner. A long flag takes one dash or two.
#[derive(Parser)]
#[command(name = "workload", version)]
enum Command {
    /// Makes a request for each row of a file or a table, and stores each result
    Run(run::Run),
    /// Load-tests a URL or a scenario
    Bench(bench::Bench),
    /// Load-tests the tax service with random salaries and years
    Tax(bench::Tax),
    /// Says whether a load test did worse than a baseline
    Compare(reports::Compare),
    /// Joins the reports of load tests that ran side by side
    Merge(reports::Merge),
}

/// Runs the command that `args` name.
pub fn main(args: Vec<OsString>) -> ExitCode {
    let command = Command::parse_from(with_two_dashes(args));
    chassis::raise_open_file_limit();
    let outcome = actix_rt::System::new().block_on(async {
        match command {
            Command::Run(run) => run.execute().await,
            Command::Bench(bench) => bench.execute().await,
            Command::Tax(tax) => tax.execute().await,
            Command::Compare(compare) => compare.execute(),
            Command::Merge(merge) => merge.execute(),
        }
    });
    chassis::logs::flush();
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}

/// Turns `-host` into `--host`, which clap would read as `-h -o -s -t`.
fn with_two_dashes(args: Vec<OsString>) -> Vec<OsString> {
    let command = Command::command();
    let flags = command.get_subcommands().flat_map(clap::Command::get_arguments);
    let names: Vec<_> = flags.filter_map(clap::Arg::get_long).chain(["help", "version"]).collect();
    let doubled = |arg: &OsString| {
        let flag = arg.to_str()?.strip_prefix('-')?;
        names.contains(&flag.split('=').next()?).then(|| format!("--{flag}").into())
    };
    args.into_iter().map(|arg| doubled(&arg).unwrap_or(arg)).collect()
}

/// Resolves on the first SIGTERM or Ctrl-C, which stops the work gracefully. A second one exits.
fn stop_signal() -> impl Future<Output = ()> {
    let first = chassis::stop_signal();
    async {
        first.await;
        let second = chassis::stop_signal();
        actix_rt::spawn(async {
            second.await;
            chassis::logs::flush();
            eprintln!("error: stopped at once by a second signal");
            std::process::exit(130);
        });
    }
}
