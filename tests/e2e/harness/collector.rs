//! Receives traces over OTLP, so that a test can inspect them.

use std::sync::{Arc, Mutex};

use opentelemetry_proto::tonic::{
    collector::trace::v1::{
        ExportTraceServiceRequest, ExportTraceServiceResponse,
        trace_service_server::{TraceService, TraceServiceServer},
    },
    trace::v1::ResourceSpans,
};
use tonic::{
    Request, Response, Status,
    transport::{Server, server::TcpIncoming},
};

use super::RUNTIME;

/// An OpenTelemetry collector on loopback, which keeps every span that it receives.
#[derive(Clone)]
pub struct Collector {
    /// The variables that send a service's traces here.
    pub environment: String,
    received: Arc<Mutex<Vec<ResourceSpans>>>,
}

impl Collector {
    pub fn start() -> Self {
        let _context = RUNTIME.enter();
        let incoming = TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let environment = format!(
            "OTEL_EXPORTER_OTLP_ENDPOINT=http://{} OTEL_BSP_SCHEDULE_DELAY=200",
            incoming.local_addr().unwrap()
        );
        let collector = Self {
            environment,
            received: Arc::default(),
        };
        RUNTIME.spawn(
            Server::builder()
                .serve_with_incoming(TraceServiceServer::new(collector.clone()), incoming),
        );
        collector
    }

    pub fn received(&self) -> Vec<ResourceSpans> {
        self.received.lock().unwrap().clone()
    }
}

#[tonic::async_trait]
impl TraceService for Collector {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        self.received
            .lock()
            .unwrap()
            .extend(request.into_inner().resource_spans);
        Ok(Response::new(ExportTraceServiceResponse::default()))
    }
}
