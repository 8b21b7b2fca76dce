//! Connects to Skerry and makes the typed gRPC clients of its public and internal services. It also
//! has the helpers for gRPC statuses that clients and servers share.

use std::time::Duration;

use tonic::{
    Code, Request, Status,
    metadata::{AsciiMetadataValue, errors::InvalidMetadataValue},
    service::{Interceptor, interceptor::InterceptedService},
    transport::{Channel, ClientTlsConfig, Endpoint},
};

use crate::{caller_options::CallerOptions, internal, v1};

/// The header with which a call refuses an answer from a Postgres standby.
pub const READ_PRIMARY: &str = "skerry-read-primary";

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const TLS_HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const PING_INTERVAL: Duration = Duration::from_secs(2);
/// A connection is closed if a ping is not answered within this time.
const PING_TIMEOUT: Duration = Duration::from_secs(7);

/// An interceptor that adds to each call a bearer token, the caller's options, and the trace that
/// the call is part of.
#[derive(Clone)]
pub struct Bearer {
    pub authorization: AsciiMetadataValue,
    /// The W3C `traceparent` header.
    pub traceparent: Option<AsciiMetadataValue>,
    pub caller_options: CallerOptions,
}

impl Bearer {
    pub fn new(token: &str) -> Result<Self, InvalidMetadataValue> {
        let mut authorization: AsciiMetadataValue = format!("Bearer {token}").parse()?;
        authorization.set_sensitive(true);
        Ok(Self {
            authorization,
            traceparent: None,
            caller_options: CallerOptions::default(),
        })
    }
}

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let metadata = request.metadata_mut();
        metadata.insert("authorization", self.authorization.clone());
        if let Some(traceparent) = &self.traceparent {
            metadata.insert("traceparent", traceparent.clone());
        }
        // Skerry's own clients act on what they read.
        metadata.insert(READ_PRIMARY, AsciiMetadataValue::from_static("true"));
        self.caller_options.write(metadata);
        Ok(request)
    }
}

/// Whether the host in a URL is this machine's own, so that nothing sent to it crosses a network.
pub fn is_loopback(host: &str) -> bool {
    host == "localhost"
        || host
            .trim_matches(['[', ']'])
            .parse::<std::net::IpAddr>()
            .is_ok_and(|ip| ip.is_loopback())
}

/// Configures a connection to `address`, which is `host:port`. It sends pings, to notice a peer
/// that has hung while a stream is quiet.
pub fn endpoint(
    address: &str,
    tls: Option<ClientTlsConfig>,
) -> Result<Endpoint, tonic::transport::Error> {
    let endpoint = match tls {
        Some(tls) => Endpoint::from_shared(format!("https://{address}"))?
            .tls_config(tls.timeout(TLS_HANDSHAKE_TIMEOUT))?,
        None => Endpoint::from_shared(format!("http://{address}"))?,
    };
    Ok(endpoint
        .connect_timeout(CONNECT_TIMEOUT)
        .timeout(REQUEST_TIMEOUT)
        .http2_keep_alive_interval(PING_INTERVAL)
        // hyper regards a connection as idle once the channel is dropped, even if a stream is still
        // open. Such a connection needs pings too.
        .keep_alive_while_idle(true)
        .keep_alive_timeout(PING_TIMEOUT))
}

/// A connection to Skerry with the credentials to use on it. It has a method for each gRPC service,
/// which returns that service's client.
#[derive(Clone)]
pub struct Client {
    pub channel: Channel,
    pub bearer: Bearer,
}

/// Defines, for each `name: Type`, a method of [`Client`] that returns that generated client.
macro_rules! clients {
    ($($name:ident: $($client:ident)::+,)*) => {
        impl Client {$(
            pub fn $name(&self) -> $($client)::+<InterceptedService<Channel, Bearer>> {
                $($client)::+::with_interceptor(self.channel.clone(), self.bearer.clone())
                    .max_decoding_message_size(usize::MAX)
            }
        )*}
    };
}

