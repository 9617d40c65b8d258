use std::io;
use std::path::PathBuf;
use std::process::ExitStatus;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(
        "port {port}, which {name} needs, cannot be used: {cause}; free it, or move the stack with --port-offset"
    )]
    Port { name: &'static str, port: u16, cause: io::Error },
    #[error("cannot use the data folder {0}: {1}")]
    DataDir(PathBuf, io::Error),
    #[error("another stack is running on {0}; give this one its own --data-dir and --port-offset")]
    DataDirInUse(PathBuf),
    #[error("cannot run {0}: {1}")]
    Spawn(&'static str, io::Error),
    #[error("{0} ended while starting ({1})")]
    Ended(&'static str, ExitStatus),
    #[error("{0} did not become ready")]
    NeverReady(&'static str),
    #[error(
        "nothing answers on port {0}: is the stack running, with this --data-dir or --port-offset?"
    )]
    NotRunning(u16),
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Start(#[from] chassis::StartError),
}

impl From<client::Error> for Error {
    /// Prefers the server's own explanation.
    fn from(error: client::Error) -> Self {
        let problem = error
            .reply()
            .and_then(|reply| serde_json::from_slice::<serde_json::Value>(&reply.body).ok());
        let detail = problem.and_then(|problem| Some(problem["detail"].as_str()?.to_owned()));
        Self::Refused(detail.unwrap_or_else(|| error.to_string()))
    }
}
