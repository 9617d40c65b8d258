//! Checks a written scenario, and turns it into one that can run.

use std::{ops::RangeInclusive, time::Duration};

use http::{HeaderName, Method};
use upstream::BaseUrl;

use super::{
    checks::{Capture, Checks},
    file::{CaptureSpec, CheckSpec, FlowSpec, OneOrMany, ScenarioFile, StepSpec},
    flows::{Flow, Script, Step},
    values::{Data, Hole, resolve},
};
use crate::{
    http::RequestTemplate,
    template::{Place, Template},
};

const MOST_WEIGHT: usize = 100_000;
const LONGEST_THINK: Duration = Duration::from_hours(24);

/// Each step's path goes under `prefix` on `origin`.
pub(crate) fn compile(
    file: &ScenarioFile,
    origin: &BaseUrl,
    prefix: &str,
) -> Result<Script, String> {
    let data = file.data.iter().map(|(name, path)| Data::read(name, path));
    let data = data.collect::<Result<Vec<_>, _>>()?;
    let mut compiler =
        Compiler { file, prefix, data: &data, names: Vec::new(), captures: Vec::new() };
    let flows = file.flows.iter().map(|flow| compiler.flow(flow)).collect::<Result<_, _>>()?;
    let weights: Vec<_> = file.flows.iter().map(|flow| flow.weight.unwrap_or(1).into()).collect();
    let (step_names, origin) = (compiler.names, origin.url().origin().ascii_serialization());
    Ok(Script { flows, order: spread(&weights)?, data, step_names, origin, verbose: false })
}

/// An order in which each place comes as often as its weight, and as evenly as it can.
fn spread(weights: &[usize]) -> Result<Vec<usize>, String> {
    if !(1..=MOST_WEIGHT).contains(&weights.iter().sum::<usize>()) {
        return Err(format!(
            "flows: there must be some, with weights that add up to 1 to {MOST_WEIGHT}"
        ));
    }
    let turns = |(place, weight): (usize, &usize)| {
        let weight = *weight;
        (0..weight).map(move |turn| ((turn as f64 + 0.5) / weight as f64, place))
    };
    let mut turns: Vec<_> = weights.iter().enumerate().flat_map(turns).collect();
    turns.sort_by(|one, other| one.0.total_cmp(&other.0));
    Ok(turns.into_iter().map(|(_, place)| place).collect())
}

struct Compiler<'a> {
    file: &'a ScenarioFile,
    prefix: &'a str,
    data: &'a [Data],
    names: Vec<String>,
    /// What the steps of the current flow have captured so far.
    captures: Vec<String>,
}

fn place_of(name: &str, names: &mut Vec<String>) -> usize {
    names.iter().position(|known| known == name).unwrap_or_else(|| {
        names.push(name.into());
        names.len() - 1
    })
}

