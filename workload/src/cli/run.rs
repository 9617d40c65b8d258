use std::{path::PathBuf, process::ExitCode};

use chassis::Env;

use super::Outcome;
use crate::{
    Config,
    run::{Runner, Templated},
    store::{TableSink, TableSource},
};

#[derive(clap::Args)]
pub(super) struct Run {
    /// A YAML file of settings; the environment goes over it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Takes every setting from the environment (the default)
    #[arg(long, conflicts_with = "config")]
    env: bool,
    /// Begins afresh instead of carrying on; earlier results are kept
    #[arg(long)]
    restart: bool,
}

impl Run {
    pub(super) async fn execute(self) -> Outcome {
        let stop = chassis::stop_signal();
        let Config { origin, request, source, sink, mut options, log: (level, encoding) } =
            Config::load(self.config.as_deref(), &Env::from_process())?;
        chassis::logs::init("workload", level, encoding);
        options.restart = self.restart;
        let (source, sink) = (TableSource::new(source, &options), TableSink::new(sink));
        let runner = Runner::new(source, origin, Templated::new(request), sink).options(options);
        runner.run_until(stop).await?;
        Ok(ExitCode::SUCCESS)
    }
}
