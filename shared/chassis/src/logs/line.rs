use std::io::{self, Write};
use std::time::SystemTime;

use client::Context;
use serde::Serialize;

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
}

pub(super) fn write(
    out: &mut impl Write,
    encoding: Encoding,
    service: &str,
    record: &log::Record<'_>,
) -> io::Result<()> {
    let context = Context::current();
    let line = Line {
        timestamp: humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
        level: record.level().as_str(),
        service,
        target: record.target(),
        message: record.args().to_string(),
        request_id: context.as_ref().and_then(|context| context.request_id().to_str().ok()),
        trace_id: context.as_ref().map(|context| context.trace_id().to_string()),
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
