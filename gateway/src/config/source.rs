//! Reads the gateway's file, and the files that it names.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use chassis::settings::{parse_yaml_with_variables, read_text};
use chassis::{Env, SettingsError};

use super::errors::at;
use super::file::{Config, File, Fragment};
use super::location::{Document, Location};
use super::shapes::{Named, OneOrMany};

/// Where the file comes from, so that it can be read again.
pub(crate) struct Source {
    path: Option<PathBuf>,
    env: Env,
}

impl Source {
    pub(crate) fn new(path: Option<PathBuf>, env: Env) -> Self {
        Self { path, env }
    }

    pub(crate) fn name(&self) -> String {
        let built_in = || "the built-in gateway.yaml".into();
        self.path.as_ref().map_or_else(built_in, |path| path.display().to_string())
    }

    pub(crate) fn read(&self) -> Result<Config, SettingsError> {
        let built_in = || Ok(include_str!("../../gateway.yaml").to_owned());
        let text = self.path.as_deref().map_or_else(built_in, read_text)?;
        let mut file: File = parse_yaml_with_variables(&self.name(), &text, &self.env)?;
        let top = Location {
            document: Arc::new(Document { name: self.name(), text }),
            key: String::new(),
        };
        let own = Fragment {
            auth: std::mem::take(&mut file.auth),
            upstreams: std::mem::take(&mut file.upstreams),
            routes: std::mem::take(&mut file.routes),
            tests: std::mem::take(&mut file.tests),
        };
        let included = self.included(OneOrMany::of(&file.include)).map_err(top.blame())?;
        let (auth, upstreams, routes, tests) = Default::default();
        let mut config = Config { file, top: top.clone(), auth, upstreams, routes, tests };
        config.add(&top.document, own)?;
        for path in included {
            let (name, text) = (path.display().to_string(), read_text(&path)?);
            let fragment = parse_yaml_with_variables(&name, &text, &self.env)?;
            config.add(&Arc::new(Document { name, text }), fragment)?;
        }
        Ok(config)
    }

    /// A pattern may match nothing, as a folder of optional files does. A plain name must exist.
    fn included(&self, patterns: &[String]) -> Result<Vec<PathBuf>, SettingsError> {
        let folder =
            PathBuf::from(glob::Pattern::escape(&self.beside(Path::new("")).to_string_lossy()));
        // Editors leave hidden copies beside the files that they have open.
        let options =
            glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let mut paths = Vec::new();
        for pattern in patterns {
            if !pattern.contains(['*', '?', '[']) {
                paths.push(self.beside(Path::new(pattern)));
                continue;
            }
            let found = glob::glob_with(&folder.join(pattern).to_string_lossy(), options);
            for path in found.map_err(at("include"))? {
                paths.push(path.map_err(at("include"))?);
            }
        }
        let mut seen: std::collections::HashSet<_> = self.path.iter().cloned().collect();
        paths.retain(|path| seen.insert(path.clone()));
        Ok(paths)
    }

    /// A path that the gateway's file names, from that file's folder.
    pub(crate) fn beside(&self, path: &Path) -> PathBuf {
        self.path.as_deref().and_then(Path::parent).unwrap_or(Path::new("")).join(path)
    }

    /// The text of the file that `key` names, if it names one.
    pub(crate) fn read_named(
        &self,
        key: &str,
        path: Option<&Path>,
    ) -> Result<Option<String>, SettingsError> {
        path.map(|path| read_text(&self.beside(path))).transpose().map_err(at(key))
    }
}

impl Config {
    fn add(&mut self, document: &Arc<Document>, fragment: Fragment) -> Result<(), SettingsError> {
        let locate = |key: String| Location { document: document.clone(), key };
        add_named(&mut self.auth, fragment.auth, |name| locate(format!("auth.{name}")))?;
        add_named(&mut self.upstreams, fragment.upstreams, |name| {
            locate(format!("upstreams.{name}"))
        })?;
        let numbered =
            |list: &'static str| (0..).map(move |number| locate(format!("{list}[{number}]")));
        self.routes.extend(numbered("routes").zip(fragment.routes));
        self.tests.extend(numbered("tests").zip(fragment.tests));
        Ok(())
    }
}

fn add_named<T>(
    all: &mut Vec<(Location, String, T)>,
    more: Named<T>,
    locate: impl Fn(&str) -> Location,
) -> Result<(), SettingsError> {
    for (name, settings) in more.0 {
        if let Some((first, ..)) = all.iter().find(|(_, known, _)| *known == name) {
            return Err(locate(&name).error(format!("is already defined as {first}")));
        }
        all.push((locate(&name), name, settings));
    }
    Ok(())
}
