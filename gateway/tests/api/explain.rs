//! The commands that explain and check a file, with no network.

use chassis::Env;

use crate::write;

const FILE: &str = "
upstreams: {shop: {servers: ['http://shop:80/v1']}}
auth: {staff: {forward: {url: 'http://sso/check'}}}
routes:
  - {path: /*, upstream: shop}
  - {path: /admin/*, upstream: shop, rewrite: /, auth: staff}
";

fn check(yaml: &str, others: &[(&str, &str)]) -> Result<String, String> {
    let (_folder, path) = write(yaml, others);
    gateway::check(path, Env::default()).map_err(|error| error.to_string())
}

#[test]
fn explain_names_the_route_its_rivals_its_filters_and_the_url() {
    let (_folder, path) = write(FILE, &[]);
    let text =
        gateway::explain(Some(path), Env::default(), "GET https://a.test/admin/x?y", &[]).unwrap();
    for expected in ["Route: /admin/*", "is less specific", "auth: staff", "http://shop/v1/x?y"] {
        assert!(text.contains(expected), "{text}");
    }
}

#[test]
fn the_files_own_tests_must_pass() {
    let with_test =
        |path: &str| check(&format!("{FILE}tests: [{{request: GET {path}, auth: staff}}]"), &[]);
    assert!(with_test("/admin/users").unwrap().contains("1 tests passed"));
    assert!(
        with_test("/administrator").unwrap_err().contains("should get `staff`, and gets `none`")
    );
}

#[test]
fn a_route_that_can_never_match_is_reported() {
    let routes = "routes: [{path: /*, respond: {}}, {path: /a, methods: [TRACE], respond: {}}]";
    assert!(check(routes, &[]).unwrap().contains("can never match"));
    assert!(!check(FILE, &[]).unwrap().contains("warning"));
}

#[test]
fn an_included_file_adds_routes_and_its_errors_name_it_and_the_line() {
    let main = format!("include: '*.routes.yaml'{FILE}");
    let included =
        "routes:\n  - &cart {path: /cart, upstream: shop}\n  - {<<: *cart, path: /pay}\n";
    assert!(check(&main, &[("a.routes.yaml", included)]).unwrap().contains("4 routes"));
    let broken = format!("{included}  - {{path: /x, upstream: typo}}\n");
    let error = check(&main, &[("a.routes.yaml", &broken)]).unwrap_err();
    assert!(
        error.contains("a.routes.yaml") && error.contains("line 4") && error.contains("typo"),
        "{error}"
    );
}

#[test]
fn a_guard_that_could_not_do_its_job_is_refused() {
    for (keys, cause) in [
        ("auth: staff, require: {claims: {groups: staff}}", "`jwt` scheme"),
        ("auth: staff, rate_limit: {per_hour: 1, by: subject}", "copy_headers"),
        ("allow: ", "allow"),
    ] {
        let error =
            check(&format!("{FILE}  - {{path: /x, upstream: shop, {keys}}}"), &[]).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}
