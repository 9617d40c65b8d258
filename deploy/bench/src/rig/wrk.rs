//! Closed-loop load from wrk, on one thread.

use serde::Deserialize;

use super::{LOAD_CORE, pinned};

/// Makes wrk end with one line of JSON.
const SUMMARY: &str = r#"
done = function(run)
  local e = run.errors
  io.write(string.format('\n{"requests":%d,"seconds":%f,"failures":%d}\n',
    run.requests, run.duration / 1e6, e.connect + e.read + e.write + e.status + e.timeout))
end
"#;

pub(crate) struct Wrk {
    pub(crate) url: String,
    pub(crate) connections: u32,
    pub(crate) seconds: u32,
    /// Lua that sets `wrk.method`, `wrk.body` or `request`.
    pub(crate) script: String,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Summary {
    pub(crate) requests: u64,
    pub(crate) seconds: f64,
    /// Socket errors, timeouts, and statuses of 400 and up.
    pub(crate) failures: u64,
}

impl Wrk {
    /// GETs on 64 connections for 2 seconds.
    pub(crate) fn new(url: String) -> Self {
        Self { url, connections: 64, seconds: 2, script: String::new() }
    }

    pub(crate) fn run(&self) -> Summary {
        let folder = testkit::tempdir().expect("a folder for the script");
        let script = folder.path().join("load.lua");
        std::fs::write(&script, [&self.script, SUMMARY].join("\n")).expect("the script is written");
        let output = pinned(LOAD_CORE, "wrk")
            .args([
                "-t1",
                "--timeout",
                "10s",
                &format!("-c{}", self.connections),
                &format!("-d{}s", self.seconds),
            ])
            .arg("-s")
            .args([script.as_os_str(), self.url.as_ref()])
            .output()
            .expect("taskset on PATH");
        let printed = String::from_utf8_lossy(&output.stdout);
        // wrk reports a broken script there, and then runs without it.
        assert!(output.stderr.is_empty(), "wrk: {}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_str(printed.lines().last().unwrap_or_default()).expect("wrk's summary")
    }

    /// Like `run`, for a figure that only counts if every request succeeded.
    pub(crate) fn run_clean(&self) -> Summary {
        let summary = self.run();
        assert!(summary.failures == 0 && summary.requests > 0, "{}: {summary:?}", self.url);
        summary
    }
}