clients! {
    clusters: v1::cluster_service_client::ClusterServiceClient,
    applications: v1::application_service_client::ApplicationServiceClient,
    policies: v1::policy_service_client::PolicyServiceClient,
    placements: v1::placement_service_client::PlacementServiceClient,
    statuses: v1::status_service_client::StatusServiceClient,
    traffic: v1::traffic_service_client::TrafficServiceClient,
    pods: v1::pod_service_client::PodServiceClient,
    controls: v1::control_service_client::ControlServiceClient,
    restores: v1::restore_service_client::RestoreServiceClient,
    access: v1::access_service_client::AccessServiceClient,
    sign_in: v1::sign_in_service_client::SignInServiceClient,
    tenancy: v1::tenancy_service_client::TenancyServiceClient,
    checks: v1::check_service_client::CheckServiceClient,
    diffs: v1::diff_service_client::DiffServiceClient,
    diagnosis: v1::diagnosis_service_client::DiagnosisServiceClient,
    fleet: internal::fleet_service_client::FleetServiceClient,
    estimates: internal::estimate_service_client::EstimateServiceClient,
    samples: internal::sample_service_client::SampleServiceClient,
    assignments: internal::assignment_service_client::AssignmentServiceClient,
    planning: internal::planning_service_client::PlanningServiceClient,
    freeze: internal::freeze_service_client::FreezeServiceClient,
    replica: internal::replica_service_client::ReplicaServiceClient,
    clearance: internal::clearance_service_client::ClearanceServiceClient,
    surveys: internal::survey_service_client::SurveyServiceClient,
    outcomes: internal::outcome_service_client::OutcomeServiceClient,
    consumers: internal::consumer_service_client::ConsumerServiceClient,
    progress: internal::progress_service_client::ProgressServiceClient,
}

/// Builds the `INVALID_ARGUMENT` status for a bad request, with a detail for each invalid field.
pub fn invalid_argument(invalid: &skerry_model::Invalid) -> Status {
    use tonic_types::{ErrorDetails, FieldViolation, StatusExt};
    let violations = invalid
        .0
        .iter()
        .map(|violation| FieldViolation::new(&violation.field, &violation.message));
    let details = ErrorDetails::with_bad_request(violations.collect::<Vec<_>>());
    // The message travels in a header, of which clients accept only a few kilobytes.
    Status::with_error_details(
        Code::InvalidArgument,
        skerry_model::text::sanitize(&invalid.to_string()),
        details,
    )
}

/// Returns the invalid fields that a status names. There are none unless it is the status of a bad
/// request.
pub fn violations(status: &Status) -> Vec<skerry_model::Violation> {
    let Some(details) = tonic_types::StatusExt::get_details_bad_request(status) else {
        return Vec::new();
    };
    details
        .field_violations
        .into_iter()
        .map(|violation| skerry_model::Violation {
            field: violation.field,
            message: violation.description,
        })
        .collect()
}

/// Returns a code's name as the gRPC specification spells it.
pub fn code_name(code: Code) -> &'static str {
    match code {
        Code::Ok => "OK",
        Code::Cancelled => "CANCELLED",
        Code::Unknown => "UNKNOWN",
        Code::InvalidArgument => "INVALID_ARGUMENT",
        Code::DeadlineExceeded => "DEADLINE_EXCEEDED",
        Code::NotFound => "NOT_FOUND",
        Code::AlreadyExists => "ALREADY_EXISTS",
        Code::PermissionDenied => "PERMISSION_DENIED",
        Code::ResourceExhausted => "RESOURCE_EXHAUSTED",
        Code::FailedPrecondition => "FAILED_PRECONDITION",
        Code::Aborted => "ABORTED",
        Code::OutOfRange => "OUT_OF_RANGE",
        Code::Unimplemented => "UNIMPLEMENTED",
        Code::Internal => "INTERNAL",
        Code::Unavailable => "UNAVAILABLE",
        Code::DataLoss => "DATA_LOSS",
        Code::Unauthenticated => "UNAUTHENTICATED",
    }
}
