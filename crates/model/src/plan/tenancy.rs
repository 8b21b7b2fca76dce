//! What limits one application because of the namespace that it is in: the namespace's grant, and
//! its quota.
//!
//! An application's *charge* is what its decision counts against the quota. The namespace's use is
//! the sum of those charges.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::placement::Placement;
use crate::{
    ClusterName, RevisionNumber,
    inventory::{Pod, Resources},
    is_default,
    kubernetes::{quantity::Quantity, taint::Taint},
    spec::{
        application::Application,
        namespace_grant::NamespaceGrant,
        policy::{Policy, PolicySpec, Priority, ReserveScope},
    },
};

/// The limits on one application. The default has none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tenancy {
    pub grant: Option<NamespaceGrant>,
    /// No admin has written its policy or applied it. This matters only if there is no grant.
    pub lacks_approval: bool,
    pub quota: Option<QuotaUse>,
    /// Its latest revision has yet to pass the grant and the quota.
    pub has_new_revision: bool,
    /// A rollout may keep an earlier revision in some clusters, at the latest one's counts.
    pub runs_earlier_revision: bool,
    /// Writes to some of its clusters are stopped, so it could not give up a replica.
    pub is_paused: bool,
}

/// A quota, and how much of it is in use.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct QuotaUse {
    pub hard: Resources,
    /// The charges of all the namespace's applications, this one included.
    pub used: Resources,
    /// This application's charge. `None` until it has been planned under the quota.
    pub own: Option<Resources>,
    /// How many applications were placed before the quota was set, and have no charge yet.
    pub uncharged: u32,
}

/// What a quota has let through of one workload's pods.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AdmittedPod {
    /// The template of the last revision that passed. It is placed while a later one is held back.
    pub pod: Arc<Pod>,
    /// What one pod is charged: the most of any revision that a cluster may still run.
    pub charge: Resources,
    /// The same, for the clusters in which overrides make it differ.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by_cluster: BTreeMap<ClusterName, Resources>,
}

impl AdmittedPod {
    pub fn charge_in(&self, cluster: &ClusterName) -> &Resources {
        self.by_cluster.get(cluster).unwrap_or(&self.charge)
    }
}

impl Tenancy {
    /// The part that follows from the application's own rows. `revision` is its latest.
    pub fn of(
        application: &Application,
        revision: RevisionNumber,
        policy: Option<&Policy>,
        placement: Option<&Placement>,
    ) -> Self {
        let decision = placement.map(|placement| &placement.decision);
        let is_staged = application.rollout_control.paused
            || policy.is_some_and(|policy| !is_default(&policy.spec.rollout));
        let runs_earlier_revision = placement.is_some_and(|placement| {
            let assignments = &placement.assignments;
            assignments.released != revision && (is_staged || assignments.rollout.is_some())
        });
        Self {
            runs_earlier_revision,
            grant: None,
            lacks_approval: application.restricted_to_edit_role
                && !policy.is_some_and(|policy| policy.approved),
            quota: None,
            has_new_revision: decision.is_none_or(|decision| {
                decision.revision != revision || decision.target.is_revision_blocked
            }),
            is_paused: application.paused.anywhere()
                || application.restore_state.suspended.is_some(),
        }
    }

    /// Whether the policy's toleration of this taint counts.
    pub fn may_tolerate(&self, taint: &Taint) -> bool {
        let Some(grant) = &self.grant else {
            return !self.lacks_approval;
        };
        let mut granted = grant.tolerations.iter();
        granted.any(|toleration| toleration.tolerates(&taint.key, &taint.value, taint.effect))
    }

    /// The policy's priority, or `Standard` if it may not have that.
    pub fn priority(&self, policy: &PolicySpec) -> Priority {
        let may_be_critical = match &self.grant {
            Some(grant) => grant.critical,
            None => !self.lacks_approval,
        };
        match policy.priority() {
            Priority::Critical if !may_be_critical => Priority::Standard,
            priority => priority,
        }
    }

    /// The policy's `failover.reserve`, if it may have that.
    pub fn reserve(&self, policy: &PolicySpec) -> Option<ReserveScope> {
        let may_reserve = match &self.grant {
            Some(grant) => grant.reserve,
            None => !self.lacks_approval,
        };
        if !may_reserve {
            return None;
        }
        policy.failover.reserve
    }
}

/// The amount of one resource, which is 0 if there is no entry.
pub fn amount(resources: &Resources, name: &str) -> Quantity {
    resources.get(name).copied().unwrap_or_default()
}

impl QuotaUse {
    fn own_amount(&self, name: &str) -> Quantity {
        let own = self.own.as_ref();
        own.map(|own| amount(own, name)).unwrap_or_default()
    }

    /// What the namespace's other applications are charged.
    pub fn used_by_others(&self, name: &str) -> Quantity {
        let used = amount(&self.used, name).0;
        Quantity(used.saturating_sub(self.own_amount(name).0).max(0))
    }

    /// The limited resources that `charge` would raise beyond the quota. A charge that raises
    /// nothing always passes. While some of the use is unknown, nothing may rise.
    pub fn exceeded_by(&self, charge: &Resources) -> Vec<&str> {
        let mut exceeded = Vec::new();
        for (name, hard) in &self.hard {
            let wanted = amount(charge, name);
            let total = wanted.0.saturating_add(self.used_by_others(name).0);
            if wanted > self.own_amount(name) && (total > hard.0 || self.uncharged > 0) {
                exceeded.push(name.as_str());
            }
        }
        exceeded
    }
}
