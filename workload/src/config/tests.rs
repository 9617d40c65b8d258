use super::*;
use crate::store::Location;

const LEAST: &str = "
api: {host: localhost}
provider: {select_table: rows, source: {credentials: {database: in.db}}}
writer: {insert_table: results, sink: {credentials: {database: out.db}}}
";

fn load(yaml: &str, variables: &[(&str, &str)]) -> Result<Config, String> {
    let folder = testkit::tempdir().unwrap();
    let file = folder.path().join("config.yaml");
    std::fs::write(&file, yaml).unwrap();
    Config::load(Some(&file), &variables.iter().copied().collect()).map_err(|why| why.to_string())
}

#[test]
fn variables_have_their_fixed_names() {
    for (key, name) in [
        ("mode", "RUN_MODE"),
        ("api.api_timeout", "API_TIMEOUT"),
        ("api.num_retries", "API_NUM_RETRIES"),
        ("provider.source.credentials.host", "PROVIDER_SOURCE_CREDENTIALS_HOST"),
        ("provider.continuous_mode.freshness", "CONTINUOUS_FRESHNESS"),
        ("fetcher.max_fetcher_workers", "FETCHER_MAX_WORKERS"),
        ("fetcher.circuit_breaker.max_requests", "CB_MAX_REQUESTS"),
        ("writer.correction.enable_errors_correction", "CORRECTION_ENABLE_ERRORS"),
        ("writer.correction.error_correction", "CORRECTION_ERROR_CORRECTION"),
        ("shutdown.db_save_timeout", "SHUTDOWN_DB_SAVE_TIMEOUT"),
    ] {
        assert_eq!(keys::variable(key), name);
    }
}

#[test]
fn the_environment_beats_the_file_which_beats_the_default() {
    let yaml = format!("\u{feff}{LEAST}fetcher: {{timeout: 1h30m, idle_time: 1s, rate: }}\nlog:\n");
    let variables =
        [("FETCHER_IDLE_TIME", "90s"), ("API_HEADERS", "{x-a: 007}"), ("API_PORT", "81")];
    let Config { options, request, origin, .. } =
        load(&yaml.replace('\n', "\r\n"), &variables).unwrap();
    let seconds =
        [options.idle_time, options.body_timeout, options.attempt_timeout].map(|d| d.as_secs());
    assert_eq!(seconds, [90, 5400, 180]);
    assert_eq!(request.headers, [("x-a".to_owned(), "007".to_owned())]);
    assert_eq!(origin.to_string(), "http://localhost:81/");
}

#[test]
fn a_password_of_digits_is_kept_as_written() {
    let yaml = LEAST.replace(
        "{credentials: {database: in.db}}",
        "{backend: PG, credentials: {password: 0123.10, port: '1'}}",
    );
    let SourceChoice::Table(source) = load(&yaml, &[]).unwrap().source else { panic!() };
    let Location::Postgres(server) = source.location else { panic!() };
    assert_eq!((&*server.password, server.port), ("0123.10", 1));
}

#[test]
fn a_merge_key_shares_settings_and_yields_to_those_beside_it() {
    let yaml = "
api: {host: localhost}
provider: {select_table: a, source: {backend: pg, credentials: &db {host: h, database: in}}}
writer: {insert_table: b, sink: {backend: pg, credentials: {<<: *db, database: out}}}";
    let SinkChoice::Table(sink) = load(yaml, &[]).unwrap().sink else { panic!() };
    assert_eq!(sink.location.to_string(), "postgres://h:5432/out");
}

#[test]
fn text_in_place_of_a_section_is_named_and_never_quoted() {
    let yaml = LEAST.replace("{database: in.db}", "'postgres://me:secret@db/in'");
    let error = load(&yaml, &[]).err().unwrap();
    assert!(error.contains("provider.source.credentials") && !error.contains("secret"), "{error}");
}

#[test]
fn a_bad_setting_is_refused_by_name() {
    for (extra, variable, cause) in [
        ("fetcher: {ratee: 1}", None, "`fetcher.ratee`; did you mean `fetcher.rate`?"),
        ("fetchers: {rate: 1}", None, "`fetchers` is not a section"),
        ("fetcher: {timeout: 40}", None, "fetcher.timeout: `40`"),
        ("fetcher: {rate: 1, rate: 2}", None, "`fetcher.rate` is set twice"),
        ("fetcher: {min_fetcher_workers: 9, max_fetcher_workers: 8}", None, "at most 8"),
        ("", Some(("CB_ENABLED", "maybe")), "CB_ENABLED: `maybe`"),
        ("", Some(("API_HOST", "http://a")), "API_HOST: expected a name"),
        ("", Some(("API_TYPE", "grpc")), "not one of rest"),
        ("", Some(("WRITER_SINK_CREDENTIALS_HOST", "db")), "writer.sink.backend: must be set"),
        ("log: {level: loud}", None, "log.level: expected off, error"),
        ("mode: continuous", None, "needs one table, but it reads rows in"),
    ] {
        let error = load(&format!("{LEAST}{extra}"), variable.as_slice()).err().unwrap();
        assert!(error.contains(cause), "{error}");
    }
    assert!(load("", &[]).err().unwrap().contains("api.host: must be set"));
}

#[test]
fn a_misspelt_variable_gets_a_warning_with_the_nearest_name() {
    let yaml = format!("{LEAST}log: {{level: '${{WRITER_LEVEL}}'}}");
    let variables =
        [("FETCHER_RAET", "5"), ("WRITER_LEVEL", "warn"), ("API_KEY", "k"), ("CB_ENABLED", "0")];
    let warnings = load(&yaml, &variables).unwrap().warnings;
    assert_eq!(warnings, ["FETCHER_RAET is not a setting; did you mean FETCHER_RATE?"]);
}
