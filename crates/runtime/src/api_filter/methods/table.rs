//! The table of every method of the public API, with the role that it takes and the resource that
//! its request names.

use std::{collections::HashMap, sync::LazyLock};

use prost::Message;
use skerry_api::v1::{
    self, diff_application_request::Change as DiffChange, simulate_request::Change,
};
use skerry_model::{access::Role, text};

use super::{Attributes, Effect, Method, RoleScope};
use crate::Component;

const VIEWER: Option<Role> = Some(Role::Viewer);
const DEBUGGER: Option<Role> = Some(Role::Debugger);
const EDITOR: Option<Role> = Some(Role::Editor);
const ADMIN: Option<Role> = Some(Role::Admin);

/// Every method, by the path of its URL.
pub(super) static METHODS_BY_PATH: LazyLock<HashMap<String, &Method>> = LazyLock::new(|| {
    let mut by_path = HashMap::new();
    for method in SKERRY_METHODS.iter().chain([&FOLLOW_TRAFFIC, &OPEN_LINK]) {
        by_path.insert(format!("/skerry.v1.{}", method.name), method);
    }
    for version in ["v1", "v1alpha"] {
        by_path.insert(
            format!("/grpc.reflection.{version}.{}", REFLECTION.name),
            &REFLECTION,
        );
    }
    by_path.insert(format!("/envoy.service.discovery.v3.{}", XDS.name), &XDS);
    by_path
});

static FOLLOW_TRAFFIC: Method = Method {
    name: "TrafficService/FollowTraffic",
    owner: Some(Component::StatusAggregator),
    role: VIEWER,
    effect: Effect::Watches,
    read_attributes: None,
};

pub(super) static OPEN_LINK: Method = Method {
    name: "AgentService/OpenLink",
    owner: Some(Component::ClusterWatcher),
    role: None,
    effect: Effect::Watches,
    read_attributes: None,
};

pub(super) static XDS: Method = Method {
    name: "AggregatedDiscoveryService/StreamAggregatedResources",
    ..FOLLOW_TRAFFIC
};

static REFLECTION: Method = Method {
    name: "ServerReflection/ServerReflectionInfo",
    owner: None,
    role: None,
    effect: Effect::Watches,
    read_attributes: None,
};

/// Builds a [`Method`] from each row of the form `Name: role, effect, RequestType(request) =>
/// attributes;`.
macro_rules! methods {
    ($($service:ident by $owner:expr => {$(
        $name:ident: $role:expr, $effect:ident,
            $request_type:ident($request:pat_param) => $attributes:expr;
    )*})*) => {
        &[$($(Method {
            name: concat!(stringify!($service), "/", stringify!($name)),
            owner: $owner,
            role: $role,
            effect: Effect::$effect,
            read_attributes: Some(|message| {
                v1::$request_type::decode(message).map(|$request| $attributes)
            }),
        },)*)*]
    };
}

