//! The commands that both services have for looking after their database.

use std::{error::Error, path::PathBuf, process::ExitCode};

use chassis::Env;
use sql::{Database, Limits, Schema};

use crate::database_address;

/// A job on the database in `DATABASE_URL`.
#[derive(clap::Subcommand)]
pub enum Maintenance {
    /// Copies the SQLite database in DATABASE_URL to a new file, while the service runs
    Backup {
        /// The file to create
        file: PathBuf,
    },
    /// Brings the database in DATABASE_URL up to this release's format, as a start would
    Migrate,
}

impl Maintenance {
    /// Does the job for the service that `schema` is named after, and says what it did.
    pub async fn run(
        self,
        env: &Env,
        schema: &'static Schema,
        limits: Limits,
    ) -> Result<ExitCode, Box<dyn Error>> {
        let address = database_address(env, schema.name)?;
        let done = match self {
            Self::Backup { file } => sql::back_up(address.clone(), schema, &file)
                .await
                .map(|()| format!("copied {address} to {}", file.display())),
            Self::Migrate => {
                let database = Database::new(address.clone(), limits).with_schema(schema);
                let format = schema.migrations.len();
                database.ping().await.map(|()| format!("{address} is in format {format}"))
            }
        };
        println!("{}", done.map_err(|why| format!("{address}: {why}"))?);
        Ok(ExitCode::SUCCESS)
    }
}

/// Runs a command to its end. One that could not be done prints why, and exits with 2.
pub fn exit_status(command: impl Future<Output = Result<ExitCode, Box<dyn Error>>>) -> ExitCode {
    actix_web::rt::System::new().block_on(command).unwrap_or_else(|why| {
        eprintln!("error: {why}");
        ExitCode::from(2)
    })
}
