//! One route of the file, checked and ready to serve.

use std::sync::Arc;
use std::time::Duration;

use chassis::SettingsError;
use http::Method;

use super::conditions::Conditions;
use crate::actions::{self, Action};
use crate::config::route::RouteSettings;
use crate::config::{OneOrMany, at, ensure};
use crate::filters::{self, Chain};
use crate::message::Pattern;

const COMPOSITION_DEADLINE: Duration = Duration::from_secs(10);

pub(crate) struct Route {
    /// The hosts and the path as written, for metrics and logs.
    pub(super) name: Arc<str>,
    /// Where it is written, such as `routes[3] of gateway.yaml`.
    pub(super) place: String,
    pub(super) path: String,
    pub(super) hosts: Vec<String>,
    pub(super) pattern: Pattern,
    pub(super) conditions: Conditions,
    pub(super) auth: Vec<String>,
    pub(super) filters: Chain,
    pub(super) action: Action,
    pub(super) deadline: Option<Duration>,
}

impl Route {
    pub(super) fn build(
        settings: &RouteSettings,
        place: String,
        filters: &mut filters::Shared<'_>,
        actions: &actions::Shared<'_>,
    ) -> Result<Self, SettingsError> {
        let pattern = Pattern::parse(&settings.path).map_err(at("path"))?;
        let hosts: Vec<_> = OneOrMany::of(&settings.host)
            .iter()
            .map(|host| host.trim_end_matches('.').to_ascii_lowercase())
            .collect();
        let is_name = |host: &str| {
            !host.is_empty()
                && !host.starts_with('.')
                && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
        };
        let are_names = hosts.iter().all(|host| is_name(host.strip_prefix("*.").unwrap_or(host)));
        ensure(
            are_names,
            "host",
            "must be a name such as api.example.com or *.example.com, with no port",
        )?;
        let conditions = Conditions::build(settings)?;
        let name = hosts.join(",") + &settings.path;
        let key = conditions.key(&name);
        Ok(Self {
            filters: Chain::build(settings, &key, &pattern, filters)?,
            action: Action::build(settings, &name, &key, &pattern, actions)?,
            deadline: settings
                .deadline
                .map(|deadline| deadline.0)
                .or(settings.compose.as_ref().map(|_| COMPOSITION_DEADLINE)),
            auth: OneOrMany::of(&settings.auth).to_vec(),
            path: settings.path.clone(),
            name: name.into(),
            place,
            hosts,
            pattern,
            conditions,
        })
    }

    /// The route that the `docs` key stands for.
    pub(super) fn of_docs(
        path: &str,
        action: impl FnOnce(Pattern) -> Action,
    ) -> Result<Self, SettingsError> {
        ensure(!path.contains('{'), "docs", "must be a plain path")?;
        let path = format!("{}/*", path.trim_end_matches('/'));
        let pattern = Pattern::parse(&path).map_err(at("docs"))?;
        Ok(Self {
            name: path.as_str().into(),
            place: "docs".into(),
            path,
            hosts: Vec::new(),
            action: action(pattern.clone()),
            pattern,
            conditions: Conditions {
                methods: Some(vec![Method::GET, Method::HEAD]),
                ..Conditions::default()
            },
            auth: Vec::new(),
            filters: Chain::default(),
            deadline: Some(COMPOSITION_DEADLINE),
        })
    }

    /// Each host that it takes, with `None` for any.
    pub(super) fn each_host(&self) -> impl Iterator<Item = Option<&str>> {
        self.hosts
            .iter()
            .map(|host| Some(host.as_str()))
            .chain(self.hosts.is_empty().then_some(None))
    }
}
