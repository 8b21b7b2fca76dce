//! The changes that can be forecast, and what each does to the forecast's copy of the fleet.
//!
//! A forecast works out what a change would do to each application, without making the change. It
//! places the applications on a private, in-memory copy of what is known of the clusters.

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;
use skerry_model::{
    AppId, ClusterName, Invalid, PolicyId,
    access::Caller,
    spec::{cluster::Cluster, namespace_grant::NamespaceGrant, policy::PolicySpec},
};
use skerry_placement::fleet::{ClusterSnapshot, FailoverState, Fleet};
use skerry_runtime::ServiceError;

use crate::{applications::Edit, not_found};

/// A change whose effect on the fleet a user wants to know before it happens.
pub(crate) enum ProposedChange<'a> {
    /// An application is applied, perhaps with a policy that others use too.
    Apply(&'a Edit),
    /// A policy gets this spec.
    Policy(&'a PolicyId, &'a PolicySpec, &'a Caller),
    /// A cluster gets these labels and this spec. The other fields are ignored.
    Cluster(&'a Cluster),
    /// These clusters become unreachable, and stay so until their applications fail over.
    Loss(&'a BTreeSet<ClusterName>),
    /// An application's replicas are divided afresh.
    Rebalance(&'a AppId),
    /// One workload of an application gets this fleet-wide count.
    Scale {
        id: &'a AppId,
        workload: &'a str,
        replicas: u32,
    },
    /// A namespace gets this grant.
    Grant(&'a NamespaceGrant),
    /// This cluster is removed from the fleet.
    Removal(&'a ClusterName),
}

/// What a forecast is about, as far as that decides which applications it lists.
pub(super) enum Focus {
    /// This application is listed even if it would not move.
    Application(AppId),
    /// The applications that would leave this cluster, or should and cannot, are listed too.
    Cluster(ClusterName),
    /// Every application in these lost clusters is listed.
    Loss(BTreeSet<ClusterName>),
    /// Only the applications whose placement would change, or that would stay in a cluster that
    /// their policy rules out, are listed.
    None,
}

impl ProposedChange<'_> {
    /// Makes the change in a copy of the fleet, if it is a change to clusters.
    pub(super) fn apply_to(&self, fleet: &mut Fleet) -> Result<(), ServiceError> {
        match self {
            Self::Cluster(proposed) => {
                let cluster = &mut snapshot_mut(fleet, &proposed.name)?.cluster;
                cluster.labels = proposed.labels.clone();
                cluster.spec = proposed.spec.clone();
            }
            Self::Loss(names) => {
                for name in *names {
                    let snapshot = snapshot_mut(fleet, name)?;
                    let health = &mut snapshot.cluster.health;
                    if health.ready {
                        // The date in the future has explanations say "would be", and not "is".
                        health.ready = false;
                        health.since = Timestamp::now() + jiff::SignedDuration::from_hours(1);
                    }
                    // Dating the outage from 1970 makes it longer than any policy waits before it
                    // fails over.
                    snapshot.failover_state = Some(FailoverState::Counted {
                        since: Timestamp::UNIX_EPOCH,
                        applications: 0,
                    });
                }
            }
            Self::Removal(name) => {
                if fleet.snapshots.remove(*name).is_none() {
                    return Err(not_found::cluster(name));
                }
            }
            Self::Apply(_)
            | Self::Policy(..)
            | Self::Rebalance(_)
            | Self::Scale { .. }
            | Self::Grant(_) => {}
        }
        Ok(())
    }

    pub(super) fn focus(&self) -> Focus {
        match *self {
            Self::Apply(edit) => Focus::Application(edit.id.clone()),
            Self::Scale { id, .. } => Focus::Application(id.clone()),
            Self::Cluster(cluster) => Focus::Cluster(cluster.name.clone()),
            Self::Removal(name) => Focus::Cluster(name.clone()),
            Self::Loss(lost) => Focus::Loss(lost.clone()),
            Self::Policy(..) | Self::Rebalance(_) | Self::Grant(_) => Focus::None,
        }
    }
}

fn snapshot_mut<'a>(
    fleet: &'a mut Fleet,
    name: &ClusterName,
) -> Result<&'a mut ClusterSnapshot, ServiceError> {
    match fleet.snapshots.get_mut(name) {
        Some(snapshot) => Ok(Arc::make_mut(snapshot)),
        None => Err(not_found::cluster(name)),
    }
}

/// The clusters whose loss is to be forecast. Each selector is a cluster's name or a `key=value`
/// label, and must match at least one cluster.
pub(crate) fn select_lost_clusters(
    fleet: &Fleet,
    selectors: &[String],
) -> Result<BTreeSet<ClusterName>, Invalid> {
    if selectors.is_empty() {
        return Err(Invalid::at("loss", "give a cluster or a label"));
    }
    let mut lost = BTreeSet::new();
    for selector in selectors {
        let selected: Vec<ClusterName> = fleet
            .clusters()
            .filter(|cluster| is_selected(cluster, selector))
            .map(|cluster| cluster.name.clone())
            .collect();
        if selected.is_empty() {
            return Err(Invalid::at(
                "loss",
                format!("{selector:?} picks no cluster"),
            ));
        }
        lost.extend(selected);
    }
    Ok(lost)
}

fn is_selected(cluster: &Cluster, selector: &str) -> bool {
    let Some((key, value)) = selector.split_once('=') else {
        return cluster.name.as_str() == selector;
    };
    cluster.label(key) == Some(value) || cluster.labels.get(key) == Some(value)
}
