use chassis::{Background, StartError};
use tax_service::Profile;
use testkit::{Http, Upstream, tempdir};

use crate::{healthy, start};

fn with_file(text: &str, variables: &[(&str, &str)]) -> Result<Background, StartError> {
    let folder = tempdir().expect("a folder");
    std::fs::write(folder.path().join("config.prod.yaml"), text).expect("a file");
    start(Profile::Prod, folder.path(), variables)
}

#[test]
fn a_variable_goes_over_the_file_which_goes_over_the_built_in_one() {
    let api = Upstream::start(healthy);
    let file =
        format!("\u{feff}defaultYear: 2020\r\n\r\ntaxCalculator:\r\n  baseUrl: {}/\r\n", api.url());
    for (variable, path) in [("", "/tax-year/2020"), ("2021", "/tax-year/2021")] {
        let service = with_file(&file, &[("TAXAPP_DEFAULTYEAR", variable)]).unwrap();
        Http::new(service.address()).get("/income-salary?salary=1");
        assert_eq!(api.seen().pop().unwrap().target, path);
    }
}

#[test]
fn a_file_with_no_settings_changes_nothing() {
    for text in ["", "# nothing yet\n", "circuitBreaker:\n"] {
        assert!(with_file(text, &[]).is_ok(), "{text:?}");
    }
}

#[test]
fn a_bad_or_unknown_setting_stops_the_start_and_is_named() {
    for (file, variable, named) in [
        ("circuitBreaker: {failureRation: 1}", ("", ""), "failureRation"),
        ("circuitBreaker: {failureRatio: 50}", ("", ""), "circuitBreaker.failureRatio"),
        ("circuitBreaker: {timeout: 0}", ("", ""), "circuitBreaker.timeout"),
        ("taxCalculator: {baseUrl: 'localhost:5001'}", ("", ""), "baseUrl"),
        ("defaultYear: 22", ("", ""), "defaultYear"),
        ("logging: {level: loud}", ("", ""), "level"),
        ("", ("TAXAPP_CIRCUITBREAKERENABLED", "maybe"), "TAXAPP_CIRCUITBREAKERENABLED"),
        ("", ("TAXAPP_TAXCALCULATOR_CACHETTL", "soon"), "TAXAPP_TAXCALCULATOR_CACHETTL"),
    ] {
        let error = with_file(file, &[variable]).err().unwrap().to_string();
        assert!(error.contains(named), "{error}");
    }
}
