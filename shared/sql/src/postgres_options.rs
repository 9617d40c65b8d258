//! Reads PostgreSQL's connection settings as libpq does, where sqlx differs from it.

use sqlx::{
    ConnectOptions,
    postgres::{PgConnectOptions, PgSslMode},
};
use url::Url;

use crate::Error;

/// sqlx skips any other parameter, so a mistyped `sslmode` would turn verification off.
const PARAMETERS: [&str; 18] = [
    "application_name",
    "dbname",
    "host",
    "hostaddr",
    "options",
    "password",
    "port",
    "ssl-ca",
    "ssl-cert",
    "ssl-key",
    "ssl-mode",
    "ssl-root-cert",
    "sslcert",
    "sslkey",
    "sslmode",
    "sslrootcert",
    "statement-cache-capacity",
    "user",
];

pub(crate) fn parse(url: &str) -> Result<PgConnectOptions, Error> {
    let url: Url = url.parse().map_err(|_| Error::Address)?;
    let known = |name: &str| PARAMETERS.contains(&name) || name.starts_with("options[");
    if let Some((name, _)) = url.query_pairs().find(|(name, _)| !known(name)) {
        return Err(Error::Invalid(format!("the parameter {name:?} is not supported").into()));
    }
    PgConnectOptions::from_url(&url).map_err(|why| Error::Invalid(why.into()))
}

/// The options to connect with.
pub(crate) fn for_connecting(options: &PgConnectOptions) -> Result<PgConnectOptions, Error> {
    // PgBouncer refuses a client that sets `extra_float_digits` as it connects.
    let options = options.clone().extra_float_digits(None).disable_statement_logging();
    // sqlx has no getter for the root certificate, and its URL writer panics on some user names.
    let shown = options.clone().username("user").host("host").to_url_lossy();
    let names_a_root = shown.query_pairs().any(|(name, _)| name == "sslrootcert");
    let mode = options.get_ssl_mode();
    if matches!(mode, PgSslMode::Require | PgSslMode::VerifyCa | PgSslMode::VerifyFull) {
        // sqlx would report a missing file as a broken connection, and would not name it.
        for (name, value) in shown.query_pairs() {
            if let Some(Err(why)) = value.strip_prefix("file: ").map(std::fs::File::open) {
                return Err(Error::Invalid(format!("{name} {value}: {why}").into()));
            }
        }
    }
    Ok(match mode {
        PgSslMode::Require if names_a_root => options.ssl_mode(PgSslMode::VerifyCa),
        // These are trusted beside the public roots that are built in.
        PgSslMode::VerifyCa | PgSslMode::VerifyFull if !names_a_root => {
            match openssl_probe::probe().cert_file {
                Some(system_roots) => options.ssl_root_cert(system_roots),
                None => options,
            }
        }
        _ => options,
    })
}
