//! Runs a scenario's flows.

use std::{io::Write, ops::RangeInclusive, time::Duration};

use bytes::Bytes;
use http::header::COOKIE;

use super::{
    checks::{Checks, LARGEST_BODY},
    cookies::Jar,
    values::{Data, Hole, Values},
};
use crate::{
    FailureKind, Request, Value,
    http::{Keep, RequestTemplate},
    load::turn::{Flows, Turn},
};

pub(crate) struct Script {
    pub(super) flows: Vec<Flow>,
    /// The flows take turns in this order, which spreads each evenly, so shares are exact.
    pub(super) order: Vec<usize>,
    pub(super) data: Vec<Data>,
    /// Steps with the same name share their statistics.
    pub(super) step_names: Vec<String>,
    /// The scheme, host and port, as a whole URL starts.
    pub(super) origin: String,
    /// Prints each request on standard error.
    pub verbose: bool,
}

pub(super) struct Flow {
    pub steps: Vec<Step>,
    pub captures: usize,
    /// The data files from which it takes a row.
    pub files: Vec<usize>,
}

pub(super) struct Step {
    /// Its place among the names.
    pub name: usize,
    pub request: RequestTemplate<Hole>,
    /// Present if the whole path is one captured value, such as a `Location`.
    pub link: Option<usize>,
    pub raw_body: Option<Bytes>,
    pub checks: Checks,
    pub think: RangeInclusive<Duration>,
}

#[derive(Default)]
pub(crate) struct State {
    request: Request,
    values: Values,
    jar: Jar,
}

impl Script {
    pub(crate) fn step_names(&self) -> &[String] {
        &self.step_names
    }

    /// The most time that a flow spends thinking, and the most steps that one has.
    pub(crate) fn longest_flow(&self) -> (Duration, usize) {
        let thinking = |flow: &Flow| flow.steps.iter().map(|step| *step.think.end()).sum();
        let steps = self.flows.iter().map(|flow| flow.steps.len()).max();
        (self.flows.iter().map(thinking).max().unwrap_or_default(), steps.unwrap_or(1))
    }

    fn render(&self, step: &Step, State { request, values, jar }: &mut State) {
        step.request.render(request, |hole| values.get(hole, &self.data));
        request.raw_body.clone_from(&step.raw_body);
        if let Some(place) = step.link {
            let link = values.captured[place].text();
            // A link to another server stays a path on this one, and fails there.
            let target =
                link.strip_prefix(&self.origin).filter(|it| it.starts_with('/')).unwrap_or(&link);
            request.target = format!("/{}", target.trim_start_matches('/'));
        }
        let own = request.headers.iter().position(|(name, _)| name == COOKIE);
        let mut cookies = own.map(|place| request.headers.remove(place).1).unwrap_or_default();
        jar.write(&request.target, &mut cookies);
        request.headers.extend((!cookies.is_empty()).then_some((COOKIE, cookies)));
    }
}

impl Flows for Script {
    type State = State;

    fn steps(&self) -> &[String] {
        &self.step_names
    }

    async fn run(&self, sequence: u64, state: &mut State, turn: &mut Turn<'_>) {
        let flow = &self.flows[self.order[(sequence % self.order.len() as u64) as usize]];
        state.jar.clear();
        state.values.sequence = sequence;
        state.values.captured.resize(flow.captures, Value::Null);
        state.values.rows.resize(self.data.len(), 0);
        for file in &flow.files {
            state.values.rows[*file] = self.data[*file].next_row();
        }
        let has_jar = flow.steps.len() > 1 || flow.captures > 0;
        for step in &flow.steps {
            self.render(step, state);
            let State { request, values, jar } = state;
            let keep =
                if step.checks.needs_body() { Keep::up_to(LARGEST_BODY) } else { Keep::NOTHING };
            let judge = |response: crate::Response| {
                if has_jar {
                    jar.store(&request.target, &response.headers);
                }
                step.checks.apply(response, values, &self.data, jar)
            };
            // Later steps would fail for want of what this one was to give.
            if !turn.send(self, step.name, request, keep, judge).await {
                return;
            }
            let (shortest, longest) = (*step.think.start(), *step.think.end());
            let extra = if longest > shortest {
                (longest - shortest).mul_f64(fastrand::f64())
            } else {
                Duration::ZERO
            };
            if !turn.pause(shortest + extra).await {
                return;
            }
        }
    }

    fn observe(&self, request: &Request, outcome: Result<u16, FailureKind>, latency: Duration) {
        if self.verbose {
            let Request { method, target, body, .. } = request;
            let outcome =
                outcome.map_or_else(|kind| kind.name().into(), |status| status.to_string());
            let line = format!("{method} {target} {body} -> {outcome} in {latency:.1?}\n");
            _ = std::io::stderr().write_all(line.as_bytes());
        }
    }
}
