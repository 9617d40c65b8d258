//! `workload compare`, `workload merge` and `--junit`.

use std::{fs, path::PathBuf, time::Duration};

use serde_json::{Value, json};
use testkit::{Answer, TempDir, Upstream, tempdir};

use crate::{
    bench::{number, report},
    rig::{echo, workload},
};

fn save(folder: &TempDir, name: &str, report: &Value) -> PathBuf {
    let path = folder.path().join(name);
    fs::write(&path, report.to_string()).unwrap();
    path
}

#[test]
fn merged_percentiles_are_those_of_all_the_requests() {
    let (api, folder) = (Upstream::start(echo), tempdir().unwrap());
    let with_latency = |count: u64, micros: u64| {
        let (_, mut report) =
            report(&format!("tax -host {} -n {count} --threshold p99<1ms", api.url()));
        report["latency"]["histogram"] = json!([[micros, count]]);
        save(&folder, &count.to_string(), &report).display().to_string()
    };
    let (many, few) = (with_latency(96, 500), with_latency(4, 2000));
    let (status, merged) = report(&format!("merge {many} {few}"));
    let figures =
        ["/totalRequests", "/percentilesMs/p95", "/percentilesMs/p99", "/steps/GET/totalRequests"];
    assert_eq!(
        (status, figures.map(|figure| number(&merged, figure))),
        (1, [100.0, 0.5, 2.0, 50.0])
    );
    let points = merged["timeline"].as_array().unwrap().iter();
    assert_eq!(points.map(|point| number(point, "/requests")).sum::<f64>(), 100.0);
    let twice = workload().args(["merge", &many, &many]).output().unwrap();
    assert!(String::from_utf8_lossy(&twice.stderr).contains("the same report"));
}

#[test]
fn compare_fails_only_for_a_change_past_the_tolerance() {
    let api = Upstream::start(|seen| echo(seen).after(Duration::from_millis(1)));
    let (folder, (_, old)) =
        (tempdir().unwrap(), report(&format!("tax -host {} -n 20", api.url())));
    let is_worse = |pointer: &str, change: fn(f64) -> Value, tolerance: &str| {
        let mut new = old.clone();
        *new.pointer_mut(pointer).unwrap() = change(number(&old, pointer));
        let mut compare = workload();
        compare.arg("compare").arg(save(&folder, "old", &old)).arg(save(&folder, "new", &new));
        let output = compare.args(["--tolerance", tolerance]).output().unwrap();
        assert_eq!(
            output.status.success(),
            String::from_utf8_lossy(&output.stdout).contains("No worse")
        );
        !output.status.success()
    };
    assert!(is_worse("/percentilesMs/p99", |it| json!(it * 1.2), "10%"));
    assert!(!is_worse("/percentilesMs/p99", |it| json!(it * 1.2), "25%"));
    assert!(is_worse("/steps/POST/percentilesMs/p50", |it| json!(it * 2.0), "10%"));
    assert!(is_worse("/requestsPerSecond", |it| json!(it * 0.8), "10%"));
    assert!(!is_worse("/requestsPerSecond", |it| json!(it * 9.0), "10%"));
    assert!(is_worse("/failedRequests", |_| json!(1), "10%"));
}

#[test]
fn junit_and_the_page_show_each_threshold_that_was_not_met() {
    let (api, folder) =
        (Upstream::start(|seen| Answer::status([200, 500][seen.call % 2])), tempdir().unwrap());
    let [junit, page] =
        ["junit.xml", "page.html"].map(|name| folder.path().join(name).display().to_string());
    report(&format!(
        "bench {}/a&b?key=sesame -n 4 --threshold p99<1h,avg<1ns --junit {junit} --html {page}",
        api.url()
    ));
    let [junit, page] = [junit, page].map(|path| fs::read_to_string(path).unwrap());
    let document = roxmltree::Document::parse(&junit).unwrap();
    let cases = document.descendants().filter(|node| node.has_tag_name("testcase"));
    let (failed, met): (Vec<_>, Vec<_>) = cases.partition(roxmltree::Node::has_children);
    let names: Vec<_> = failed.iter().map(|case| case.attribute("name").unwrap()).collect();
    assert_eq!((names, met.len()), (vec!["errors<=0 (the default)", "avg<1ns"], 3));
    assert!(page.find("avg&lt;1ns NOT MET").unwrap() < page.find("<h2>").unwrap());
    assert!(!page.contains("sesame") && !junit.contains("sesame"));
}
