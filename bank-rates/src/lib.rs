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
use rust_decimal::Decimal;
use serde::{Deserialize, Deserializer, de};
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
    #[serde(deserialize_with = "share")]
    max_change: Decimal,
}

/// A positive share, written as `20%` or `0.2`.
fn share<'de, D: Deserializer<'de>>(from: D) -> Result<Decimal, D::Error> {
    let text = String::deserialize(from)?;
    let share = match text.strip_suffix('%') {
        Some(percent) => percent.trim().parse::<Decimal>().ok().map(|it| it / Decimal::ONE_HUNDRED),
        // A bare 20 is more likely to mean 20% than 2,000%.
        None => text.parse().ok().filter(|share| *share <= Decimal::ONE),
    };
    let share = share.filter(|share| *share > Decimal::ZERO);
    share.ok_or_else(|| de::Error::custom("expected a share such as 20% or 0.2"))
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            source: None,
            required: false,
            refresh: Duration::from_mins(5),
            max_age: Duration::from_hours(7 * 24),
            max_change: Decimal::new(2, 1),
        }
    }
}

pub fn main(args: Vec<OsString>) -> ExitCode {
    chassis::run(args, async |_: NoArgs, env| start(env).await)
}

pub async fn start(env: Env) -> Result<Running, StartError> {
    let service = Service::new("bank-rates", 5056, &env)?;
    let Settings { source, required, refresh, max_age, max_change } = env.section("RATES_")?;
    if refresh.is_zero() {
        return Err(SettingsError::new("RATES_REFRESH", "must be longer than zero").into());
    }
    let rates = match source {
        Some(source) => {
            let latest = source::Source::new(&source)?.follow(refresh, max_change).await?;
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
