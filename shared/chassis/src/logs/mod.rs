//! Log lines on standard error, for a console or as JSON, tagged with the request in hand.

mod line;
mod writer;

use std::str::FromStr;

use log::LevelFilter;
use serde::Deserialize;

/// How much to log: `off`, `error`, `warn`, `info`, `debug` or `trace`, in any letter case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Level(pub LevelFilter);

impl Default for Level {
    fn default() -> Self {
        Self(LevelFilter::Info)
    }
}

impl TryFrom<String> for Level {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let unknown =
            |_| format!("expected off, error, warn, info, debug or trace, found `{name}`");
        LevelFilter::from_str(&name).map(Self).map_err(unknown)
    }
}

/// How a line is written: `console` or `json`, in any letter case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum Encoding {
    /// For people.
    Console,
    /// One object a line, for a log shipper.
    Json,
}

impl TryFrom<String> for Encoding {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        match name.to_lowercase().as_str() {
            "console" => Ok(Self::Console),
            "json" => Ok(Self::Json),
            _ => Err(format!("expected console or json, found `{name}`")),
        }
    }
}

/// Installs the process's logger. Only the first call has any effect.
pub fn init(service: &'static str, Level(level): Level, encoding: Encoding) {
    let mut logger = env_logger::Builder::new();
    logger.filter_level(level);
    // These narrate their own start-up, and log each malformed request as an error.
    for (library, most) in [("actix_server", LevelFilter::Warn), ("actix_http", LevelFilter::Off)] {
        logger.filter_module(
            library,
            if level < LevelFilter::Debug { level.min(most) } else { level },
        );
    }
    logger.format(move |out, record| line::write(out, encoding, service, record));
    logger.target(env_logger::Target::Pipe(Box::new(writer::Queue)));
    // A second service in one process, as in tests, shares the first one's logger.
    let _ = logger.try_init();
}

/// Waits, briefly, until queued lines have been written. Call it before the process exits.
pub fn flush() {
    writer::drain();
}