static SKERRY_METHODS: &[Method] = methods! {
    ClusterService by Some(Component::ClusterWatcher) => {
        GetCluster: VIEWER, Reads, GetClusterRequest(_) => Attributes::shared();
        ListClusters: VIEWER, Reads, ListClustersRequest(_) => Attributes::shared();
        ListRegions: VIEWER, Reads, ListRegionsRequest(_) => Attributes::shared();
        WatchClusters: VIEWER, Watches, WatchClustersRequest(_) => Attributes::shared();
        DiagnoseCluster: ADMIN, Computes, DiagnoseClusterRequest(request) =>
            fleet_wide(request.name);
        CreateCluster: ADMIN, Writes, CreateClusterRequest(request) =>
            fleet_wide(format!("clusters/{}", request.cluster_id)).dry_run(request.validate_only);
        UpdateCluster: ADMIN, Writes, UpdateClusterRequest(request) => {
            let cluster = request.cluster.unwrap_or_default();
            let detail = set_flags([
                ("credential", cluster.credential.is_some()),
                ("confirm", request.confirm),
            ]);
            fleet_wide(cluster.name).dry_run(request.validate_only).with_detail(detail)
        };
        CreateJoinToken: ADMIN, Writes, CreateJoinTokenRequest(request) => fleet_wide(request.name);
        DivertCluster: ADMIN, Writes, DivertClusterRequest(request) =>
            fleet_wide(request.name)
                .dry_run(request.validate_only)
                .with_detail(set_flags([("undivert", request.undivert)]));
        DeleteCluster: ADMIN, Writes, DeleteClusterRequest(request) =>
            fleet_wide(request.name).dry_run(request.validate_only);
    }
    PodService by Some(Component::ClusterWatcher) => {
        StreamPods: DEBUGGER, Inspects, StreamPodsRequest(request) =>
            namespaced(request.application).with_detail(request.cluster);
        StreamEvents: DEBUGGER, Inspects, StreamEventsRequest(request) =>
            namespaced(request.application).with_detail(request.cluster);
        StreamLogs: DEBUGGER, Inspects, StreamLogsRequest(request) => {
            let filters = [request.cluster, request.pod, request.container];
            let given = filters.into_iter().filter(|filter| !filter.is_empty());
            namespaced(request.application).with_detail(text::list_up_to(given, 3))
        };
    }
    ApplicationService by Some(Component::Planner) => {
        GetApplication: VIEWER, Reads, GetApplicationRequest(request) => namespaced(request.name);
        ListApplications: VIEWER, Reads, ListApplicationsRequest(request) =>
            listing(request.parent);
        GetRevision: VIEWER, Reads, GetRevisionRequest(request) => namespaced(request.name);
        ListRevisions: VIEWER, Reads, ListRevisionsRequest(request) => namespaced(request.parent);
        RenderApplication: VIEWER, Computes, RenderApplicationRequest(request) =>
            namespaced(request.name);
        ApplyApplication: EDITOR, Writes, ApplyApplicationRequest(request) =>
            namespaced(request.application.unwrap_or_default().name)
                .dry_run(request.validate_only)
                .with_detail(set_flags([
                    ("adopt", request.adopt),
                    ("overwrite", request.overwrite),
                    ("update_policy", request.update_policy),
                    ("confirm", request.confirm),
                ]));
        CreateApplication: EDITOR, Writes, CreateApplicationRequest(request) =>
            namespaced(format!("{}/applications/{}", request.parent, request.application_id))
                .dry_run(request.validate_only);
        UpdateApplication: EDITOR, Writes, UpdateApplicationRequest(request) =>
            namespaced(request.application.unwrap_or_default().name).dry_run(request.validate_only);
        ScaleApplication: EDITOR, Writes, ScaleApplicationRequest(request) => {
            let detail = format!("{} to {}", request.workload, request.replicas());
            namespaced(request.name).dry_run(request.validate_only).with_detail(detail.trim_start())
        };
        PauseApplication: EDITOR, Writes, PauseApplicationRequest(request) =>
            namespaced(request.name).dry_run(request.validate_only);
        SetExclusion: EDITOR, Writes, SetExclusionRequest(request) =>
            namespaced(request.name).dry_run(request.validate_only);
        ResumeApplication: EDITOR, Writes, ResumeApplicationRequest(request) =>
            namespaced(request.name).dry_run(request.validate_only);
        RebalanceApplication: EDITOR, Writes, RebalanceApplicationRequest(request) =>
            namespaced(request.name);
        TestApplication: EDITOR, Writes, TestApplicationRequest(request) =>
            namespaced(request.name).dry_run(request.validate_only);
        RollbackApplication: EDITOR, Writes, RollbackApplicationRequest(request) => {
            let to = match request.revision {
                0 => "the last healthy revision".into(),
                revision => format!("revision {revision}"),
            };
            namespaced(request.name).dry_run(request.validate_only).with_detail(format!("to {to}"))
        };
        RestartApplication: EDITOR, Writes, RestartApplicationRequest(request) =>
            namespaced(request.name).dry_run(request.validate_only).with_detail(request.workload);
        SteerRollout: EDITOR, Writes, SteerRolloutRequest(request) =>
            namespaced(request.name.clone()).with_detail(request.action().as_str_name());
        DeleteApplication: EDITOR, Writes, DeleteApplicationRequest(request) =>
            namespaced(request.name).dry_run(request.validate_only).with_detail(set_flags([
                ("orphan", request.orphan),
                ("purge", request.purge),
                ("skip hooks", request.skip_hooks),
            ]));
    }
    DiffService by Some(Component::Planner) => {
        DiffApplication: EDITOR, Computes, DiffApplicationRequest(request) => match request.change {
            Some(DiffChange::Apply(apply)) => application_of(Some(apply)),
            Some(DiffChange::Rollback(rollback)) => namespaced(rollback.name),
            Some(DiffChange::Delete(delete)) => namespaced(delete.name),
            None => application_of(None),
        };
    }
    CheckService by Some(Component::Planner) => {
        ListMeasurements: VIEWER, Reads, ListMeasurementsRequest(request) =>
            namespaced(request.parent);
        ListMetricSources: ADMIN, Reads, ListMetricSourcesRequest(_) => fleet_wide("");
        UpdateMetricSource: ADMIN, Writes, UpdateMetricSourceRequest(request) =>
            fleet_wide(request.metric_source.unwrap_or_default().name)
                .dry_run(request.validate_only);
        DeleteMetricSource: ADMIN, Writes, DeleteMetricSourceRequest(request) =>
            fleet_wide(request.name);
    }
    PolicyService by Some(Component::Planner) => {
        GetPolicy: VIEWER, Reads, GetPolicyRequest(request) => namespaced(request.name);
        ListPolicies: VIEWER, Reads, ListPoliciesRequest(request) => listing(request.parent);
        CreatePolicy: EDITOR, Writes, CreatePolicyRequest(request) =>
            namespaced(format!("{}/policies/{}", request.parent, request.policy_id))
                .dry_run(request.validate_only);
        UpdatePolicy: EDITOR, Writes, UpdatePolicyRequest(request) =>
            namespaced(request.policy.unwrap_or_default().name).dry_run(request.validate_only);
        DeletePolicy: EDITOR, Writes, DeletePolicyRequest(request) =>
            namespaced(request.name).dry_run(request.validate_only);
        GetProfile: VIEWER, Reads, GetProfileRequest(_) => Attributes::shared();
        ListProfiles: VIEWER, Reads, ListProfilesRequest(_) => Attributes::shared();
        UpdateProfile: ADMIN, Writes, UpdateProfileRequest(request) =>
            fleet_wide(request.profile.unwrap_or_default().name).dry_run(request.validate_only);
        DeleteProfile: ADMIN, Writes, DeleteProfileRequest(request) =>
            fleet_wide(request.name).dry_run(request.validate_only);
        GetRegionDistances: VIEWER, Reads, GetRegionDistancesRequest(_) => Attributes::shared();
        UpdateRegionDistances: ADMIN, Writes, UpdateRegionDistancesRequest(request) =>
            fleet_wide("").dry_run(request.validate_only);
        GetKindRule: VIEWER, Reads, GetKindRuleRequest(_) => Attributes::shared();
        ListKindRules: VIEWER, Reads, ListKindRulesRequest(_) => Attributes::shared();
        UpdateKindRule: ADMIN, Writes, UpdateKindRuleRequest(request) => {
            let spec = request.kind_rule.and_then(|rule| rule.spec).unwrap_or_default();
            fleet_wide(format!("kindRules/{}.{}", spec.kind, spec.group))
                .dry_run(request.validate_only)
        };
        DeleteKindRule: ADMIN, Writes, DeleteKindRuleRequest(request) =>
            fleet_wide(request.name).dry_run(request.validate_only);
    }
    PlacementService by Some(Component::Planner) => {
        GetPlacement: VIEWER, Reads, GetPlacementRequest(request) => namespaced(request.name);
        ListPlacements: VIEWER, Reads, ListPlacementsRequest(request) => listing(request.parent);
        WatchPlacements: VIEWER, Watches, WatchPlacementsRequest(request) =>
            listing(request.parent);
        ListDecisions: VIEWER, Reads, ListDecisionsRequest(request) =>
            match request.parent.strip_suffix("/applications/-") {
            Some(namespace) => listing(namespace.into()),
            None => namespaced(request.parent),
        };
        ExplainPlacement: VIEWER, Computes, ExplainPlacementRequest(request) =>
            namespaced(request.name);
        PlanApplication: VIEWER, Computes, PlanApplicationRequest(request) =>
            application_of(request.change);
        ExportFleet: ADMIN, Computes, ExportFleetRequest(_) => fleet_wide("");
    }
    ControlService by Some(Component::Planner) => {
        GetControls: VIEWER, Computes, GetControlsRequest(_) => Attributes::shared();
        Simulate: VIEWER, Computes, SimulateRequest(request) => match request.change {
            Some(Change::Apply(apply)) => application_of(Some(apply)),
            Some(Change::Policy(v1::Policy { name, .. }) | Change::Rebalance(name)) =>
                namespaced(name),
            Some(Change::Scale(scale)) => namespaced(scale.name),
            Some(Change::Cluster(_) | Change::Loss(_) | Change::Grant(_) | Change::Removal(_))
            | None => fleet_wide(""),
        };
        UpdateControls: ADMIN, Writes, UpdateControlsRequest(request) => {
            let controls = request.controls.unwrap_or_default();
            let paths = request.update_mask.unwrap_or_default().paths;
            let masks_frozen = paths.iter().any(|path| path == "frozen" || path == "*");
            let sets_retention = controls.retention.is_some();
            fleet_wide("").with_detail(set_flags([
                ("freeze", controls.frozen),
                ("unfreeze", masks_frozen && !controls.frozen),
                ("retention", sets_retention),
            ]))
        };
        ProceedFailover: ADMIN, Writes, ProceedFailoverRequest(request) =>
            fleet_wide("").with_detail(text::list_up_to(request.clusters, 10));
        ListHostGrants: VIEWER, Reads, ListHostGrantsRequest(_) => Attributes::shared();
        UpdateHostGrants: ADMIN, Writes, UpdateHostGrantsRequest(request) => {
            let granted = request.grant.iter().map(|hosts| format!("grant {hosts}"));
            let revoked = request.revoke.iter().map(|hosts| format!("revoke {hosts}"));
            fleet_wide(format!("namespaces/{}", request.namespace))
                .with_detail(text::list_up_to(granted.chain(revoked), 64))
        };
        GetKeyStatus: ADMIN, Reads, GetKeyStatusRequest(_) => fleet_wide("");
        RotateKey: ADMIN, Writes, RotateKeyRequest(_) => fleet_wide("");
    }
    TenancyService by Some(Component::Planner) => {
        ListGrants: VIEWER, Reads, ListGrantsRequest(request) => listing(request.parent);
        ListQuotas: VIEWER, Reads, ListQuotasRequest(request) => listing(request.parent);
        ListHeadroom: VIEWER, Computes, ListHeadroomRequest(_) => fleet_wide("");
        UpdateGrant: ADMIN, Writes, UpdateGrantRequest(request) =>
            fleet_wide(request.grant.unwrap_or_default().name).dry_run(request.validate_only);
        DeleteGrant: ADMIN, Writes, DeleteGrantRequest(request) => fleet_wide(request.name);
        UpdateQuota: ADMIN, Writes, UpdateQuotaRequest(request) => {
            let quota = request.quota.unwrap_or_default();
            let limits = quota.hard.iter().map(|(name, amount)| format!("{name}={amount}"));
            let detail = text::list_up_to(limits, 64);
            fleet_wide(quota.name).dry_run(request.validate_only).with_detail(detail)
        };
        DeleteQuota: ADMIN, Writes, DeleteQuotaRequest(request) => fleet_wide(request.name);
        SetProtection: ADMIN, Writes, SetProtectionRequest(request) =>
            fleet_wide(request.name)
                .with_detail(if request.protected { "protect" } else { "unprotect" });
    }
    RestoreService by Some(Component::Planner) => {
        ListDifferences: VIEWER, Reads, ListDifferencesRequest(request) => listing(request.parent);
        AcceptDifferences: EDITOR, Writes, AcceptDifferencesRequest(request) =>
            namespaced(request.name).dry_run(request.validate_only);
    }
    StatusService by Some(Component::StatusAggregator) => {
        GetStatus: VIEWER, Reads, GetStatusRequest(request) => namespaced(request.name);
        ListStatuses: VIEWER, Reads, ListStatusesRequest(request) => listing(request.parent);
        WatchStatuses: VIEWER, Watches, WatchStatusesRequest(request) => listing(request.parent);
        ListCopies: VIEWER, Reads, ListCopiesRequest(request) => namespaced(request.parent);
        GetFleetSummary: VIEWER, Reads, GetFleetSummaryRequest(request) => listing(request.parent);
    }
    TrafficService by Some(Component::StatusAggregator) => {
        GetTraffic: VIEWER, Reads, GetTrafficRequest(request) => namespaced(request.name);
        ListTraffic: VIEWER, Reads, ListTrafficRequest(request) => listing(request.parent);
        WatchTraffic: VIEWER, Watches, WatchTrafficRequest(request) => listing(request.parent);
        ForecastDiversion: VIEWER, Reads, ForecastDiversionRequest(_) => Attributes::shared();
    }
    AccessService by None => {
        GetCaller: None, Reads, GetCallerRequest(_) => Attributes::shared();
        ListTokens: ADMIN, Reads, ListTokensRequest(_) => fleet_wide("");
        CreateToken: ADMIN, Writes, CreateTokenRequest(request) =>
            fleet_wide(format!("tokens/{}", request.token_id))
                .with_detail(text::list_up_to(request.token.unwrap_or_default().grants, 64));
        DeleteToken: ADMIN, Writes, DeleteTokenRequest(request) => fleet_wide(request.name);
        ListBindings: ADMIN, Reads, ListBindingsRequest(_) => fleet_wide("");
        UpdateBinding: ADMIN, Writes, UpdateBindingRequest(request) => {
            let binding = request.binding.unwrap_or_default();
            fleet_wide(binding.name).with_detail(text::list_up_to(binding.grants, 64))
        };
        DeleteBinding: ADMIN, Writes, DeleteBindingRequest(request) => fleet_wide(request.name);
        ListAuditEvents: ADMIN, Reads, ListAuditEventsRequest(_) => fleet_wide("");
    }
    DiagnosisService by None => {
        Diagnose: ADMIN, Reads, DiagnoseRequest(_) => fleet_wide("");
    }
};

/// A request that concerns the whole fleet, so the role must be held in all namespaces.
fn fleet_wide(resource: impl Into<String>) -> Attributes {
    Attributes::new(resource.into(), RoleScope::AllNamespaces)
}

/// A request about a resource whose name starts with its namespace.
fn namespaced(resource: String) -> Attributes {
    Attributes::new(resource, RoleScope::ResourceNamespace)
}

/// A listing or watch under `parent`. Over all namespaces, a role in any one is enough, since the
/// service leaves out what the caller may not see.
fn listing(parent: String) -> Attributes {
    if parent.is_empty() || parent == "namespaces/-" {
        Attributes::shared()
    } else {
        namespaced(parent)
    }
}

/// A request about the application that a proposed change would apply.
fn application_of(change: Option<v1::ApplyApplicationRequest>) -> Attributes {
    let application = change.and_then(|change| change.application);
    namespaced(application.unwrap_or_default().name)
}

/// Lists the names of the flags that are set.
fn set_flags<const N: usize>(flags: [(&str, bool); N]) -> String {
    let names = flags
        .into_iter()
        .filter(|(_, is_set)| *is_set)
        .map(|(name, _)| name);
    text::list_up_to(names, N)
}
