use std::io::{self, Write};
use std::time::SystemTime;

use client::Context;
use log::kv;
use serde::Serialize;
use serde_json::Value;

use super::Encoding;

#[derive(Serialize)]
struct Line<'a> {
    timestamp: String,
    level: &'a str,
    service: &'a str,
    target: &'a str,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    request_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    trace_id: Option<String>,
    #[serde(flatten)]
    fields: Fields,
}

/// A record's keys and values, in their order. A value of `None` is left out.
#[derive(Default)]
struct Fields(Vec<(String, Value)>);

impl<'a> kv::VisitSource<'a> for Fields {
    fn visit_pair(&mut self, key: kv::Key<'a>, value: kv::Value<'a>) -> Result<(), kv::Error> {
        let mut converted = Converted(Value::Null);
        value.visit(&mut converted)?;
        self.0.extend(Some((key.to_string(), converted.0)).filter(|(_, value)| !value.is_null()));
        Ok(())
    }
}

impl Serialize for Fields {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

struct Converted(Value);

impl kv::VisitValue<'_> for Converted {
    fn visit_any(&mut self, value: kv::Value<'_>) -> Result<(), kv::Error> {
        let number = value.to_u64().map(Value::from).or_else(|| value.to_f64().map(Value::from));
        self.0 = number.unwrap_or_else(|| value.to_string().into());
        Ok(())
    }

    fn visit_null(&mut self) -> Result<(), kv::Error> {
        Ok(())
    }
}

pub(super) fn write(
    out: &mut impl Write,
    encoding: Encoding,
    service: &str,
    record: &log::Record<'_>,
) -> io::Result<()> {
    let context = Context::current();
    let mut fields = Fields::default();
    record.key_values().visit(&mut fields).map_err(io::Error::other)?;
    let line = Line {
        timestamp: humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
        level: record.level().as_str(),
        service,
        target: record.target(),
        message: record.args().to_string(),
        request_id: context.as_ref().and_then(|context| str::from_utf8(context.request_id()).ok()),
        trace_id: context.as_ref().and_then(|context| Some(context.trace_id()?.to_string())),
        fields,
    };
    match encoding {
        Encoding::Json => serde_json::to_writer(&mut *out, &line)?,
        Encoding::Console => write_for_console(out, &line)?,
    }
    writeln!(out)
}

fn write_for_console(out: &mut impl Write, line: &Line<'_>) -> io::Result<()> {
    write!(out, "{} {:5} {} ", line.timestamp, line.level, line.service)?;
    // A message may quote a caller, who must not be able to forge a line or drive the terminal.
    for character in line.message.chars() {
        if character.is_control() {
            write!(out, "{}", character.escape_default())?;
        } else {
            write!(out, "{character}")?;
        }
    }
    for (key, value) in &line.fields.0 {
        let is_word = |text: &&str| {
            !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'"')
        };
        match value.as_str() {
            Some(word) if is_word(&word) => write!(out, " {key}={word}")?,
            Some(text) => write!(out, " {key}={text:?}")?,
            None => write!(out, " {key}={value}")?,
        }
    }
    line.request_id.map_or(Ok(()), |id| write!(out, " request_id={id}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(encoding: Encoding) -> String {
        let mut out = Vec::new();
        let message = format_args!("one\ntwo \u{1b}[2J\"");
        write(&mut out, encoding, "shop", &log::Record::builder().args(message).build()).unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn a_message_cannot_forge_a_console_line() {
        assert!(written(Encoding::Console).ends_with("INFO  shop one\\ntwo \\u{1b}[2J\"\n"));
    }

    #[test]
    fn a_json_line_keeps_the_message_whole() {
        let line: serde_json::Value = serde_json::from_str(&written(Encoding::Json)).unwrap();
        assert_eq!(line["message"], "one\ntwo \u{1b}[2J\"");
        assert_eq!(line["service"], "shop");
    }
}
