//! Works out how much of a ResourceQuota is used by PersistentVolumeClaims: those that exist, those
//! among the manifests, and those that each replica gets from a template.

use skerry_model::{
    inventory::{
        Claim, ClaimSpec, ClaimTemplate, DEFAULT_CLASS, InventoryKind, InventoryObject, Pod,
        Resources, StorageClass,
    },
    kubernetes::quantity::Quantity,
};

use super::FitContext;
use crate::{inventory::Inventory, requests};

/// The pod's claim templates. Every replica gets a claim of its own from each template.
pub(crate) fn claim_templates(pod: &Pod) -> impl Iterator<Item = &ClaimTemplate> {
    let ephemeral = pod.spec.volumes.iter().flat_map(|volume| &volume.ephemeral);
    ephemeral.map(|ephemeral| &ephemeral.volume_claim_template)
}

/// The claims in a namespace whose names start with `prefix`.
fn claims_in<'a>(
    inventory: &'a Inventory,
    namespace: &str,
    prefix: &'a str,
) -> impl Iterator<Item = &'a Claim> + use<'a> {
    let objects = inventory.list(InventoryKind::Claims, namespace, prefix);
    objects.filter_map(|object| match object {
        InventoryObject::Claim(claim) => Some(&**claim),
        _ => None,
    })
}

pub(super) fn is_default_class(class: &StorageClass) -> bool {
    let annotation = class.metadata.annotations.get(DEFAULT_CLASS);
    annotation.is_some_and(|value| value == "true")
}

impl<'a> FitContext<'a> {
    /// The application's own StorageClasses, and then the cluster's.
    pub(super) fn storage_classes(&self) -> impl Iterator<Item = &'a StorageClass> + use<'a> {
        [self.info.bundled_objects, self.cluster.inventory]
            .into_iter()
            .flat_map(|inventory| inventory.list(InventoryKind::StorageClasses, "", ""))
            .filter_map(|object| match object {
                InventoryObject::StorageClass(class) => Some(&**class),
                _ => None,
            })
    }

    /// The default StorageClass. Kubernetes takes the newest of several defaults, and a class among
    /// the application's manifests will be the newest, so such a class is preferred.
    fn default_storage_class(&self) -> Option<&'a str> {
        let class = self
            .storage_classes()
            .find(|class| is_default_class(class))?;
        Some(&class.metadata.name)
    }

    /// What a claim uses, under every name that a quota may have for it.
    fn claim_usage(&self, claim: &ClaimSpec) -> Resources {
        let size = claim.resources.requests.get("storage");
        let size = size.copied().unwrap_or_default();
        let one = Quantity::units(1);
        let mut usage = Resources::from([
            ("requests.storage".into(), size),
            ("persistentvolumeclaims".into(), one),
            ("count/persistentvolumeclaims".into(), one),
        ]);
        let named_class = claim.storage_class_name.as_deref();
        if let Some(class) = named_class.or_else(|| self.default_storage_class()) {
            let prefix = format!("{class}.storageclass.storage.k8s.io");
            usage.insert(format!("{prefix}/requests.storage"), size);
            usage.insert(format!("{prefix}/persistentvolumeclaims"), one);
        }
        usage
    }

    fn total_usage<'c>(&self, claims: impl Iterator<Item = &'c ClaimSpec>) -> Resources {
        let mut total = Resources::new();
        for claim in claims {
            requests::add(&mut total, &self.claim_usage(claim), 1);
        }
        total
    }

    /// The usage of the claims that one replica gets from its templates.
    pub(super) fn claim_templates_usage(&self, pod: &Pod) -> Resources {
        self.total_usage(claim_templates(pod).map(|template| &template.spec))
    }

    /// What all the claims in the namespace use.
    pub(super) fn existing_claims_usage(&self) -> Resources {
        let claims = claims_in(self.cluster.inventory, self.namespace(), "");
        self.total_usage(claims.map(|claim| &claim.spec))
    }

    /// The usage of the existing claims that were made from the workload's templates. The replicas
    /// reuse these claims, so they need no further quota for them.
    pub(super) fn own_claims_usage(&self) -> Resources {
        let mut total = Resources::new();
        for template in claim_templates(&self.pod) {
            let count = self.count_claims_from(template) as i64;
            requests::add(&mut total, &self.claim_usage(&template.spec), count);
        }
        total
    }

    fn count_claims_from(&self, template: &ClaimTemplate) -> usize {
        let inventory = self.cluster.inventory;
        let workload = self.workload();
        // The template of an ephemeral volume has no name, and its claim is named after the pod.
        if template.metadata.name.is_empty() {
            let has_claim = |pod_name: &str| {
                let prefix = format!("{pod_name}-");
                let mut claims = claims_in(inventory, self.namespace(), &prefix);
                claims.next().is_some()
            };
            let pods = inventory.pods_of(workload);
            return pods.filter(|pod| has_claim(&pod.name)).count();
        }
        // A StatefulSet's claim outlives its pod, and the next pod with that ordinal reuses it.
        let prefix = format!("{}-{}-", template.metadata.name, workload.key.name());
        claims_in(inventory, self.namespace(), &prefix)
            .filter(|claim| claim.metadata.name[prefix.len()..].parse::<u32>().is_ok())
            .count()
    }

    /// The claims among the manifests that the cluster does not have yet.
    pub(super) fn uncreated_claims(&self) -> impl Iterator<Item = &'a Claim> + use<'a> {
        let namespace = self.namespace();
        let inventory = self.cluster.inventory;
        claims_in(self.info.bundled_objects, namespace, "").filter(move |claim| {
            let existing = inventory.get(InventoryKind::Claims, namespace, &claim.metadata.name);
            existing.is_none()
        })
    }

    pub(super) fn uncreated_claims_usage(&self) -> Resources {
        self.total_usage(self.uncreated_claims().map(|claim| &claim.spec))
    }

    /// Whether the workload's pods mount a claim.
    pub(super) fn mounts(&self, claim: &Claim) -> bool {
        self.mounted_claims()
            .any(|name| name == claim.metadata.name)
    }
}
