//! The two scenarios that the command offers.

use std::{fmt::Write, ops::RangeInclusive, time::Duration};

use http::{Method, header::CONTENT_TYPE};

use super::Scenario;
use crate::{FailureKind, Request, Value, http::RequestTemplate};

#[derive(Clone, Debug)]
enum Hole {
    Sequence,
    Random(RangeInclusive<i64>),
    Uuid,
}

/// One request, in which `{seq}`, `{random}`, `{random:LOW-HIGH}` and `{uuid}` change each time.
pub(crate) struct Templated {
    template: RequestTemplate<Hole>,
    constant: bool,
}

impl Templated {
    pub(crate) fn new(
        method: Method,
        target: &str,
        headers: &[(String, String)],
        body: Option<&str>,
    ) -> Result<Self, String> {
        let resolve = |name: &str| match name {
            "seq" => Some(Hole::Sequence),
            "uuid" => Some(Hole::Uuid),
            // The largest integer that every JSON reader holds exactly.
            "random" => Some(Hole::Random(0..=(1 << 53) - 1)),
            _ => {
                let (low, high) = name.strip_prefix("random:")?.split_once('-')?;
                Some(low.parse().ok()?..=high.parse().ok()?)
                    .filter(|range| !range.is_empty())
                    .map(Hole::Random)
            }
        };
        let template = RequestTemplate::parse(method, target, headers, body, resolve)?;
        Ok(Self { constant: template.holes().count() == 0, template })
    }
}

impl Scenario for Templated {
    fn fill(&self, sequence: u64, request: &mut Request) {
        if self.constant && !request.target.is_empty() {
            return;
        }
        self.template.render(request, |hole| match hole {
            Hole::Sequence => Value::Integer(sequence.cast_signed()),
            Hole::Random(range) => Value::Integer(fastrand::i64(range.clone())),
            Hole::Uuid => {
                let random = uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes());
                Value::Text(random.into_uuid().to_string())
            }
        });
    }
}

/// Random salaries and years for the tax service, as GETs and form POSTs.
pub(crate) struct Tax {
    pub path: String,
    pub get_percent: u64,
    pub salaries: RangeInclusive<u64>,
    pub years: RangeInclusive<u16>,
    pub verbose: bool,
}

impl Scenario for Tax {
    fn fill(&self, sequence: u64, request: &mut Request) {
        // Counted and not drawn, so that the share is exact at every point of the test.
        let gets_before = |sequence: u64| (sequence * self.get_percent + 50) / 100;
        let is_get = gets_before(sequence + 1) > gets_before(sequence);
        request.target.clone_from(&self.path);
        request.headers.clear();
        request.body.clear();
        let fields = if is_get {
            request.method = Method::GET;
            request.target.push('?');
            &mut request.target
        } else {
            request.method = Method::POST;
            request.headers.push((CONTENT_TYPE, "application/x-www-form-urlencoded".into()));
            &mut request.body
        };
        _ = write!(
            fields,
            "salary={}&year={}",
            fastrand::u64(self.salaries.clone()),
            fastrand::u16(self.years.clone())
        );
    }

    fn observe(&self, request: &Request, outcome: Result<u16, FailureKind>, latency: Duration) {
        if self.verbose {
            let Request { method, target, body, .. } = request;
            let outcome =
                outcome.map_or_else(|kind| kind.name().into(), |status| status.to_string());
            let line = format!("{method} {target} {body} -> {outcome} in {latency:.1?}\n");
            _ = std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes());
        }
    }
}
