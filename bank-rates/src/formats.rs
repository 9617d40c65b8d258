//! The two ways to write a table: the European Central Bank's XML, and YAML.

use std::fmt;

use jiff::civil::Date;
use money::Currency;
use serde::{Deserialize, Deserializer, de};

use crate::table::{Table, TableError};

/// `changed` stands in for a date that a YAML table leaves out.
pub(crate) fn parse(text: &str, changed: Date) -> Result<Table, TableError> {
    let text = text.trim_start_matches('\u{feff}');
    match text.trim_start() {
        xml if xml.starts_with('<') => parse_ecb(xml),
        _ => parse_yaml(text, changed),
    }
}

fn parse_date(text: &str) -> Result<Date, TableError> {
    text.trim().parse().map_err(|_| TableError::Date(text.into()))
}

/// The bank's history files have the same shape with many days; the latest one is used.
fn parse_ecb(text: &str) -> Result<Table, TableError> {
    let syntax = |why: &dyn fmt::Display| TableError::Syntax(format!("not the ECB's XML: {why}"));
    let document = roxmltree::Document::parse(text).map_err(|why| syntax(&why))?;
    let days = document.descendants().filter(|node| node.has_tag_name("Cube"));
    let latest = days.filter_map(|day| Some((day.attribute("time")?, day))).max_by_key(|day| day.0);
    let (date, day) = latest.ok_or_else(|| syntax(&"no Cube has a time"))?;
    let mut rates = Vec::new();
    for quote in day.children().filter(roxmltree::Node::is_element) {
        let attributes = quote.attribute("currency").zip(quote.attribute("rate"));
        let (code, rate) =
            attributes.ok_or_else(|| syntax(&"a Cube lacks a currency or a rate"))?;
        // A currency newer than this program must not take the others down with it.
        match code.trim().parse() {
            Ok(currency) => rates.push((currency, rate)),
            Err(unknown) => log::warn!("leaving out a rate: {unknown}"),
        }
    }
    Table::new(Currency::EUR, parse_date(date)?, rates)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `base` and `rates`")]
struct YamlTable {
    base: String,
    date: Option<String>,
    rates: Listed,
}

fn parse_yaml(text: &str, changed: Date) -> Result<Table, TableError> {
    let table = chassis::settings::parse_yaml::<YamlTable>("", text);
    let YamlTable { base, date, rates } =
        table.map_err(|error| TableError::Syntax(error.reason))?;
    let rates = rates.0.iter().map(|(code, rate)| Ok((code.trim().parse()?, rate.as_str())));
    let rates = rates.collect::<Result<Vec<_>, TableError>>()?;
    Table::new(base.trim().parse()?, date.as_deref().map_or(Ok(changed), parse_date)?, rates)
}

/// A mapping as written: a map type would hide a repeated key, and a float would round a rate.
struct Listed(Vec<(String, String)>);

impl<'de> Deserialize<'de> for Listed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> de::Visitor<'de> for Listed {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("lines such as `USD: 1.10`")
    }

    fn visit_map<A: de::MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;

    const CHANGED: Date = date(2027, 3, 4);

    #[test]
    fn both_formats_give_the_same_table_however_they_were_saved() {
        let expected =
            Table::new(Currency::EUR, date(2027, 1, 4), [(Currency::USD, "1.1")]).unwrap();
        for text in [
            "base: EUR\ndate: 2027-01-04\nrates:\n  USD: 1.1\n",
            "\u{feff}\r\nbase: eur\r\ndate: '2027-01-04'\r\nrates: {usd: \"1.10\", EUR: 1}\r\n",
            r#"{"base":"EUR","date":"2027-01-04","rates":{"USD":1.1}}"#,
            "\u{feff}\r\n<?xml version='1.0'?><g:Envelope xmlns:g='urn:g' xmlns='urn:rates'><Cube>
               <Cube time='2027-01-03'><Cube currency='USD' rate='9'/></Cube>
               <Cube time='2027-01-04'><Cube currency='USD' rate='1.1000'/>
                 <Cube currency='QQQ' rate='2'/></Cube></Cube></g:Envelope>",
        ] {
            assert_eq!(parse(text, CHANGED).unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn a_yaml_rate_keeps_digits_that_a_float_would_lose() {
        let table = parse("base: EUR\nrates: {USD: 1.123456789012345678}", CHANGED).unwrap();
        assert_eq!(table.rate(Currency::USD).unwrap().to_string(), "1.123456789012345678");
        assert_eq!(table.date, CHANGED);
    }

    #[test]
    fn a_doubtful_table_is_refused_by_its_cause() {
        for (text, cause) in [
            ("base: EUR\nrates: {USD: 1, usd: 2}", "USD is listed twice"),
            ("base: EUR\nrates:\n  USD: 1,10", "\"1,10\" for USD"),
            ("base: EUR\nrates: {USD: 0}", "for USD"),
            ("base: EUR\nrates: {UDS: 1}", "UDS"),
            ("base: EUR\nrates: {EUR: 2, USD: 1}", "is the base"),
            ("base: EUR\nrates: {}", "no rates"),
            ("base: EUR\ndate: 01/02/2027\nrates: {USD: 1}", "01/02/2027"),
            ("base: EUR\ndaet: 2027-01-02\nrates: {USD: 1}", "daet"),
            ("<html><body>Sorry</body></html>", "not the ECB's XML"),
        ] {
            let error = parse(text, CHANGED).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
