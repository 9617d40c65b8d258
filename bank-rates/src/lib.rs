//! Cross rates between currencies: from a table of real rates, or one flat rate for tests.

mod formats;
mod quote;
mod routes;
mod source;
mod table;

use std::{ffi::OsString, process::ExitCode, time::Duration};

use actix_web::web::Data;
use chassis::{Env, NoArgs, Running, Service, SettingsError, StartError};
use quote::Rates;
use serde::Deserialize;
use utoipa::OpenApi;

/// The variables that start with `RATES_`.
#[derive(Deserialize)]
#[serde(default)]
struct Settings {
    source: Option<String>,
    #[serde(deserialize_with = "chassis::settings::flag")]
    required: bool,
    #[serde(with = "humantime_serde")]
    refresh: Duration,
    #[serde(with = "humantime_serde")]
    max_age: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            source: None,
            required: false,
            refresh: Duration::from_mins(5),
            max_age: Duration::from_hours(7 * 24),
        }
    }
}

pub fn main(args: Vec<OsString>) -> ExitCode {
    chassis::run(args, async |_: NoArgs, env| start(env).await)
}

pub async fn start(env: Env) -> Result<Running, StartError> {
    let service = Service::new("bank-rates", 5056, &env)?;
    let Settings { source, required, refresh, max_age } = env.section("RATES_")?;
    if refresh.is_zero() {
        return Err(SettingsError::new("RATES_REFRESH", "must be longer than zero").into());
    }
    let rates = match source {
        Some(source) => {
            let latest = source::Source::new(&source)?.follow(refresh).await?;
            if required {
                // Or a rollout while the source is away would replace replicas that hold a table.
                let latest = latest.clone();
                service.health().ready_only_if(move || latest.load().is_some());
            }
            Rates::Table { latest, max_age }
        }
        None if required => {
            return Err(
                SettingsError::new("RATES_SOURCE", "must be set, as RATES_REQUIRED is").into()
            );
        }
        None => {
            log::warn!(
                "every pair of currencies converts at {}, which is a test rate; \
                 set RATES_SOURCE for real ones",
                quote::FLAT_RATE
            );
            Rates::Flat(quote::FLAT_RATE.parse().map_err(|why| StartError::other("rate", why))?)
        }
    };
    let rates = Data::new(rates);
    service.openapi(routes::Api::openapi()).start(move |routes| {
        routes.app_data(rates.clone()).configure(routes::configure);
    })
}
