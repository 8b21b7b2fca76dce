//! A connection to Skerry, and the typed clients that use it.

use std::time::Duration;

use tonic::{
    Request, Status,
    metadata::{AsciiMetadataValue, errors::InvalidMetadataValue},
    service::{Interceptor, interceptor::InterceptedService},
    transport::{Channel, ClientTlsConfig, Endpoint},
};

use crate::{acting::CallerOptions, internal, v1};

/// Adds a bearer token to each call, what the caller says of itself, and the trace that the call is part of.
#[derive(Clone)]
pub struct Bearer {
    pub authorization: AsciiMetadataValue,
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
        request
            .metadata_mut()
            .insert("authorization", self.authorization.clone());
        self.traceparent
            .clone()
            .map(|parent| request.metadata_mut().insert("traceparent", parent));
        self.caller_options.write(request.metadata_mut());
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

/// Where to connect, as `host:port`. Pings find a peer that has hung, which a quiet stream would not.
pub fn endpoint(
    address: &str,
    tls: Option<ClientTlsConfig>,
) -> Result<Endpoint, tonic::transport::Error> {
    let endpoint = match tls {
        Some(tls) => Endpoint::from_shared(format!("https://{address}"))?
            .tls_config(tls.timeout(Duration::from_secs(5)))?,
        None => Endpoint::from_shared(format!("http://{address}"))?,
    };
    Ok(endpoint
        .connect_timeout(Duration::from_secs(3))
        .timeout(Duration::from_secs(60))
        .http2_keep_alive_interval(Duration::from_secs(2))
        // hyper takes a connection for idle if its one stream has outlived the channel.
        .keep_alive_while_idle(true)
        .keep_alive_timeout(Duration::from_secs(7)))
}

#[derive(Clone)]
pub struct Client {
    pub channel: Channel,
    pub bearer: Bearer,
}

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
    controls: v1::control_service_client::ControlServiceClient,
    restores: v1::restore_service_client::RestoreServiceClient,
    access: v1::access_service_client::AccessServiceClient,
    diagnosis: v1::diagnosis_service_client::DiagnosisServiceClient,
    fleet: internal::fleet_service_client::FleetServiceClient,
    assignments: internal::assignment_service_client::AssignmentServiceClient,
    planning: internal::planning_service_client::PlanningServiceClient,
    freeze: internal::freeze_service_client::FreezeServiceClient,
    replica: internal::replica_service_client::ReplicaServiceClient,
    clearance: internal::clearance_service_client::ClearanceServiceClient,
    surveys: internal::survey_service_client::SurveyServiceClient,
    outcomes: internal::outcome_service_client::OutcomeServiceClient,
    progress: internal::progress_service_client::ProgressServiceClient,
}

/// The status for a bad request, with each fault at its field.
pub fn invalid_argument(invalid: &skerry_model::Invalid) -> Status {
    use tonic_types::{ErrorDetails, FieldViolation, StatusExt};
    let violations = invalid
        .0
        .iter()
        .map(|violation| FieldViolation::new(&violation.field, &violation.message));
    let details = ErrorDetails::with_bad_request(Vec::from_iter(violations));
    // The message travels in a header, of which clients accept only a few kilobytes.
    Status::with_error_details(
        tonic::Code::InvalidArgument,
        skerry_model::text::sanitize(&invalid.to_string()),
        details,
    )
}

/// The faults that a status names, if it is one for a bad request.
pub fn violations(status: &Status) -> Vec<skerry_model::Violation> {
    let details = tonic_types::StatusExt::get_details_bad_request(status).into_iter();
    let violations = details.flat_map(|details| details.field_violations);
    violations
        .map(|violation| skerry_model::Violation {
            field: violation.field,
            message: violation.description,
        })
        .collect()
}

/// As the gRPC specification writes it.
pub fn code_name(code: tonic::Code) -> &'static str {
    const NAMES: &str = "OK CANCELLED UNKNOWN INVALID_ARGUMENT DEADLINE_EXCEEDED NOT_FOUND ALREADY_EXISTS \
        PERMISSION_DENIED RESOURCE_EXHAUSTED FAILED_PRECONDITION ABORTED OUT_OF_RANGE UNIMPLEMENTED INTERNAL \
        UNAVAILABLE DATA_LOSS UNAUTHENTICATED";
    NAMES.split(' ').nth(code as usize).unwrap_or("UNKNOWN")
}
