//! Every setting as text under its dotted key, with the environment over the file.
//!
//! Scalars stay text until a typed read, so a quoted port and a password of digits both survive.

use std::{
    collections::BTreeSet,
    fmt::Display,
    path::{Path, PathBuf},
    str::FromStr,
    time::Duration,
};

use chassis::{Env, SettingsError, settings};

use super::yaml::{WholeFile, Written, flatten};

/// Keys, or their beginnings, whose variables are not simply the key in capitals.
const SHORTER_NAMES: [(&str, &str); 9] = [
    ("mode", "run_mode"),
    ("api.api_timeout", "api_timeout"),
    ("provider.continuous_mode.", "continuous_"),
    ("fetcher.min_fetcher_workers", "fetcher_min_workers"),
    ("fetcher.max_fetcher_workers", "fetcher_max_workers"),
    ("fetcher.circuit_breaker.", "cb_"),
    ("writer.correction.enable_errors_correction", "correction_enable_errors"),
    ("writer.correction.enable_timeouts_correction", "correction_enable_timeouts"),
    ("writer.correction.", "correction_"),
];
/// Only this program's variables start like these. Other programs use `API_`, `LOG_` and so on too.
const OWN_PREFIXES: [&str; 6] =
    ["PROVIDER_", "FETCHER_", "WRITER_", "CB_", "CORRECTION_", "CONTINUOUS_"];
/// Keeps sums of instants and periods far from overflow.
const LONGEST: Duration = Duration::from_hours(10 * 365 * 24);

pub(super) fn variable(key: &str) -> String {
    let shorter = SHORTER_NAMES
        .iter()
        .find_map(|(start, name)| Some([name, key.strip_prefix(start)?].concat()));
    shorter.as_deref().unwrap_or(key).replace('.', "_").to_uppercase()
}

pub(super) struct Keys<'a> {
    written: Written,
    /// The keys that have been read, whether or not they were set.
    known: BTreeSet<String>,
    file: Option<&'a Path>,
    file_text: String,
    env: &'a Env,
}

impl<'a> Keys<'a> {
    pub(super) fn load(file: Option<&'a Path>, env: &'a Env) -> Result<Self, SettingsError> {
        let file_text = file.map(settings::read_text).transpose()?.unwrap_or_default();
        let name = file.unwrap_or(Path::new("")).display().to_string();
        let WholeFile(written) = settings::parse_yaml_with_variables(&name, &file_text, env)?;
        Ok(Self { written, known: BTreeSet::new(), file, file_text, env })
    }

    /// Blames the variable if it is set, and otherwise the key.
    pub(super) fn error(&self, key: &str, reason: impl Display) -> SettingsError {
        let variable = variable(key);
        match self.file.filter(|_| self.env.get(&variable).is_none()) {
            Some(file) => SettingsError::new(format!("{}: {key}", file.display()), reason),
            None => SettingsError::new(variable, reason),
        }
    }

    pub(super) fn text(&mut self, key: &str) -> Option<String> {
        self.known.insert(key.into());
        let written = self.written.get(key).cloned().flatten().filter(|text| !text.is_empty());
        self.env.get(&variable(key)).map(Into::into).or(written)
    }

    pub(super) fn optional<T: FromStr<Err: Display>>(
        &mut self,
        key: &str,
    ) -> Result<Option<T>, SettingsError> {
        let parse = |text: String| text.trim().parse().map_err(|why| format!("`{text}`: {why}"));
        self.text(key).map(parse).transpose().map_err(|why| self.error(key, why))
    }

    pub(super) fn get<T: FromStr<Err: Display>>(
        &mut self,
        key: &str,
        default: T,
    ) -> Result<T, SettingsError> {
        Ok(self.optional(key)?.unwrap_or(default))
    }

