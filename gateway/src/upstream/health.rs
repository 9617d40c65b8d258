//! The request that checks a replica's health.

use std::time::Duration;

use bytes::Bytes;
use chassis::SettingsError;
use http::header::{CONTENT_TYPE, HOST, HeaderValue, TE};
use http::{Method, Request, Uri};
use http_body_util::BodyExt;
use transport::{Connector, Protocol, RequestBody, SendOptions};
use upstream::{Fault, HealthCheck, HealthReport, Replica, Replicas};

use super::policy::ensure_path;
use crate::config::upstream::HealthCheckSettings;
use crate::config::{Period, Switch, at, ensure};
use crate::message::grpc;

const LARGEST_REPORT: usize = 64 << 10;
const GRPC_PATH: &str = "/grpc.health.v1.Health/Check";
/// An uncompressed gRPC message of two bytes, whose field 1 is `SERVING`.
const SERVING: [u8; 7] = [0, 0, 0, 0, 2, 0x08, 1];
/// Up to this length, protobuf writes a string's length in one byte.
const LONGEST_SERVICE: usize = 127;

#[derive(Clone)]
pub(super) struct Probe {
    check: HealthCheck,
    connector: Connector,
    uri: Uri,
    host: Option<HeaderValue>,
    grpc_message: Option<Bytes>,
}

impl Probe {
    pub(super) fn build(
        settings: HealthCheckSettings,
        connector: &Connector,
    ) -> Result<Self, SettingsError> {
        let check = HealthCheck {
            interval: Period::or_seconds(settings.interval, 1),
            timeout: Period::or_seconds(settings.timeout, 1),
            failures: settings.failures.map_or(2, |failures| failures.get()),
        };
        ensure(check.interval >= Duration::from_millis(10), "interval", "must be at least 10ms")?;
        ensure_path(settings.path.as_deref(), "path")?;
        let service =
            Switch::resolve(&settings.grpc, Switch::Off, Default::default).map(|grpc| grpc.service);
        if let Some(service) = &service {
            ensure(settings.path.is_none(), "grpc", "cannot go with `path`")?;
            ensure(
                connector.protocol != Protocol::Http1,
                "grpc",
                "needs `protocol: http2` on the upstream",
            )?;
            ensure(
                service.len() <= LONGEST_SERVICE,
                "grpc.service",
                "must have at most 127 bytes",
            )?;
        }
        let path = settings.path.as_deref().unwrap_or(if service.is_some() {
            GRPC_PATH
        } else {
            "/health/ready"
        });
        let host = settings.host.map(|host| host.parse::<http::uri::Authority>().map(|_| host));
        let host = host.transpose().map_err(at("host"))?.map(HeaderValue::try_from);
        Ok(Self {
            check,
            connector: connector.clone(),
            uri: path.parse().map_err(at("path"))?,
            host: host.transpose().map_err(at("host"))?,
            grpc_message: service.map(|service| {
                let length = service.len() as u8;
                [&[0, 0, 0, 0, length + 2, 0x0a, length], service.as_bytes()].concat().into()
            }),
        })
    }

    pub(super) fn start(&self, replicas: &Replicas) {
        let probe = self.clone();
        replicas.check_health(self.check, move |replica| {
            let probe = probe.clone();
            async move {
                match probe.ask(&replica).await {
                    Ok((true, body)) => HealthReport::Passed(body),
                    Ok((false, body)) => HealthReport::Failed(body),
                    Err(Fault::Exhausted(_) | Fault::Oversized(_)) => HealthReport::Inconclusive,
                    Err(fault) => {
                        log::debug!(
                            "{} failed its health check: {}",
                            replica.name(),
                            upstream::with_causes(&fault)
                        );
                        HealthReport::Failed(Bytes::new())
                    }
                }
            }
        });
    }

    fn request(&self) -> Request<RequestBody> {
        let mut request = Request::new(self.grpc_message.clone().unwrap_or_default().into());
        *request.uri_mut() = self.uri.clone();
        request.headers_mut().extend(self.host.clone().map(|host| (HOST, host)));
        if self.grpc_message.is_some() {
            *request.method_mut() = Method::POST;
            let headers =
                [(CONTENT_TYPE, grpc::MEDIA_TYPE), (TE, HeaderValue::from_static("trailers"))];
            request.headers_mut().extend(headers);
        }
        request
    }

    async fn ask(&self, replica: &Replica) -> Result<(bool, Bytes), Fault> {
        let options = SendOptions { repeatable: true, ..SendOptions::default() };
        let response =
            self.connector.send(replica.endpoint(), options, || Some(self.request())).await?;
        let (status, mut incoming) = (response.status(), response.into_body());
        let (mut body, mut grpc_status) = (Vec::new(), None);
        while body.len() < LARGEST_REPORT
            && let Some(frame) = incoming.frame().await.transpose()?
        {
            body.extend(frame.data_ref().into_iter().flatten());
            grpc_status = frame.trailers_ref().and_then(grpc::status);
        }
        let passed = match self.grpc_message {
            Some(_) => grpc_status == Some(0) && body == SERVING,
            None => status.is_success() || status.is_redirection(),
        };
        Ok((passed, body.into()))
    }
}
