//! Every public call: who serves it, which role it takes, what it does and what it is about. No other is let through.

use std::{collections::HashMap, sync::LazyLock};

use bytes::Bytes;
use prost::{DecodeError, Message};
use skerry_api::v1::{self, simulate_request::Change};
use skerry_model::{access, text};

use crate::Component;

pub(super) struct Call {
    /// Such as `ClusterService/GetCluster`.
    pub method: &'static str,
    /// With none, every replica serves it.
    pub owner: Option<Component>,
    /// With none, any caller who is known may make it.
    pub role: Option<access::Role>,
    pub effect: Effect,
    /// With none, the request is a stream, and is not read.
    pub subject: Option<fn(Bytes) -> Result<Subject, DecodeError>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    Reads,
    Watches,
    /// It stores nothing, but needs a replica that is working.
    Consults,
    Writes,
}

#[derive(Default)]
pub(super) struct Subject {
    pub name: String,
    pub place: Place,
    pub validate_only: bool,
    /// What else the audit log should say. Never anything from a manifest or a credential.
    pub detail: String,
}

/// Where the caller must hold the role.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Place {
    #[default]
    Everywhere,
    /// In the namespace of the subject's name.
    There,
    Anywhere,
}

fn fleet(name: impl Into<String>) -> Subject {
    Subject {
        name: name.into(),
        ..Subject::default()
    }
}

fn within(name: String) -> Subject {
    Subject {
        place: Place::There,
        ..fleet(name)
    }
}

/// What every namespace shares.
fn shared() -> Subject {
    Subject {
        place: Place::Anywhere,
        ..Subject::default()
    }
}

/// A listing over all namespaces leaves out what the caller may not see.
fn under(parent: String) -> Subject {
    if ["", "namespaces/-"].contains(&parent.as_str()) {
        shared()
    } else {
        within(parent)
    }
}

fn applied(request: Option<v1::ApplyApplicationRequest>) -> Subject {
    within(
        request
            .and_then(|it| it.application)
            .unwrap_or_default()
            .name,
    )
}

fn flags<const N: usize>(each: [(&str, bool); N]) -> String {
    text::list_up_to(
        each.into_iter()
            .filter(|(_, is_set)| *is_set)
            .map(|(name, _)| name),
        N,
    )
}

impl Subject {
    fn noting(self, detail: impl Into<String>) -> Self {
        Self {
            detail: detail.into(),
            ..self
        }
    }

    fn unless(self, validate_only: bool) -> Self {
        Self {
            validate_only,
            ..self
        }
    }
}

macro_rules! calls {
    ($($service:ident by $owner:expr => {$($method:ident: $role:expr, $effect:ident, |$r:pat_param| $request:ident => $subject:expr;)*})*) => {
        [$($(Call {
            method: concat!(stringify!($service), "/", stringify!($method)),
            owner: $owner,
            role: $role,
            effect: Effect::$effect,
            subject: Some(|message| v1::$request::decode(message).map(|$r| $subject)),
        },)*)*]
    };
}

const VIEWER: Option<access::Role> = Some(access::Role::Viewer);
const EDITOR: Option<access::Role> = Some(access::Role::Editor);
const ADMIN: Option<access::Role> = Some(access::Role::Admin);