    /// One of `choices`, in any letter case.
    pub(super) fn optional_choice<T: Copy>(
        &mut self,
        key: &str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>, SettingsError> {
        let Some(text) = self.text(key) else { return Ok(None) };
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
        chosen.map(|(_, value)| Some(*value)).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
            self.error(key, format!("`{text}` is not one of {}", names.join(", ")))
        })
    }

    /// The first of `choices`, unless another is given.
    pub(super) fn choice<T: Copy>(
        &mut self,
        key: &str,
        choices: &[(&str, T)],
    ) -> Result<T, SettingsError> {
        Ok(self.optional_choice(key, choices)?.unwrap_or(choices[0].1))
    }

    pub(super) fn flag(&mut self, key: &str, default: bool) -> Result<bool, SettingsError> {
        let choices = [("true", true), ("false", false), ("1", true), ("0", false)];
        Ok(self.optional_choice(key, &choices)?.unwrap_or(default))
    }

    pub(super) fn duration(
        &mut self,
        key: &str,
        default: Duration,
    ) -> Result<Duration, SettingsError> {
        let duration = *self.get::<humantime::Duration>(key, default.into())?;
        if duration > LONGEST {
            Err(self.error(key, "must be at most ten years"))
        } else {
            Ok(duration)
        }
    }

    /// A duration that cannot be zero.
    pub(super) fn period(
        &mut self,
        key: &str,
        default: Duration,
    ) -> Result<Duration, SettingsError> {
        let period = self.duration(key, default)?;
        if period.is_zero() { Err(self.error(key, "must be longer than zero")) } else { Ok(period) }
    }

    /// A number of bytes, such as `4MiB` or `500kB`.
    pub(super) fn size(&mut self, key: &str, default: usize) -> Result<usize, SettingsError> {
        let Some(size) = self.optional::<bytesize::ByteSize>(key)? else { return Ok(default) };
        let bytes = usize::try_from(size.0).ok().filter(|bytes| (1..=1 << 30).contains(bytes));
        bytes.ok_or_else(|| self.error(key, "must be from 1 byte to 1 GiB"))
    }

    /// Names with commas between them, perhaps in brackets.
    pub(super) fn list(&mut self, key: &str) -> Option<Vec<String>> {
        let text = self.text(key)?;
        Some(
            yaml_serde::from_str(&text)
                .unwrap_or_else(|_| text.split(',').map(|name| name.trim().into()).collect()),
        )
    }

    /// A path in the file is relative to the file, and one in the environment to the working folder.
    pub(super) fn path(&mut self, key: &str) -> Option<PathBuf> {
        let file = self.file.filter(|_| self.env.get(&variable(key)).is_none());
        Some(file.and_then(Path::parent).unwrap_or(Path::new("")).join(self.text(key)?))
    }

    /// The text of the file that `key` names.
    pub(super) fn file_text(&mut self, key: &str) -> Result<Option<String>, SettingsError> {
        let text = self.path(key).map(|path| settings::read_text(&path));
        text.transpose().map_err(|why| self.error(key, why))
    }

    /// A variable, written like `{a: 1, b: 2}`, replaces the file's whole map.
    pub(super) fn map(&mut self, key: &str) -> Result<Vec<(String, String)>, SettingsError> {
        let prefix = format!("{key}.");
        self.known.insert(key.into());
        let mut entries: Written =
            self.written.extract_if(.., |key, _| key.starts_with(&prefix)).collect();
        if let Some(text) = self.env.get(&variable(key)) {
            entries.clear();
            // The parser would quote the value, which may be a token.
            flatten(text, key, &mut entries)
                .map_err(|_| self.error(key, "expected a map such as {a: 1, b: 2}"))?;
        }
        let entries = entries.into_iter();
        Ok(entries
            .map(|(key, value)| (key[prefix.len()..].into(), value.unwrap_or_default()))
            .collect())
    }

    /// Refuses a key that nothing has read.
    pub(super) fn finish(&self) -> Result<(), SettingsError> {
        let file = self.file.unwrap_or(Path::new("")).display();
        let Some(key) = self.written.keys().find(|key| !self.known.contains(*key)) else {
            return Ok(());
        };
        let hint = nearest(key, self.known.iter().cloned()).filter(|(distance, _)| *distance <= 3);
        let hint = hint.map(|(_, name)| format!("; did you mean `{name}`?")).unwrap_or_default();
        Err(SettingsError::new(file, format!("unknown key `{key}`{hint}")))
    }

    /// A warning for each variable that looks like a setting but is none.
    pub(super) fn misspelt_variables(&self) -> Vec<String> {
        let warning = |(name, _): (String, String)| {
            let (distance, meant) = nearest(&name, self.known.iter().map(|key| variable(key)))?;
            let is_ours = distance <= 2 || OWN_PREFIXES.iter().any(|start| name.starts_with(start));
            let is_used = distance == 0 || self.file_text.contains(&format!("${{{name}"));
            (is_ours && !is_used).then(|| format!("{name} is not a setting; did you mean {meant}?"))
        };
        self.env.clone().into_iter().filter_map(warning).collect()
    }
}

fn nearest(name: &str, known: impl Iterator<Item = String>) -> Option<(usize, String)> {
    known.map(|known| (strsim::damerau_levenshtein(name, &known), known)).min()
}
