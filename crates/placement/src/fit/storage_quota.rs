//! What a workload's claims cost under a ResourceQuota.

use skerry_model::{
    inventory::{
        Claim, ClaimSpec, ClaimTemplate, DEFAULT_CLASS, InventoryKind, InventoryObject, Pod,
        Resources,
    },
    quantity::Quantity,
};

use super::{FitContext, requests};

/// Each replica gets a claim from each of these.
pub(super) fn claim_templates(pod: &Pod) -> impl Iterator<Item = &ClaimTemplate> {
    let ephemeral = pod.spec.volumes.iter().flat_map(|volume| &volume.ephemeral);
    ephemeral.map(|ephemeral| &ephemeral.volume_claim_template)
}

fn as_claim(fact: &InventoryObject) -> Option<&Claim> {
    match fact {
        InventoryObject::Claim(claim) => Some(claim),
        _ => None,
    }
}

impl<'a> FitContext<'a> {
    /// What a claim costs, under every name that a quota may use for it.
    fn claim_charge(&self, claim: &ClaimSpec) -> Resources {
        let size = claim
            .resources
            .requests
            .get("storage")
            .copied()
            .unwrap_or_default();
        let one = Quantity::units(1);
        let mut charge = Resources::from([
            ("requests.storage".into(), size),
            ("persistentvolumeclaims".into(), one),
            ("count/persistentvolumeclaims".into(), one),
        ]);
        if let Some(class) = claim
            .storage_class_name
            .as_deref()
            .or_else(|| self.default_storage_class())
        {
            charge.insert(
                format!("{class}.storageclass.storage.k8s.io/requests.storage"),
                size,
            );
            charge.insert(
                format!("{class}.storageclass.storage.k8s.io/persistentvolumeclaims"),
                one,
            );
        }
        charge
    }

    fn default_storage_class(&self) -> Option<&'a str> {
        // Of several defaults Kubernetes takes the newest, which one among the manifests will be.
        for inventory in [self.workload_info.bundled_objects, self.cluster.inventory()] {
            for fact in inventory.list(InventoryKind::StorageClasses, "", "") {
                if let InventoryObject::StorageClass(class) = fact
                    && class
                        .metadata
                        .annotations
                        .get(DEFAULT_CLASS)
                        .is_some_and(|value| value == "true")
                {
                    return Some(&class.metadata.name);
                }
            }
        }
        None
    }

    /// What the claims of one replica cost.
    pub(super) fn template_charge(&self, pod: &Pod) -> Resources {
        let mut total = Resources::new();
        for template in claim_templates(pod) {
            requests::add(&mut total, &self.claim_charge(&template.spec), 1);
        }
        total
    }

    /// What all the claims in the namespace cost.
    pub(super) fn existing_claims_charge(&self) -> Resources {
        let mut total = Resources::new();
        for claim in self
            .cluster
            .inventory()
            .list(InventoryKind::Claims, self.namespace(), "")
            .filter_map(as_claim)
        {
            requests::add(&mut total, &self.claim_charge(&claim.spec), 1);
        }
        total
    }

    /// What the workload's replicas need not ask for again, since their claims exist.
    pub(super) fn own_claims_charge(&self) -> Resources {
        let mut total = Resources::new();
        for template in claim_templates(&self.pod) {
            requests::add(
                &mut total,
                &self.claim_charge(&template.spec),
                self.claims_made_from(template) as i64,
            );
        }
        total
    }

    fn claims_made_from(&self, template: &ClaimTemplate) -> usize {
        let inventory = self.cluster.inventory();
        let workload = self.workload_info.workload;
        // The claim of an ephemeral volume is named after its pod.
        if template.metadata.name.is_empty() {
            let has_claim = |pod: &str| {
                inventory
                    .list(InventoryKind::Claims, self.namespace(), &format!("{pod}-"))
                    .next()
                    .is_some()
            };
            return inventory
                .pods_of(workload)
                .filter(|pod| has_claim(&pod.name))
                .count();
        }
        // A StatefulSet's claim outlives its pod, and the next pod with that ordinal takes it again.
        let prefix = format!("{}-{}-", template.metadata.name, workload.key.name());
        let claims = inventory
            .list(InventoryKind::Claims, self.namespace(), &prefix)
            .filter_map(as_claim);
        claims
            .filter(|claim| claim.metadata.name[prefix.len()..].parse::<u32>().is_ok())
            .count()
    }

    /// The claims among the manifests that the cluster does not have yet.
    pub(super) fn uncreated_claims(&self) -> impl Iterator<Item = &'a Claim> + use<'a> {
        let namespace = self.namespace();
        let inventory = self.cluster.inventory();
        let brought = self
            .workload_info
            .bundled_objects
            .list(InventoryKind::Claims, namespace, "")
            .filter_map(as_claim);
        brought.filter(move |claim| {
            inventory
                .get(InventoryKind::Claims, namespace, &claim.metadata.name)
                .is_none()
        })
    }

    pub(super) fn uncreated_claims_charge(&self) -> Resources {
        let mut total = Resources::new();
        for claim in self.uncreated_claims() {
            requests::add(&mut total, &self.claim_charge(&claim.spec), 1);
        }
        total
    }

    pub(super) fn mounts(&self, claim: &Claim) -> bool {
        let mut mounted = self
            .pod
            .spec
            .volumes
            .iter()
            .flat_map(|volume| &volume.persistent_volume_claim);
        mounted.any(|mounted| mounted.claim_name == claim.metadata.name)
    }
}
