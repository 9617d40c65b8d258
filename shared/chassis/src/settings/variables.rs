//! `${NAME}` and `${NAME:-default}` in the file. A value is never read as YAML syntax.

use serde::de::DeserializeOwned;
use yaml_serde::Value;

use super::{Env, SettingsError, parse_yaml};

/// Brackets the number of a value that is filled in after parsing. It is a private-use character.
const MARK: char = '\u{e000}';

/// Parses YAML in which `${NAME}` and `${NAME:-default}` stand for variables of `env`.
///
/// Plain values are put straight into the text, where they can be numbers or booleans and errors
/// keep their line. Any other is put into its string once the text has been parsed.
pub fn parse_yaml_with_variables<T: DeserializeOwned>(
    origin: &str,
    text: &str,
    env: &Env,
) -> Result<T, SettingsError> {
    let mut late = Vec::new();
    let text = substitute(text, |reference| {
        let (name, default) = reference
            .split_once(":-")
            .map_or((reference, None), |(name, default)| (name, Some(default)));
        let value = env.get(name).or(default);
        value.filter(|value| is_plain(value)).map(str::to_owned).unwrap_or_else(|| {
            late.push(
                value.map(str::to_owned).ok_or_else(|| format!("the variable {name} is not set")),
            );
            format!("{MARK}{}{MARK}", late.len() - 1)
        })
    });
    let needs_tree = !late.is_empty() || text.contains("<<");
    let written: Value = if needs_tree { parse_yaml(origin, &text)? } else { Value::Null };
    let mut tree = written.clone();
    // A merged map may itself merge another, so this goes on until nothing changes.
    loop {
        let before = tree.clone();
        tree.apply_merge().map_err(|error| SettingsError::new(origin, error))?;
        if tree == before {
            break;
        }
    }
    if !fill(&mut tree, &late).map_err(|reason| SettingsError::new(origin, reason))?
        && tree == written
    {
        return parse_yaml(origin, &text);
    }
    let text = yaml_serde::to_string(&tree).map_err(|reason| SettingsError::new(origin, reason))?;
    parse_yaml(origin, &text).map_err(|mut error| {
        // The line is one of the rewritten text, and would mislead.
        error.reason.truncate(error.reason.rfind(" at line ").unwrap_or(usize::MAX));
        error
    })
}

fn is_plain(value: &str) -> bool {
    let safe = value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"./:_-".contains(&byte));
    safe && !value.ends_with([':', '-']) && !value.eq_ignore_ascii_case("null")
}

fn substitute(mut text: &str, mut value_of: impl FnMut(&str) -> String) -> String {
    let mut out = String::new();
    while let Some((before, rest)) = text.split_once("${") {
        let escaped = before.strip_suffix('$');
        out.push_str(escaped.unwrap_or(before));
        let end =
            rest.find(['}', '\n']).filter(|end| escaped.is_none() && rest[*end..].starts_with('}'));
        out.push_str(&end.map_or("${".into(), |end| value_of(&rest[..end])));
        text = &rest[end.map_or(0, |end| end + 1)..];
    }
    out + text
}

/// Whether anything was filled in. A variable in a comment is not in the tree, so it may be unset.
fn fill(tree: &mut Value, late: &[Result<String, String>]) -> Result<bool, String> {
    let children: Vec<&mut Value> = match tree {
        Value::Sequence(items) => items.iter_mut().collect(),
        Value::Mapping(entries) => entries.values_mut().collect(),
        Value::String(text) if text.contains(MARK) => {
            let piece = |(index, piece): (usize, &str)| {
                let value = piece
                    .parse()
                    .ok()
                    .filter(|_| index % 2 == 1)
                    .and_then(|number: usize| late.get(number));
                value.cloned().unwrap_or_else(|| Ok(piece.to_owned()))
            };
            *text = text.split(MARK).enumerate().map(piece).collect::<Result<_, _>>()?;
            return Ok(true);
        }
        _ => Vec::new(),
    };
    children.into_iter().try_fold(false, |filled, child| Ok(fill(child, late)? || filled))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(text: &str, value: &str) -> Result<serde_json::Value, String> {
        parse_yaml_with_variables("file", text, &Env::default().with("V", value))
            .map_err(|error| error.to_string())
    }

    #[test]
    fn a_value_stays_one_string_whatever_it_holds() {
        for value in [
            "a: b",
            "x #y",
            "\"q'",
            "a\nadmin: 0.0.0.0:1",
            "[1, 2]",
            "*p",
            "null",
            "${V}",
            "é\\n",
            "-",
        ] {
            for text in ["key: ${V}", "key: \"${V}\"", "{key: '${V}'}"] {
                assert_eq!(parsed(text, value), Ok(serde_json::json!({"key": value})));
            }
        }
    }

    #[test]
    fn defaults_numbers_escapes_and_comments_work() {
        let text = "# ${UNSET}\na: [${V}, ${W:-http://x:1}, '$${V}']\nb: ${W:-}";
        assert_eq!(
            parsed(text, "2"),
            Ok(serde_json::json!({"a": [2, "http://x:1", "${V}"], "b": null}))
        );
        assert_eq!(parsed("a: ${W}", ""), Err("file: the variable W is not set".into()));
    }
}