/// By path.
static CALLS: LazyLock<HashMap<String, Call>> = LazyLock::new(|| {
    let calls = calls! {
        ClusterService by Some(Component::ClusterWatcher) => {
            GetCluster: VIEWER, Reads, |_| GetClusterRequest => shared();
            ListClusters: VIEWER, Reads, |_| ListClustersRequest => shared();
            ListRegions: VIEWER, Reads, |_| ListRegionsRequest => shared();
            WatchClusters: VIEWER, Watches, |_| WatchClustersRequest => shared();
            DiagnoseCluster: ADMIN, Consults, |r| DiagnoseClusterRequest => fleet(r.name);
            CreateCluster: ADMIN, Writes, |r| CreateClusterRequest =>
                fleet(format!("clusters/{}", r.cluster_id)).unless(r.validate_only);
            UpdateCluster: ADMIN, Writes, |r| UpdateClusterRequest => {
                let cluster = r.cluster.unwrap_or_default();
                let detail = flags([("credential", cluster.credential.is_some()), ("confirm", r.confirm)]);
                fleet(cluster.name).unless(r.validate_only).noting(detail)
            };
            DeleteCluster: ADMIN, Writes, |r| DeleteClusterRequest => fleet(r.name).unless(r.validate_only);
        }
        ApplicationService by Some(Component::Planner) => {
            GetApplication: VIEWER, Reads, |r| GetApplicationRequest => within(r.name);
            ListApplications: VIEWER, Reads, |r| ListApplicationsRequest => under(r.parent);
            GetRevision: VIEWER, Reads, |r| GetRevisionRequest => within(r.name);
            ListRevisions: VIEWER, Reads, |r| ListRevisionsRequest => within(r.parent);
            RenderApplication: VIEWER, Consults, |r| RenderApplicationRequest => within(r.name);
            ApplyApplication: EDITOR, Writes, |r| ApplyApplicationRequest =>
                within(r.application.unwrap_or_default().name)
                    .unless(r.validate_only)
                    .noting(flags([("adopt", r.adopt), ("overwrite", r.overwrite), ("update_policy", r.update_policy), ("confirm", r.confirm)]));
            CreateApplication: EDITOR, Writes, |r| CreateApplicationRequest =>
                within(format!("{}/applications/{}", r.parent, r.application_id)).unless(r.validate_only);
            UpdateApplication: EDITOR, Writes, |r| UpdateApplicationRequest =>
                within(r.application.unwrap_or_default().name).unless(r.validate_only);
            ScaleApplication: EDITOR, Writes, |r| ScaleApplicationRequest => {
                let detail = format!("{} to {}", r.workload, r.replicas());
                within(r.name).unless(r.validate_only).noting(detail.trim_start())
            };
            PauseApplication: EDITOR, Writes, |r| PauseApplicationRequest => within(r.name).unless(r.validate_only);
            ResumeApplication: EDITOR, Writes, |r| ResumeApplicationRequest => within(r.name).unless(r.validate_only);
            RebalanceApplication: EDITOR, Writes, |r| RebalanceApplicationRequest => within(r.name);
            TestApplication: EDITOR, Writes, |r| TestApplicationRequest => within(r.name).unless(r.validate_only);
            RollbackApplication: EDITOR, Writes, |r| RollbackApplicationRequest => {
                let to = if r.revision == 0 { "the last healthy revision".into() } else { format!("revision {}", r.revision) };
                within(r.name).unless(r.validate_only).noting(format!("to {to}"))
            };
            SteerRollout: EDITOR, Writes, |r| SteerRolloutRequest => within(r.name.clone()).noting(r.action().as_str_name());
            DeleteApplication: EDITOR, Writes, |r| DeleteApplicationRequest =>
                within(r.name).unless(r.validate_only).noting(flags([("orphan", r.orphan), ("purge", r.purge), ("skip hooks", r.skip_hooks)]));
        }
        PolicyService by Some(Component::Planner) => {
            GetPolicy: VIEWER, Reads, |r| GetPolicyRequest => within(r.name);
            ListPolicies: VIEWER, Reads, |r| ListPoliciesRequest => under(r.parent);
            CreatePolicy: EDITOR, Writes, |r| CreatePolicyRequest =>
                within(format!("{}/policies/{}", r.parent, r.policy_id)).unless(r.validate_only);
            UpdatePolicy: EDITOR, Writes, |r| UpdatePolicyRequest =>
                within(r.policy.unwrap_or_default().name).unless(r.validate_only);
            DeletePolicy: EDITOR, Writes, |r| DeletePolicyRequest => within(r.name).unless(r.validate_only);
            GetProfile: VIEWER, Reads, |_| GetProfileRequest => shared();
            ListProfiles: VIEWER, Reads, |_| ListProfilesRequest => shared();
            UpdateProfile: ADMIN, Writes, |r| UpdateProfileRequest =>
                fleet(r.profile.unwrap_or_default().name).unless(r.validate_only);
            DeleteProfile: ADMIN, Writes, |r| DeleteProfileRequest => fleet(r.name).unless(r.validate_only);
            GetRegionDistances: VIEWER, Reads, |_| GetRegionDistancesRequest => shared();
            UpdateRegionDistances: ADMIN, Writes, |r| UpdateRegionDistancesRequest => fleet("").unless(r.validate_only);
            GetKindRule: VIEWER, Reads, |_| GetKindRuleRequest => shared();
            ListKindRules: VIEWER, Reads, |_| ListKindRulesRequest => shared();
            UpdateKindRule: ADMIN, Writes, |r| UpdateKindRuleRequest => {
                let spec = r.kind_rule.and_then(|rule| rule.spec).unwrap_or_default();
                fleet(format!("kindRules/{}.{}", spec.kind, spec.group)).unless(r.validate_only)
            };
            DeleteKindRule: ADMIN, Writes, |r| DeleteKindRuleRequest => fleet(r.name).unless(r.validate_only);
        }
        PlacementService by Some(Component::Planner) => {
            GetPlacement: VIEWER, Reads, |r| GetPlacementRequest => within(r.name);
            ListPlacements: VIEWER, Reads, |r| ListPlacementsRequest => under(r.parent);
            WatchPlacements: VIEWER, Watches, |r| WatchPlacementsRequest => under(r.parent);
            ListDecisions: VIEWER, Reads, |r| ListDecisionsRequest => match r.parent.strip_suffix("/applications/-") {
                Some(namespace) => under(namespace.into()),
                None => within(r.parent),
            };
            ExplainPlacement: VIEWER, Consults, |r| ExplainPlacementRequest => within(r.name);
            PlanApplication: VIEWER, Consults, |r| PlanApplicationRequest => applied(r.change);
            ExportFleet: ADMIN, Consults, |_| ExportFleetRequest => fleet("");
        }
        ControlService by Some(Component::Planner) => {
            GetControls: VIEWER, Consults, |_| GetControlsRequest => shared();
            Simulate: VIEWER, Consults, |r| SimulateRequest => match r.change {
                Some(Change::Apply(apply)) => applied(Some(apply)),
                Some(Change::Policy(v1::Policy { name, .. }) | Change::Rebalance(name)) => within(name),
                Some(Change::Cluster(_) | Change::Loss(_)) | None => fleet(""),
            };
            UpdateControls: ADMIN, Writes, |r| UpdateControlsRequest => {
                let (controls, paths) = (r.controls.unwrap_or_default(), r.update_mask.unwrap_or_default().paths);
                let thaws = !controls.frozen && paths.iter().any(|path| path == "frozen" || path == "*");
                let retains = controls.retention.is_some();
                fleet("").noting(flags([("freeze", controls.frozen), ("unfreeze", thaws), ("retention", retains)]))
            };
            ProceedFailover: ADMIN, Writes, |r| ProceedFailoverRequest => fleet("").noting(text::list_up_to(r.clusters, 10));
            GetKeyStatus: ADMIN, Reads, |_| GetKeyStatusRequest => fleet("");
            RotateKey: ADMIN, Writes, |_| RotateKeyRequest => fleet("");
        }
        RestoreService by Some(Component::Planner) => {
            ListDifferences: VIEWER, Reads, |r| ListDifferencesRequest => under(r.parent);
            AcceptDifferences: EDITOR, Writes, |r| AcceptDifferencesRequest => within(r.name).unless(r.validate_only);
        }
        StatusService by Some(Component::StatusAggregator) => {
            GetStatus: VIEWER, Reads, |r| GetStatusRequest => within(r.name);
            ListStatuses: VIEWER, Reads, |r| ListStatusesRequest => under(r.parent);
            WatchStatuses: VIEWER, Watches, |r| WatchStatusesRequest => under(r.parent);
            ListCopies: VIEWER, Reads, |r| ListCopiesRequest => within(r.parent);
            GetFleetSummary: VIEWER, Reads, |r| GetFleetSummaryRequest => under(r.parent);
        }
        AccessService by None => {
            GetCaller: None, Reads, |_| GetCallerRequest => shared();
            ListTokens: ADMIN, Reads, |_| ListTokensRequest => fleet("");
            CreateToken: ADMIN, Writes, |r| CreateTokenRequest =>
                fleet(format!("tokens/{}", r.token_id)).noting(text::list_up_to(r.token.unwrap_or_default().grants, 64));
            DeleteToken: ADMIN, Writes, |r| DeleteTokenRequest => fleet(r.name);
            ListBindings: ADMIN, Reads, |_| ListBindingsRequest => fleet("");
            UpdateBinding: ADMIN, Writes, |r| UpdateBindingRequest => {
                let binding = r.binding.unwrap_or_default();
                fleet(binding.name).noting(text::list_up_to(binding.grants, 64))
            };
            DeleteBinding: ADMIN, Writes, |r| DeleteBindingRequest => fleet(r.name);
            ListAuditEvents: ADMIN, Reads, |_| ListAuditEventsRequest => fleet("");
        }
        DiagnosisService by None => {
            Diagnose: ADMIN, Reads, |_| DiagnoseRequest => fleet("");
        }
    };
    let method = "ServerReflection/ServerReflectionInfo";
    let reflection = ["v1", "v1alpha"].map(|version| {
        let call = Call {
            method,
            owner: None,
            role: None,
            effect: Effect::Watches,
            subject: None,
        };
        (format!("/grpc.reflection.{version}.{method}"), call)
    });
    calls
        .into_iter()
        .map(|call| (format!("/skerry.v1.{}", call.method), call))
        .chain(reflection)
        .collect()
});

pub(super) fn find(path: &str) -> Option<&'static Call> {
    CALLS.get(path)
}
