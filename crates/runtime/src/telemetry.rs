//! Logs on stderr, and traces over OTLP when `OTEL_EXPORTER_OTLP_ENDPOINT` is set.

use std::{collections::HashMap, io::IsTerminal};

use jiff::Timestamp;
use opentelemetry::{
    propagation::TextMapPropagator,
    trace::{TraceContextExt, TracerProvider},
};
use opentelemetry_otlp::{ExporterBuildError, SpanExporter};
use opentelemetry_sdk::{Resource, propagation::TraceContextPropagator, trace::SdkTracerProvider};
use skerry_model::spec::trace::Trace;
use tracing::{Level, Span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::{
    EnvFilter, Layer, filter::Targets, layer::SubscriberExt, util::SubscriberInitExt,
};

pub(crate) const HEADER: &str = "traceparent";

/// Sends the remaining spans when dropped.
pub struct Telemetry(SdkTracerProvider);

impl Drop for Telemetry {
    fn drop(&mut self) {
        _ = self.0.shutdown();
    }
}

/// With no exporter, spans still get ids, which tie the logs of different services together.
pub fn start(service: &str, json: bool) -> Result<Telemetry, ExporterBuildError> {
    let resource = Resource::builder()
        .with_service_name(format!("skerry-{service}"))
        .build();
    let mut provider = SdkTracerProvider::builder().with_resource(resource);
    if std::env::var_os("OTEL_EXPORTER_OTLP_ENDPOINT").is_some_and(|endpoint| !endpoint.is_empty())
    {
        provider = provider.with_batch_exporter(SpanExporter::builder().with_tonic().build()?);
    }
    let provider = provider.build();
    let traces = tracing_opentelemetry::layer()
        .with_tracer(provider.tracer("skerry"))
        .with_location(false)
        .with_threads(false);

    let logs = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    let logs = match json {
        true => logs
            .json()
            .flatten_event(true)
            .with_span_list(false)
            .boxed(),
        false => logs.with_ansi(std::io::stderr().is_terminal()).boxed(),
    };
    // The Kubernetes client logs the bodies that it cannot parse, and one could be a Secret.
    let wanted = std::env::var("SKERRY_LOG").unwrap_or_else(|_| "warn,skerry=info".into());
    // It filters for both layers. With a filter on each, a library that only asks what is enabled loses the next event.
    tracing_subscriber::registry()
        .with(traces.with_filter(Targets::new().with_target("skerry", Level::INFO)))
        .with(logs)
        .with(EnvFilter::new(format!("error,{wanted},kube_client=off")))
        .init();
    Ok(Telemetry(provider))
}

/// A span that continues the trace of a `traceparent`, or starts one if there is none. Every line logged in it has its
/// `trace_id`, whatever the level.
#[macro_export]
macro_rules! span {
    ($parent:expr, $name:literal, $($fields:tt)*) => {
        $crate::telemetry::join(
            tracing::error_span!(parent: None, $name, trace_id = tracing::field::Empty, $($fields)*),
            $parent,
        )
    };
}

#[doc(hidden)]
pub fn join(span: Span, parent: Option<&str>) -> Span {
    let carrier = HashMap::from_iter(parent.map(|parent| (HEADER.to_owned(), parent.to_owned())));
    _ = span.set_parent(
        TraceContextPropagator::new()
            .extract_with_context(&Default::default(), &carrier as &HashMap<_, _>),
    );
    span.record("trace_id", tracing::field::display(trace_id(&span)));
    span
}

pub(crate) fn trace_id(span: &Span) -> String {
    span.context().span().span_context().trace_id().to_string()
}

pub fn traceparent(span: &Span) -> Option<String> {
    let mut carrier = HashMap::new();
    TraceContextPropagator::new().inject_context(&span.context(), &mut carrier);
    carrier.remove(HEADER)
}

/// What to store with a change that is being made now.
pub fn trace() -> Trace {
    Trace {
        parent: traceparent(&Span::current()).unwrap_or_default(),
        time: Timestamp::now(),
    }
}
