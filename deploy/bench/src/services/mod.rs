//! Every service, through the interface that users call.

mod endpoints;
mod jokes;
mod large_search;
mod overload;
mod start_up;

use testkit::Stack;

use crate::report::Report;
use crate::rig::built;

/// Runs the parts whose name, or whose endpoint's, holds `only`.
pub(crate) fn run(report: &mut Report, only: &str) {
    endpoints::run(report, only);
    let parts = [
        ("large-search", large_search::run as fn(&mut Report)),
        ("jokes", jokes::run),
        ("overload", overload::run),
        ("start-up", start_up::run),
    ];
    parts.into_iter().filter(|(name, _)| name.contains(only)).for_each(|(_, run)| run(report));
}

/// With a bucket that the router's benchmarks cannot empty.
fn stack(variables: &[(&str, &str)]) -> Stack {
    let roomy = [("TOKENS", "1000000000"), ("REQUESTS", "1000000000")];
    Stack::start(built("breakwater"), &[&roomy, variables].concat())
}
