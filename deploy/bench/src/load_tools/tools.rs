//! Each load tool, on 64 connections for two seconds, free to use every core.

use std::process::Command;

use nix::sys::{
    resource::{UsageWho, getrusage},
    time::TimeValLike,
};

use crate::rig::built;

const K6_SCRIPT: &str = "import http from 'k6/http';
export const options = {vus: 64, duration: '2s', discardResponseBodies: true, systemTags: []};
export default function () { http.get(__ENV.URL); }
export function handleSummary({metrics}) {
  return {stdout: `${metrics.http_req_failed.values.fails} succeeded`};
}";

/// Three steps, with a capture and checks. The two scripts do the same.
const SCENARIO: &str = "flows:
  - steps:
      - {name: login, path: /login, json: {user: ann}, capture: {token: $.session.token}, check: {status: 200}}
      - {name: list, path: /items, headers: {Authorization: 'Bearer {token}'}, check: {status: 200, json: {$.ok: true}}}
      - {name: order, path: /items, json: {token: '{token}'}, check: {status: 200, json: {$.ok: true}}}";
const K6_SCENARIO: &str = "import http from 'k6/http';
import {check} from 'k6';
export const options = {vus: 64, duration: '2s', systemTags: []};
const json = {headers: {'Content-Type': 'application/json'}};
const ok = {status: r => r.status === 200}, listed = {...ok, ok: r => r.json('ok') === true};
export default function () {
  const login = http.post(`${__ENV.URL}login`, JSON.stringify({user: 'ann'}), json);
  check(login, ok);
  const token = login.json('session.token');
  check(http.get(`${__ENV.URL}items`, {headers: {Authorization: `Bearer ${token}`}}), listed);
  check(http.post(`${__ENV.URL}items`, JSON.stringify({token}), json), listed);
}
export function handleSummary({metrics}) {
  return {stdout: `${metrics.checks.values.fails ? 0 : metrics.http_req_failed.values.fails} succeeded`};
}";

#[derive(Clone, Copy, Debug)]
pub(super) enum Tool {
    Workload,
    Wrk,
    Hey,
    K6,
    WorkloadScenario,
    K6Scenario,
    /// Both have 64 streams on one connection.
    WorkloadHttp2,
    H2load,
}

pub(super) struct Cost {
    /// For each successful request, the kernel's share included.
    pub(super) cpu_micros: f64,
    pub(super) rate: f64,
}

fn micros_of_ended_children() -> f64 {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).expect("getrusage");
    (usage.user_time() + usage.system_time()).num_microseconds() as f64
}

impl Tool {
    pub(super) fn run(self, url: &str) -> Cost {
        let folder = testkit::tempdir().expect("a folder for k6");
        let script = if matches!(self, Self::K6Scenario) { K6_SCENARIO } else { K6_SCRIPT };
        std::fs::write(folder.path().join("load.js"), script).expect("k6's script");
        std::fs::write(folder.path().join("load.yaml"), SCENARIO).expect("the scenario");
        let bench =
            |flags| (built("workload"), format!("bench -c 64 -d 2s {flags}{url}"), " successful");
        // The count of successes is the word before `after`.
        let (program, arguments, after) = match self {
            Self::Workload => bench(""),
            Self::WorkloadScenario => bench("--scenario load.yaml "),
            Self::WorkloadHttp2 => bench("--http2 --threads 1 "),
            Self::H2load => ("h2load".into(), format!("-t1 -c1 -m64 -D2 {url}"), " succeeded"),
            Self::Wrk => ("wrk".into(), format!("-t1 -c64 -d2s {url}"), " requests in"),
            Self::Hey => ("hey".into(), format!("-c 64 -z 2s {url}"), " responses"),
            Self::K6 | Self::K6Scenario => {
                let offline = "--no-usage-report --address 127.0.0.1:0";
                ("k6".into(), format!("run -q {offline} -e URL={url} load.js"), " succeeded")
            }
        };
        let mut command = Command::new(program);
        let before = micros_of_ended_children();
        let output = command.args(arguments.split(' ')).current_dir(&folder).output();
        let output = output.unwrap_or_else(|error| panic!("cannot run {self:?}: {error}"));
        let printed = String::from_utf8_lossy(&output.stdout);
        let count = printed
            .split_once(after)
            .and_then(|(start, _)| start.split_whitespace().last()?.parse::<f64>().ok());
        let count =
            count.filter(|count| *count > 0.0).unwrap_or_else(|| panic!("{self:?}: {output:?}"));
        Cost { cpu_micros: (micros_of_ended_children() - before) / count, rate: count / 2.0 }
    }
}
