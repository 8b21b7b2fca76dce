//! Remembers how pods of one shape fare in a cluster, since most decisions leave most clusters as they were.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;
use skerry_model::{
    hash,
    inventory::InventoryKind,
    profile::{Predicate, Priority},
};

use super::Estimate;
use crate::{
    fit::{NodeSnapshot, WorkloadInfo},
    fleet::ClusterSnapshot,
};

const SHAPES_KEPT: usize = 32;

/// One floor's. A copy starts empty, since a floor is copied in order to be changed.
#[derive(Default)]
pub(crate) struct EstimateCache(Mutex<VecDeque<(Key, Arc<Estimate>)>>);

impl Clone for EstimateCache {
    fn clone(&self) -> Self {
        Self::default()
    }
}

/// A text, after its hash so that two are soon told apart.
#[derive(Clone, PartialEq)]
struct Key(u64, Arc<str>);

/// All that a workload's appraisal depends on, apart from the cluster.
pub(super) struct PodSignature<'a> {
    subject: &'a WorkloadInfo<'a>,
    namespace: &'a str,
    prefix: &'a str,
    anonymous: Key,
    /// With the pod's namespace and labels, for a cluster in which something looks at those.
    named: Key,
}

impl<'a> PodSignature<'a> {
    /// `None` if it also depends on the rest of the application, on other clusters or on a cluster's own labels.
    pub fn of(subject: &'a WorkloadInfo<'a>) -> Option<Self> {
        use Priority::*;
        let (workload, profile, pod) = (subject.workload, subject.profile, &subject.workload.pod);
        let on_labels = |it: &Predicate| {
            matches!(
                it,
                Predicate::LabelsPresence { .. } | Predicate::ServiceAffinity { .. }
            )
        };
        let local = [
            Equal,
            LeastRequested,
            MostRequested,
            Balanced,
            NodeAffinity,
            TaintToleration,
            InterPodAffinity,
        ];
        let shapes_pods = [
            InventoryKind::Quotas,
            InventoryKind::LimitRanges,
            InventoryKind::Namespaces,
            InventoryKind::RuntimeClasses,
            InventoryKind::PriorityClasses,
        ];
        let stands_alone = !profile.predicates.values().any(on_labels)
            && profile
                .priorities
                .values()
                .all(|(priority, _)| local.contains(priority))
            && !subject
                .bundled_objects
                .facts()
                .any(|fact| shapes_pods.contains(&fact.identity().0))
            && workload.overridden.is_empty()
            && pod.unmodelled_field().is_none()
            && !pod.has_pod_affinity()
            && pod.spec.topology_spread_constraints.is_empty()
            && pod.spec.volumes.is_empty();
        let mut spec = stands_alone.then(|| pod.spec.clone())?;
        spec.containers_mut()
            .for_each(|container| container.image.clear());
        let anonymous = format!(
            "{:?}",
            (
                spec,
                workload.replicas,
                &profile.predicates,
                &profile.priorities
            )
        );
        let namespace = workload.key.namespace();
        let named = format!(
            "{anonymous}{:?}",
            (namespace, &pod.metadata.namespace, &pod.metadata.labels)
        );
        let [anonymous, named] =
            [anonymous, named].map(|text| Key(hash::stable([text.as_str()]), text.into()));
        Some(Self {
            subject,
            namespace,
            prefix: workload.pod_prefix(),
            anonymous,
            named,
        })
    }

    /// Whether the workload has no pod there, real or promised. Only then does it fare as others of its shape do.
    pub fn is_new_to(&self, site: &ClusterSnapshot, floor: &NodeSnapshot) -> bool {
        let workload = self.subject.workload;
        !floor.has_assumed_pods(&workload.key)
            && !site
                .inventory()
                .pods(self.namespace, self.prefix)
                .any(|pod| workload.owns(pod))
    }

    /// What `appraise` gives, or gave before, in a cluster that the workload is new to.
    pub fn recall(
        &self,
        site: &ClusterSnapshot,
        floor: &NodeSnapshot,
        appraise: impl FnOnce() -> Arc<Estimate>,
    ) -> Arc<Estimate> {
        let inventory = site.inventory();
        let is_ruled = [InventoryKind::Quotas, InventoryKind::LimitRanges]
            .into_iter()
            .any(|it| inventory.has_any(it, self.namespace));
        let (key, mut memo) = (
            if is_ruled || floor.has_pod_affinity {
                &self.named
            } else {
                &self.anonymous
            },
            floor.estimate_cache.0.lock(),
        );
        if let Some((_, known)) = memo.iter().find(|(it, _)| it == key) {
            return known.clone();
        }
        let appraisal = appraise();
        memo.truncate(SHAPES_KEPT - 1);
        memo.push_front((key.clone(), appraisal.clone()));
        appraisal
    }
}