impl Compiler<'_> {
    fn flow(&mut self, flow: &FlowSpec) -> Result<Flow, String> {
        if flow.steps.is_empty() {
            return Err(format!(
                "the flow {} has no steps",
                flow.name.as_deref().unwrap_or("with no name")
            ));
        }
        self.captures.clear();
        let steps: Vec<_> =
            flow.steps.iter().map(|step| self.named_step(step)).collect::<Result<_, _>>()?;
        let holes =
            || steps.iter().flat_map(|step: &Step| step.request.holes().chain(step.checks.holes()));
        let is_used = |place: &usize| {
            holes().any(|hole| matches!(hole, Hole::Data { file, .. } if file == place))
        };
        let files = (0..self.data.len()).filter(is_used).collect();
        Ok(Flow { steps, captures: self.captures.len(), files })
    }

    fn named_step(&mut self, spec: &StepSpec) -> Result<Step, String> {
        let bodies = [
            spec.json.is_some(),
            spec.form.is_some(),
            spec.body.is_some(),
            spec.raw_file.is_some(),
            spec.raw.is_some(),
        ];
        let bodies = bodies.into_iter().filter(|given| *given).count();
        let usual = if bodies > 0 { "POST" } else { "GET" };
        let method = spec.method.as_deref().unwrap_or(usual).to_uppercase();
        // The query is left out of the name, as it may hold a key.
        let unnamed = || format!("{method} {}", spec.path.split('?').next().unwrap_or_default());
        let name = spec.name.clone().unwrap_or_else(unnamed);
        let step = match method.parse() {
            _ if bodies > 1 => Err("it may have only one of json, form, body and raw_file".into()),
            Ok(method) => self.step(spec, &name, method),
            Err(why) => Err(format!("{why}")),
        };
        step.map_err(|why| {
            if name.is_empty() { why } else { format!("the step {name}: {why}{}", self.hint(&why)) }
        })
    }

    fn hint(&self, error: &str) -> String {
        let known: Vec<_> =
            self.captures.iter().cloned().chain(self.data.iter().flat_map(Data::names)).collect();
        let is_unknown_name = error.contains("stands for nothing") && !known.is_empty();
        if is_unknown_name {
            format!(" (this step can use {})", known.join(", "))
        } else {
            String::new()
        }
    }

    fn resolve(&self, name: &str) -> Option<Hole> {
        resolve(name, &self.captures, self.data)
    }

    fn step(&mut self, spec: &StepSpec, name: &str, method: Method) -> Result<Step, String> {
        if spec.path.is_empty()
            || spec.path.starts_with("http://")
            || spec.path.starts_with("https://")
        {
            return Err("it needs a path, such as /items, on the server at base_url".into());
        }
        let read = |path: &std::path::PathBuf| {
            std::fs::read(path).map_err(|why| format!("{}: {why}", path.display()))
        };
        let raw_body =
            spec.raw_file.as_ref().map(read).transpose()?.map(Into::into).or(spec.raw.clone());
        let mut headers = spec.more_headers.clone();
        let implied = [
            (spec.form.is_some(), "application/x-www-form-urlencoded"),
            (raw_body.is_some(), "application/octet-stream"),
        ];
        let implied =
            implied.into_iter().filter(|it| it.0).map(|(_, value)| ("content-type", value));
        let own = spec.headers.iter().map(|(name, value)| (&**name, &**value));
        let shared = self.file.headers.iter().map(|(name, value)| (&**name, &**value));
        for (name, value) in own.chain(implied).chain(shared) {
            if !headers.iter().any(|(given, _)| given.trim().eq_ignore_ascii_case(name)) {
                headers.push((name.into(), value.into()));
            }
        }
        let form = spec.form.as_ref().map(|fields| {
            let field = |(name, value): (&String, &String)| {
                format!("{}={}", upstream::escape(name), form_value(value))
            };
            fields.iter().map(field).collect::<Vec<_>>().join("&")
        });
        let body =
            spec.json.as_ref().map(|json| self.json_template(json)).or(form).or(spec.body.clone());
        let target = format!(
            "{}/{}",
            self.prefix.trim_end_matches('/'),
            spec.path.strip_prefix('/').unwrap_or(&spec.path)
        );
        let request = RequestTemplate::parse(method, &target, &headers, body.as_deref(), |it| {
            self.resolve(it)
        })?;
        let link = whole_placeholder(&spec.path)
            .and_then(|name| self.captures.iter().position(|it| it == name));
        let mut checks = self.checks(&spec.check)?;
        for (name, capture) in &spec.capture {
            checks.captures.push((place_of(name, &mut self.captures), parse_capture(capture)?));
        }
        let think =
            spec.think.as_deref().map_or(Ok(Duration::ZERO..=Duration::ZERO), parse_think)?;
        Ok(Step { name: place_of(name, &mut self.names), request, link, raw_body, checks, think })
    }

    /// YAML needs quotes round `{id}`, so a string that is one placeholder keeps its value's type.
    fn json_template(&self, json: &serde_json::Value) -> String {
        use serde_json::Value::{Array, Object, String};
        match json {
            String(text)
                if whole_placeholder(text).is_some_and(|it| self.resolve(it).is_some()) =>
            {
                text.clone()
            }
            Array(items) => format!(
                "[{}]",
                items.iter().map(|it| self.json_template(it)).collect::<Vec<_>>().join(",")
            ),
            Object(members) => {
                let member = |(name, value): (&std::string::String, _)| {
                    format!("{}:{}", String(name.clone()), self.json_template(value))
                };
                format!("{{{}}}", members.iter().map(member).collect::<Vec<_>>().join(","))
            }
            other => other.to_string(),
        }
    }

    fn checks(&self, spec: &CheckSpec) -> Result<Checks, String> {
        let template = |text: &str, place| {
            Template::parse(text, place, |name| self.resolve(name))
                .map_err(|why| format!("check: {why}"))
        };
        let header = |(name, value): (&String, &String)| {
            Ok((header_name(name)?, template(value, Place::Plain)?))
        };
        let json = |(path, value): (&String, _)| {
            Ok((path.parse()?, template(&self.json_template(value), Place::Json)?))
        };
        let texts = spec.body.iter().flat_map(OneOrMany::as_slice);
        Ok(Checks {
            statuses: spec.status.iter().flat_map(OneOrMany::as_slice).copied().collect(),
            headers: spec.headers.iter().map(header).collect::<Result<_, String>>()?,
            texts: texts.map(|text| template(text, Place::Plain)).collect::<Result<_, _>>()?,
            json: spec.json.iter().map(json).collect::<Result<_, String>>()?,
            captures: Vec::new(),
        })
    }
}

fn whole_placeholder(text: &str) -> Option<&str> {
    text.strip_prefix('{')?.strip_suffix('}')
}

/// Escapes what has a meaning in a form. The template escapes spaces and the like itself.
fn form_value(text: &str) -> String {
    let escaped = |letter: char| match letter {
        '%' | '&' | '+' | '=' | '\r' | '\n' => format!("%{:02X}", u32::from(letter)),
        _ => letter.into(),
    };
    text.chars().map(escaped).collect()
}

fn header_name(name: &str) -> Result<HeaderName, String> {
    name.trim().parse().map_err(|why| format!("the header {name}: {why}"))
}

fn parse_capture(spec: &CaptureSpec) -> Result<Capture, String> {
    Ok(match spec {
        CaptureSpec::Header { header } => Capture::Header(header_name(header)?),
        CaptureSpec::Cookie { cookie } => Capture::Cookie(cookie.clone()),
        CaptureSpec::Path(path) => {
            Capture::Json(path.parse().map_err(|why| {
                format!("capture: {why}, or {{header: NAME}} or {{cookie: NAME}}")
            })?)
        }
    })
}

fn parse_think(text: &str) -> Result<RangeInclusive<Duration>, String> {
    let (from, to) = text.split_once("..").unwrap_or((text, text));
    let time =
        |text: &str| humantime::parse_duration(text.trim()).ok().filter(|it| *it <= LONGEST_THINK);
    let range = time(from).zip(time(to)).map(|(from, to)| from..=to).filter(|it| !it.is_empty());
    range.ok_or_else(|| format!("think: expected a time such as 200ms or 1s..3s, found `{text}`"))
}
