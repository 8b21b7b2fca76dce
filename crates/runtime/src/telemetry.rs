//! Logs on stderr, and traces over OTLP when `OTEL_EXPORTER_OTLP_ENDPOINT` is set.

use std::{collections::HashMap, io::IsTerminal};

use opentelemetry::{propagation::TextMapPropagator, trace::TracerProvider};
use opentelemetry_otlp::{ExporterBuildError, SpanExporter};
use opentelemetry_sdk::{Resource, propagation::TraceContextPropagator, trace::SdkTracerProvider};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::{EnvFilter, layer::SubscriberExt, util::SubscriberInitExt};

/// Sends the remaining spans when dropped.
pub struct Telemetry(Option<SdkTracerProvider>);

impl Drop for Telemetry {
    fn drop(&mut self) {
        self.0.iter().for_each(|provider| _ = provider.shutdown());
    }
}

pub fn start(service: &str) -> Result<Telemetry, ExporterBuildError> {
    let exporter =
        std::env::var_os("OTEL_EXPORTER_OTLP_ENDPOINT").map(|_| SpanExporter::builder().with_tonic().build());
    let provider = exporter.transpose()?.map(|exporter| {
        let resource = Resource::builder().with_service_name(format!("skerry-{service}")).build();
        SdkTracerProvider::builder().with_resource(resource).with_batch_exporter(exporter).build()
    });
    // The Kubernetes client logs the bodies that it cannot parse, and one could be a Secret.
    let wanted = std::env::var("SKERRY_LOG").unwrap_or_else(|_| "warn,skerry=info".into());
    tracing_subscriber::registry()
        .with(EnvFilter::new(format!("{wanted},kube_client=off")))
        .with(tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_ansi(std::io::stderr().is_terminal()))
        .with(provider.as_ref().map(|provider| tracing_opentelemetry::layer().with_tracer(provider.tracer("skerry"))))
        .init();
    Ok(Telemetry(provider))
}

/// The span of one call, continuing the caller's trace if it sent one.
pub(crate) fn call_span(request: &http::Request<()>) -> tracing::Span {
    let span = tracing::info_span!("call", otel.name = request.uri().path(), otel.kind = "server");
    if let Some(parent) = request.headers().get("traceparent").and_then(|parent| parent.to_str().ok()) {
        let carrier = HashMap::from([("traceparent".to_owned(), parent.to_owned())]);
        _ = span.set_parent(TraceContextPropagator::new().extract(&carrier));
    }
    span
}
