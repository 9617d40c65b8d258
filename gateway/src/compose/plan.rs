//! A composed route's parts, checked and put in an order in which they can be started.

use std::sync::Arc;
use std::time::Duration;

use chassis::SettingsError;
use serde::Deserialize;

use super::Composition;
use crate::config::{Named, Period, at, ensure, under};
use crate::routing::{Pattern, Template};
use crate::upstream::Upstream;

const MOST_PARTS: usize = 64;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PartSettings {
    upstream: String,
    path: String,
    #[serde(default)]
    optional: bool,
    timeout: Option<Period>,
}

pub(super) struct Part {
    pub(super) name: String,
    pub(super) upstream: Arc<Upstream>,
    pub(super) target: Template<Hole>,
    pub(super) optional: bool,
    pub(super) timeout: Option<Duration>,
    pub(super) scope: String,
}

pub(super) struct Hole {
    /// As written, for errors.
    pub(super) name: String,
    pub(super) source: HoleSource,
}

pub(super) enum HoleSource {
    /// A position in the request's path.
    Segment(usize),
    /// The number of another part, and the keys that lead into its answer.
    Field(usize, Vec<String>),
}

impl Part {
    pub(super) fn needs(&self) -> impl Iterator<Item = usize> {
        self.target.holes().filter_map(|hole| match hole.source {
            HoleSource::Field(part, _) => Some(part),
            HoleSource::Segment(_) => None,
        })
    }
}

impl Composition {
    pub(crate) fn build(
        all: &Named<PartSettings>,
        route: &str,
        pattern: &Pattern,
        upstreams: &Named<Arc<Upstream>>,
    ) -> Result<Self, SettingsError> {
        let hole = |name: &str| {
            let source = match name.split_once('.') {
                None => pattern.position_of(name).map(HoleSource::Segment),
                Some((part, keys)) => {
                    all.0.iter().position(|(known, _)| known == part).map(|part| {
                        HoleSource::Field(part, keys.split('.').map(str::to_owned).collect())
                    })
                }
            };
            let unknown =
                || format!("`{{{name}}}` is neither in the route's path nor a PART.FIELD");
            Ok(Hole { name: name.to_owned(), source: source.ok_or_else(unknown)? })
        };
        let build = |name: &String, settings: &PartSettings| {
            let part = Part {
                name: name.clone(),
                upstream: upstreams.find(&settings.upstream).map_err(at("upstream"))?.clone(),
                target: Template::parse(&settings.path, hole).map_err(at("path"))?,
                optional: settings.optional,
                timeout: settings.timeout.map(|timeout| timeout.0),
                scope: format!("GET {route} ({name})"),
            };
            let sound = part.optional || part.needs().all(|other| !all.0[other].1.optional);
            ensure(sound, "path", "a required part cannot use a field of an optional one")?;
            Ok(part)
        };
        let parts = all.0.iter().map(|(name, settings)| build(name, settings).map_err(under(name)));
        let parts: Vec<Part> = parts.collect::<Result<_, _>>()?;
        if let Some(extra) = parts.get(MOST_PARTS) {
            return Err(SettingsError::new(
                &extra.name,
                format!("a route has at most {MOST_PARTS} parts"),
            ));
        }

        let mut order = Vec::new();
        while let Some(waiting) = (0..parts.len()).find(|part| !order.contains(part)) {
            let ready = (waiting..parts.len()).find(|part| {
                !order.contains(part) && parts[*part].needs().all(|other| order.contains(&other))
            });
            order.push(
                ready
                    .ok_or("waits on parts that use each other's fields in a circle")
                    .map_err(at(&parts[waiting].name))?,
            );
        }
        Ok(Self { parts, order })
    }
}
