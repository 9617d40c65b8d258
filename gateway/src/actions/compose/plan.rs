//! A composed route's parts, checked and put in an order in which they can be started.

use std::sync::Arc;
use std::time::Duration;

use chassis::SettingsError;
use transport::MemoryBudget;

use super::json::Shape;
use crate::config::route::{CacheSettings, PartSettings};
use crate::config::{Named, at, ensure, under};
use crate::message::{Memory, Pattern, Template};
use crate::upstream::{Scope, Upstream};

const MOST_PARTS: usize = 64;

pub(in crate::actions) struct Composition {
    /// In the file's order, which is the response's.
    pub(super) parts: Vec<Part>,
    /// Each part comes after those whose fields it uses.
    pub(super) order: Vec<usize>,
    /// The route's `ttl`, if it has a cache.
    pub(super) ttl: Option<Duration>,
    pub(super) memory: MemoryBudget,
}

pub(super) struct Part {
    pub(super) name: String,
    pub(super) upstream: Arc<Upstream>,
    pub(super) target: Template<Placeholder>,
    pub(super) passes_query: bool,
    pub(super) optional: bool,
    pub(super) merges: bool,
    pub(super) shape: Shape,
    pub(super) timeout: Option<Duration>,
    pub(super) scope: Scope,
}

pub(super) struct Placeholder {
    /// As written, for errors.
    pub(super) name: String,
    pub(super) source: Source,
}

pub(super) enum Source {
    /// A position in the request's path.
    Segment(usize),
    Query(String),
    /// The number of another part, and the keys that lead into its response.
    Field(usize, Vec<String>),
}

impl Part {
    fn build(
        name: &str,
        settings: &PartSettings,
        all: &Named<PartSettings>,
        route: &str,
        pattern: &Pattern,
        upstreams: &Named<Arc<Upstream>>,
    ) -> Result<Self, SettingsError> {
        let placeholder = |name: &str| {
            let source = match name.split_once('.') {
                None => pattern.position_of(name).map(Source::Segment),
                Some((part, keys)) => match all.0.iter().position(|(known, _)| known == part) {
                    Some(part) => {
                        Some(Source::Field(part, keys.split('.').map(str::to_owned).collect()))
                    }
                    None => (part == "query").then(|| Source::Query(keys.into())),
                },
            };
            let unknown = || {
                format!(
                    "`{{{name}}}` is not in the route's path, and is neither query.NAME nor PART.FIELD"
                )
            };
            Ok(Placeholder { name: name.to_owned(), source: source.ok_or_else(unknown)? })
        };
        ensure(
            settings.pick.as_ref().is_none_or(|fields| !fields.is_empty()),
            "pick",
            "must list at least one field, or be left out",
        )?;
        let mut shape = Shape::default();
        settings.pick.iter().flatten().for_each(|path| shape.pick(path));
        settings.rename.0.iter().for_each(|(path, name)| shape.rename(path, name));
        let part = Self {
            name: name.to_owned(),
            upstream: upstreams.find(&settings.upstream).map_err(at("upstream"))?.clone(),
            target: Template::parse(&settings.path, placeholder).map_err(at("path"))?,
            passes_query: settings.pass_query,
            optional: settings.optional,
            merges: settings.merge,
            shape,
            timeout: settings.timeout.map(|timeout| timeout.0),
            scope: Scope::new("GET", &format!("{route} ({name})")),
        };
        let is_sound = part.optional || part.needs().all(|other| !all.0[other].1.optional);
        ensure(is_sound, "path", "a required part cannot use a field of an optional one")?;
        Ok(part)
    }

    pub(super) fn needs(&self) -> impl Iterator<Item = usize> {
        self.target.placeholders().filter_map(|placeholder| match placeholder.source {
            Source::Field(part, _) => Some(part),
            Source::Segment(_) | Source::Query(_) => None,
        })
    }
}

impl Composition {
    pub(in crate::actions) fn build(
        all: &Named<PartSettings>,
        route: &str,
        pattern: &Pattern,
        cache: Option<CacheSettings>,
        upstreams: &Named<Arc<Upstream>>,
        memory: &Memory,
    ) -> Result<Self, SettingsError> {
        if let Some((extra, _)) = all.0.get(MOST_PARTS) {
            return Err(SettingsError::new(
                extra,
                format!("a route has at most {MOST_PARTS} parts"),
            ));
        }
        let parts = all.0.iter().map(|(name, part)| {
            Part::build(name, part, all, route, pattern, upstreams).map_err(under(name))
        });
        let parts: Vec<Part> = parts.collect::<Result<_, _>>()?;
        let mut order = Vec::new();
        while let Some(waiting) = (0..parts.len()).find(|part| !order.contains(part)) {
            let is_ready = |part: &usize| {
                !order.contains(part) && parts[*part].needs().all(|other| order.contains(&other))
            };
            let ready = (waiting..parts.len())
                .find(is_ready)
                .ok_or("waits on parts that use each other's fields in a circle");
            order.push(ready.map_err(at(&parts[waiting].name))?);
        }
        Ok(Self { parts, order, ttl: cache.map(|cache| cache.ttl), memory: memory.buffers.clone() })
    }

    pub(in crate::actions) fn upstreams(&self) -> impl Iterator<Item = (&Arc<Upstream>, &[Scope])> {
        self.parts.iter().map(|part| (&part.upstream, std::slice::from_ref(&part.scope)))
    }
}
