//! A scenario as it is written.

use std::{
    num::NonZeroU32,
    path::{Path, PathBuf},
    time::Duration,
};

use bytes::Bytes;
use chassis::{Env, SettingsError, settings};
use indexmap::IndexMap;
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ScenarioFile {
    pub base_url: Option<String>,
    /// Sent with every step that does not set the same name.
    pub headers: IndexMap<String, String>,
    pub data: IndexMap<String, PathBuf>,
    pub concurrency: Option<NonZeroU32>,
    #[serde(with = "humantime_serde")]
    pub warmup: Option<Duration>,
    pub stages: Vec<StageSpec>,
    pub flows: Vec<FlowSpec>,
    pub thresholds: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct StageSpec {
    #[serde(with = "humantime_serde")]
    pub duration: Duration,
    pub rate: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct FlowSpec {
    pub name: Option<String>,
    pub weight: Option<u16>,
    pub steps: Vec<StepSpec>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct StepSpec {
    pub name: Option<String>,
    pub method: Option<String>,
    pub path: String,
    pub headers: IndexMap<String, String>,
    pub json: Option<serde_json::Value>,
    pub form: Option<IndexMap<String, String>>,
    pub body: Option<String>,
    /// Sent as it is, with no placeholders.
    pub raw_file: Option<PathBuf>,
    pub capture: IndexMap<String, CaptureSpec>,
    pub check: CheckSpec,
    pub think: Option<String>,
    /// From `-H`, which may give one name several times.
    #[serde(skip)]
    pub more_headers: Vec<(String, String)>,
    #[serde(skip)]
    pub raw: Option<Bytes>,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "a path such as $.token, {header: NAME} or {cookie: NAME}"
)]
pub(crate) enum CaptureSpec {
    Path(String),
    Header { header: String },
    Cookie { cookie: String },
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct CheckSpec {
    pub status: Option<OneOrMany<u16>>,
    pub headers: IndexMap<String, String>,
    /// Texts that the body must contain.
    pub body: Option<OneOrMany<String>>,
    pub json: IndexMap<String, serde_json::Value>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a status such as 200 or a text to look for, or a list of them")]
pub(crate) enum OneOrMany<T> {
    One(T),
    Many(Vec<T>),
}

impl<T> OneOrMany<T> {
    pub(super) fn as_slice(&self) -> &[T] {
        match self {
            Self::One(one) => std::slice::from_ref(one),
            Self::Many(many) => many,
        }
    }
}

impl ScenarioFile {
    /// Paths in the file are relative to it.
    pub(crate) fn read(path: &Path, env: &Env) -> Result<Self, SettingsError> {
        let (name, text) = (path.display().to_string(), settings::read_text(path)?);
        let mut file: Self = settings::parse_yaml_with_variables(&name, &text, env)?;
        let steps = file.flows.iter_mut().flat_map(|flow| &mut flow.steps);
        for named in file.data.values_mut().chain(steps.filter_map(|step| step.raw_file.as_mut())) {
            *named = path.parent().unwrap_or(Path::new("")).join(&*named);
        }
        Ok(file)
    }
}
