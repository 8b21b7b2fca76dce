//! Leaves to a controller the fields that a manifest holds blank for it to fill, such as a
//! webhook's `caBundle`.
//!
//! Skerry sends such a placeholder as it is written until someone fills it. From then on Skerry
//! leaves it out of its applies, so that neither a repair of drift nor a later revision blanks it
//! again.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;
use skerry_model::ObjectKey;

use super::owners::Owners;
use crate::untyped::{fields, items, items_mut};

/// These annotations ask a controller to write `caBundle`, whatever the manifest has there.
const INJECTION_ANNOTATIONS: [&str; 4] = [
    "cert-manager.io/inject-ca-from",
    "cert-manager.io/inject-ca-from-secret",
    "cert-manager.io/inject-apiserver-ca",
    "service.beta.openshift.io/inject-cabundle",
];
/// The values of a blank `caBundle`: nothing, and a line break in base64 as charts and Kubebuilder
/// write it.
const BLANK_BUNDLES: [&str; 3] = ["", "Cg==", "XG4="];
/// How the names of the field managers of interactive tools begin. A browser's is `Mozilla`, and
/// Lens's is `node-fetch`.
const INTERACTIVE_MANAGERS: [&str; 6] = [
    "kubectl",
    "k9s",
    "Mozilla",
    "node-fetch",
    "dashboard",
    "headlamp",
];

/// Takes out of `manifest` the placeholders that have been filled in the live object.
pub fn omit_placeholders(
    key: &ObjectKey,
    manifest: &mut Value,
    metadata: &ObjectMeta,
    live: &Value,
) {
    let annotations = &manifest["metadata"]["annotations"];
    let asks_for_injection = INJECTION_ANNOTATIONS
        .iter()
        .any(|name| annotations.get(name).is_some());
    let mut object = ManifestPart {
        wanted: manifest,
        live,
        owners: Owners::of(metadata),
    };
    match (key.group(), key.kind()) {
        ("", "Secret" | "ConfigMap") => {
            for field in ["data", "binaryData"] {
                if let Some(mut data) = object.at(&[field]) {
                    data.omit_blank_values();
                }
            }
        }
        ("", "PersistentVolumeClaim") => {
            if let Some(mut spec) = object.at(&["spec"]) {
                spec.omit_blank_value("volumeName");
            }
        }
        ("rbac.authorization.k8s.io", "ClusterRole") => object.omit_aggregated_rules(),
        ("apiregistration.k8s.io", "APIService") => {
            object.omit_ca_bundle(&["spec"], asks_for_injection);
        }
        ("apiextensions.k8s.io", "CustomResourceDefinition") => {
            let client_config = ["spec", "conversion", "webhook", "clientConfig"];
            object.omit_ca_bundle(&client_config, asks_for_injection);
        }
        ("admissionregistration.k8s.io", _) => object.omit_in_webhooks(asks_for_injection),
        _ => {}
    }
}

/// A part of the manifest, with the same part of the live object and the managers that own it.
struct ManifestPart<'a> {
    /// The part in the manifest, from which placeholders are removed.
    wanted: &'a mut Value,
    /// The part in the live object, or null if it has none.
    live: &'a Value,
    owners: Owners<'a>,
}

impl ManifestPart<'_> {
    /// The part at a path of field names below this one, if the manifest has it.
    fn at(&mut self, path: &[&str]) -> Option<ManifestPart<'_>> {
        let mut part = ManifestPart {
            wanted: &mut *self.wanted,
            live: self.live,
            owners: self.owners.clone(),
        };
        for name in path {
            part = ManifestPart {
                wanted: part.wanted.get_mut(name)?,
                live: &part.live[name],
                owners: part.owners.field(name),
            };
        }
        Some(part)
    }

    fn omit(&mut self, name: &str) {
        if let Some(fields) = self.wanted.as_object_mut() {
            fields.remove(name);
        }
    }

    /// Whether the live field has a value that stays if Skerry does not send it.
    fn is_filled(&self, name: &str) -> bool {
        let owners = self.owners.field(name);
        !self.live[name].is_null() && (owners.skerry.is_none() || !owners.others.is_empty())
    }

    /// A value that a person has set is drift, and not a filled placeholder.
    fn is_edited_by_hand(&self, name: &str) -> bool {
        let others = self.owners.field(name).others;
        others.iter().any(|other| is_interactive(other.manager))
    }

    fn omit_blank_value(&mut self, name: &str) {
        if self.wanted[name] == "" && self.is_filled(name) && !self.is_edited_by_hand(name) {
            self.omit(name);
        }
    }

    fn omit_blank_values(&mut self) {
        let names: Vec<_> = fields(self.wanted).map(|(name, _)| name.clone()).collect();
        for name in names {
            self.omit_blank_value(&name);
        }
    }

    /// Kubernetes writes the rules of a ClusterRole that has an `aggregationRule`.
    fn omit_aggregated_rules(&mut self) {
        if self.wanted.get("aggregationRule").is_some() && self.is_filled("rules") {
            self.omit("rules");
        }
    }

    /// Omits the placeholders of each webhook in a webhook configuration.
    fn omit_in_webhooks(&mut self, asks_for_injection: bool) {
        let Some(list) = self.at(&["webhooks"]) else {
            return;
        };
        for wanted in items_mut(list.wanted) {
            let live = items(list.live)
                .iter()
                .find(|live| live["name"] == wanted["name"]);
            let Some(live) = live else {
                continue;
            };
            let mut webhook = ManifestPart {
                owners: list.owners.item(wanted),
                wanted,
                live,
            };
            webhook.omit_ca_bundle(&["clientConfig"], asks_for_injection);
            webhook.omit_failure_policy();
        }
    }

    /// Omits the `caBundle` of the map at the path `parent`. Even an interactive tool may fill it,
    /// since the Jobs that install a chart do so with kubectl.
    fn omit_ca_bundle(&mut self, parent: &[&str], asks_for_injection: bool) {
        let Some(mut parent) = self.at(parent) else {
            return;
        };
        let is_blank = BLANK_BUNDLES
            .iter()
            .any(|blank| parent.wanted["caBundle"] == *blank);
        if (is_blank || asks_for_injection) && parent.is_filled("caBundle") {
            parent.omit("caBundle");
        }
    }

    /// Omits a webhook's `failurePolicy` if the manager that filled its `caBundle` has set that
    /// too. A webhook is often installed with `Ignore`, and whatever gives it its certificate then
    /// switches it to `Fail`.
    fn omit_failure_policy(&mut self) {
        let sends_ca_bundle = self.wanted["clientConfig"].get("caBundle").is_some();
        if sends_ca_bundle || self.is_edited_by_hand("failurePolicy") {
            return;
        }
        let bundle_owners = self.owners.field("clientConfig").field("caBundle").others;
        for policy_owner in self.owners.field("failurePolicy").others {
            if bundle_owners
                .iter()
                .any(|owner| owner.manager == policy_owner.manager)
            {
                self.omit("failurePolicy");
                return;
            }
        }
    }
}

fn is_interactive(manager: &str) -> bool {
    INTERACTIVE_MANAGERS
        .iter()
        .any(|tool| manager.starts_with(tool))
}
