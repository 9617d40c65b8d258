//! Settings, from the strongest source to the weakest: `TAXAPP_` variables, the common
//! variables, the user's file, `TAX_API_URL`, the built-in file.

use std::num::NonZeroU32;
use std::path::Path;
use std::time::Duration;

use chassis::logs::Level;
use chassis::settings::{ServerSettings, flag, parse_yaml, read_yaml};
use chassis::{Env, SettingsError};
use client::BaseUrl;
use serde::Deserialize;

use crate::input::Year;

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum Profile {
    #[default]
    Dev,
    Prod,
}

pub(crate) struct Config {
    pub(crate) server: ServerSettings,
    pub(crate) port: u16,
    pub(crate) base_url: BaseUrl,
    pub(crate) cache_ttl: Duration,
    /// The year for a request that gives none; without it the API chooses.
    pub(crate) default_year: Option<Year>,
    pub(crate) breaker: Option<BreakerConfig>,
}

pub(crate) struct BreakerConfig {
    pub(crate) request_threshold: u32,
    pub(crate) failure_ratio: f64,
    pub(crate) open_for: Duration,
    pub(crate) probes: u32,
}

/// One source of settings, with the flat names that the variables have.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Layer {
    port: Option<u16>,
    taxcalculator_baseurl: Option<BaseUrl>,
    #[serde(with = "humantime_serde")]
    taxcalculator_cachettl: Option<Duration>,
    #[serde(deserialize_with = "flag")]
    includetaxyear: Option<bool>,
    defaultyear: Option<Year>,
    #[serde(deserialize_with = "flag")]
    circuitbreakerenabled: Option<bool>,
    circuitbreaker_requestthreshold: Option<NonZeroU32>,
    circuitbreaker_failureratio: Option<f64>,
    circuitbreaker_timeout: Option<NonZeroU32>,
    circuitbreaker_maxhalfopenreqs: Option<NonZeroU32>,
    #[serde(deserialize_with = "flag")]
    logging_enabled: Option<bool>,
    logging_level: Option<Level>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct File {
    port: Option<u16>,
    tax_calculator: CalculatorSection,
    include_tax_year: Option<bool>,
    default_year: Option<Year>,
    circuit_breaker_enabled: Option<bool>,
    circuit_breaker: BreakerSection,
    logging: LoggingSection,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct CalculatorSection {
    base_url: Option<BaseUrl>,
    #[serde(with = "humantime_serde")]
    cache_ttl: Option<Duration>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct BreakerSection {
    request_threshold: Option<NonZeroU32>,
    failure_ratio: Option<f64>,
    timeout: Option<NonZeroU32>,
    max_half_open_reqs: Option<NonZeroU32>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct LoggingSection {
    enabled: Option<bool>,
    level: Option<Level>,
}

impl From<File> for Layer {
    fn from(file: File) -> Self {
        Self {
            port: file.port,
            taxcalculator_baseurl: file.tax_calculator.base_url,
            taxcalculator_cachettl: file.tax_calculator.cache_ttl,
            includetaxyear: file.include_tax_year,
            defaultyear: file.default_year,
            circuitbreakerenabled: file.circuit_breaker_enabled,
            circuitbreaker_requestthreshold: file.circuit_breaker.request_threshold,
            circuitbreaker_failureratio: file.circuit_breaker.failure_ratio,
            circuitbreaker_timeout: file.circuit_breaker.timeout,
            circuitbreaker_maxhalfopenreqs: file.circuit_breaker.max_half_open_reqs,
            logging_enabled: file.logging.enabled,
            logging_level: file.logging.level,
        }
    }
}

/// For whatever starts the service, which knows where the API is but must not overrule a user.
#[derive(Deserialize)]
struct Wiring {
    tax_api_url: Option<BaseUrl>,
}

struct Layers([Layer; 5]);

impl Layers {
    fn get<T>(&self, key: impl Fn(&Layer) -> Option<T>) -> T {
        self.0.iter().find_map(key).expect("the built-in file sets every key")
    }
}

impl Config {
    pub(crate) fn load(profile: Profile, folder: &Path, env: &Env) -> Result<Self, SettingsError> {
        let (environment, name, built_in) = match profile {
            Profile::Dev => ("dev", "config.yaml", include_str!("../config.yaml")),
            Profile::Prod => ("prod", "config.prod.yaml", include_str!("../config.prod.yaml")),
        };
        if !folder.is_dir() {
            return Err(SettingsError::new(folder.display(), "--config-dir is not a folder"));
        }
        let path = folder.join(name);
        let users_file = if path.exists() { read_yaml(&path)? } else { File::default() };
        let server = ServerSettings::from_env(env)?;
        let layers = Layers([
            env.section("TAXAPP_")?,
            Layer { port: server.port, logging_level: server.log_level, ..Layer::default() },
            users_file.into(),
            Layer {
                taxcalculator_baseurl: env.section::<Wiring>("")?.tax_api_url,
                ..Layer::default()
            },
            parse_yaml::<File>(name, built_in)?.into(),
        ]);

        let failure_ratio = layers.get(|layer| layer.circuitbreaker_failureratio);
        if !(failure_ratio > 0.0 && failure_ratio <= 1.0) {
            return Err(SettingsError::new(
                "circuitBreaker.failureRatio",
                "must be above 0 and at most 1",
            ));
        }
        let breaker = BreakerConfig {
            request_threshold: layers.get(|layer| layer.circuitbreaker_requestthreshold).get(),
            failure_ratio,
            open_for: Duration::from_secs(
                layers.get(|layer| layer.circuitbreaker_timeout).get().into(),
            ),
            probes: layers.get(|layer| layer.circuitbreaker_maxhalfopenreqs).get(),
        };
        let log_level = match layers.get(|layer| layer.logging_enabled) {
            true => layers.get(|layer| layer.logging_level),
            false => Level(log::LevelFilter::Off),
        };
        let default_year = layers.get(|layer| layer.defaultyear);
        Ok(Self {
            server: ServerSettings {
                port: None,
                log_level: Some(log_level),
                environment: environment.into(),
                ..server
            },
            port: layers.get(|layer| layer.port),
            base_url: layers.get(|layer| layer.taxcalculator_baseurl.clone()),
            cache_ttl: layers.get(|layer| layer.taxcalculator_cachettl),
            default_year: layers.get(|layer| layer.includetaxyear).then_some(default_year),
            breaker: layers.get(|layer| layer.circuitbreakerenabled).then_some(breaker),
        })
    }
}
