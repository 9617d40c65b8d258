//! OpenTelemetry's standard variables, for the ones that decide whether and where spans go.

use client::BaseUrl;
use serde::Deserialize;

use super::{Env, SettingsError, flag};

const PROTOCOL: &str = "http/protobuf";

/// Where spans are exported. The SDK reads the variables for headers and sampling itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TraceSettings {
    /// The whole URL that spans are posted to.
    pub endpoint: BaseUrl,
    /// Replaces the service's own name.
    pub service_name: Option<String>,
}

#[derive(Deserialize)]
struct Variables {
    #[serde(default, deserialize_with = "flag")]
    sdk_disabled: bool,
    traces_exporter: Option<String>,
    service_name: Option<String>,
    resource_attributes: Option<String>,
    exporter_otlp_endpoint: Option<BaseUrl>,
    exporter_otlp_traces_endpoint: Option<BaseUrl>,
    exporter_otlp_protocol: Option<String>,
    exporter_otlp_traces_protocol: Option<String>,
}

impl TraceSettings {
    /// `None` when traces are off, as they are until an endpoint is set.
    pub fn from_env(env: &Env) -> Result<Option<Self>, SettingsError> {
        let otel: Variables = env.section("OTEL_")?;
        let exporter = otel.traces_exporter.map(|name| name.to_lowercase());
        if otel.sdk_disabled || exporter.as_deref() == Some("none") {
            return Ok(None);
        }
        let under_base = otel.exporter_otlp_endpoint.map(|base| {
            let url = base.url().origin().ascii_serialization() + &base.target("/v1/traces", "");
            url.parse().map_err(|why| SettingsError::new("OTEL_EXPORTER_OTLP_ENDPOINT", why))
        });
        let Some(endpoint) = otel.exporter_otlp_traces_endpoint.or(under_base.transpose()?) else {
            return Ok(None);
        };
        let protocol = match otel.exporter_otlp_traces_protocol {
            Some(own) => ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", Some(own), PROTOCOL),
            None => ("OTEL_EXPORTER_OTLP_PROTOCOL", otel.exporter_otlp_protocol, PROTOCOL),
        };
        for (name, given, supported) in [protocol, ("OTEL_TRACES_EXPORTER", exporter, "otlp")] {
            if let Some(given) = given.filter(|given| !given.eq_ignore_ascii_case(supported)) {
                let reason = format!("`{given}` is not supported; use {supported}");
                return Err(SettingsError::new(name, reason));
            }
        }
        let named_in_attributes = || {
            let attributes = otel.resource_attributes?;
            let mut pairs = attributes.split(',').filter_map(|pair| pair.split_once('='));
            pairs.find(|(key, _)| key.trim() == "service.name").map(|(_, name)| name.trim().into())
        };
        Ok(Some(Self { endpoint, service_name: otel.service_name.or_else(named_in_attributes) }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, &str)]) -> Result<Option<String>, String> {
        let env: Env = variables.iter().copied().collect();
        let env = env.or("OTEL_EXPORTER_OTLP_ENDPOINT", "http://collector:4318/otlp/");
        let settings = TraceSettings::from_env(&env).map_err(|error| error.setting)?;
        Ok(settings.map(|it| format!("{} {:?}", it.endpoint, it.service_name)))
    }

    #[test]
    fn each_standard_variable_is_honoured_or_refused_by_name() {
        let on = |text: &str| Ok(Some(text.to_owned()));
        assert_eq!(read(&[]), on("http://collector:4318/otlp/v1/traces None"));
        let own = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "http://spans/in");
        let attributes = ("OTEL_RESOURCE_ATTRIBUTES", "team=a, service.name=till");
        assert_eq!(read(&[own, attributes]), on("http://spans/in Some(\"till\")"));
        let name = ("OTEL_SERVICE_NAME", "shop");
        assert_eq!(read(&[own, attributes, name]), on("http://spans/in Some(\"shop\")"));
        let grpc = ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc");
        assert_eq!(read(&[grpc]), Err(grpc.0.into()));
        assert!(read(&[grpc, ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", PROTOCOL)]).is_ok());
        assert_eq!(read(&[grpc, ("OTEL_SDK_DISABLED", "TRUE")]), Ok(None));
        assert_eq!(read(&[("OTEL_TRACES_EXPORTER", "none")]), Ok(None));
        assert_eq!(read(&[("OTEL_TRACES_EXPORTER", "zipkin")]), Err("OTEL_TRACES_EXPORTER".into()));
    }
}
