//! Exports spans over OTLP, through the same client as every other outgoing call.

use std::time::Duration;

use client::{Reply, Tracer, Upstream};
use opentelemetry::trace::TracerProvider;
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{RetryPolicy, SpanExporter, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use resilience::{LimitedLog, Policy};
use tokio::sync::{mpsc, oneshot};

use crate::StartError;
use crate::settings::TraceSettings;

const EXPORT_LIMIT: Duration = Duration::from_secs(3);

type Export = (Request<Bytes>, oneshot::Sender<Result<Reply, client::Error>>);

pub(crate) struct Traces(SdkTracerProvider);

impl Traces {
    pub(crate) fn export(
        service: &'static str,
        settings: &TraceSettings,
    ) -> Result<Self, StartError> {
        let policy = Policy::builder("the trace collector").deadline(EXPORT_LIMIT).build()?;
        let collector = Upstream::third_party(settings.endpoint.clone(), policy)?;
        let service = settings.service_name.clone().unwrap_or(service.into());
        let (sender, exports) = mpsc::channel(1);
        actix_web::rt::spawn(deliver(exports, collector));
        let exporter = SpanExporter::builder()
            .with_http()
            .with_http_client(ChannelClient(sender))
            // Spans are not worth holding up the ones behind them.
            .with_retry_policy(RetryPolicy::disabled())
            .build()
            .map_err(|error| StartError::other("traces", error))?;
        let provider = SdkTracerProvider::builder()
            .with_resource(Resource::builder().with_service_name(service).build())
            .with_batch_exporter(exporter);
        Ok(Self(provider.build()))
    }

    pub(crate) fn tracer(&self) -> Tracer {
        Tracer::new(self.0.tracer("breakwater"))
    }

    pub(crate) async fn flush(self) {
        // It blocks until `deliver`, which runs on this thread, has answered.
        let _ = actix_web::rt::task::spawn_blocking(move || self.0.shutdown()).await;
    }
}

/// The SDK exports from its own thread, where awc cannot run, so bytes cross a channel.
#[derive(Debug)]
struct ChannelClient(mpsc::Sender<Export>);

#[async_trait::async_trait]
impl HttpClient for ChannelClient {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let (respond, received) = oneshot::channel();
        self.0.send((request, respond)).await?;
        Ok(Response::new(received.await??.body))
    }
}

async fn deliver(mut exports: mpsc::Receiver<Export>, collector: Upstream) {
    let losses = LimitedLog::new();
    while let Some((request, respond)) = exports.recv().await {
        let mut call = collector.post("");
        // They include `OTEL_EXPORTER_OTLP_HEADERS`. The SDK and actix differ in their types.
        for (name, value) in request.headers() {
            if let (Ok(name), Ok(value)) = (name.as_str().parse(), value.as_bytes().try_into()) {
                call = call.header(name, value);
            }
        }
        let call = call.body("application/x-protobuf", request.into_body());
        // Any response is taken, so that a refusal is logged once, here, with what it costs.
        let response = call.send(Ok).await;
        if let Some(refusal) = response.as_ref().ok().filter(|reply| !reply.status.is_success()) {
            let status = refusal.status;
            losses.warn(format_args!("spans are lost: the trace collector responded {status}"));
        }
        let _ = respond.send(response);
    }
}
