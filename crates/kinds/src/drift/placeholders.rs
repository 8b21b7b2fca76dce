//! Leaves to a controller the fields that a manifest holds open for it.
//!
//! A placeholder is sent as written until someone fills it. From then on it is left out, so that neither a repair nor a
//! later revision blanks it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;
use skerry_model::ObjectKey;

use super::{owners::Owners, place::items};

/// These ask a controller to write `caBundle`, whatever the manifest has there.
const INJECTION_ANNOTATIONS: [&str; 4] = [
    "cert-manager.io/inject-ca-from",
    "cert-manager.io/inject-ca-from-secret",
    "cert-manager.io/inject-apiserver-ca",
    "service.beta.openshift.io/inject-cabundle",
];
/// Nothing, and a line break in base64 as charts and Kubebuilder write it.
const BLANK_BUNDLES: [&str; 3] = ["", "Cg==", "XG4="];
/// How the field managers of interactive tools begin. A browser's is `Mozilla`, and Lens's is `node-fetch`.
const INTERACTIVE_MANAGERS: [&str; 6] = [
    "kubectl",
    "k9s",
    "Mozilla",
    "node-fetch",
    "dashboard",
    "headlamp",
];

/// Takes the placeholders that have been filled out of `manifest`.
pub fn omit_placeholders(
    key: &ObjectKey,
    manifest: &mut Value,
    metadata: &ObjectMeta,
    live: &Value,
) {
    let annotations = &manifest["metadata"]["annotations"];
    let is_injected = INJECTION_ANNOTATIONS
        .iter()
        .any(|name| annotations.get(name).is_some());
    let mut object = Mapping {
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
        ("apiregistration.k8s.io", "APIService") => object.omit_ca_bundle(&["spec"], is_injected),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => {
            object.omit_ca_bundle(
                &["spec", "conversion", "webhook", "clientConfig"],
                is_injected,
            );
        }
        ("admissionregistration.k8s.io", _) => {
            let Some(list) = object.at(&["webhooks"]) else {
                return;
            };
            for wanted in list.wanted.as_array_mut().into_iter().flatten() {
                let Some(live) = items(list.live)
                    .iter()
                    .find(|it| it["name"] == wanted["name"])
                else {
                    continue;
                };
                let mut webhook = Mapping {
                    owners: list.owners.item(wanted),
                    wanted,
                    live,
                };
                webhook.omit_ca_bundle(&["clientConfig"], is_injected);
                webhook.omit_failure_policy();
            }
        }
        _ => {}
    }
}

/// A part of the manifest, with its live counterpart.
struct Mapping<'a> {
    wanted: &'a mut Value,
    live: &'a Value,
    owners: Owners<'a>,
}

impl Mapping<'_> {
    fn at(&mut self, path: &[&str]) -> Option<Mapping<'_>> {
        let mut at = Mapping {
            wanted: &mut *self.wanted,
            live: self.live,
            owners: self.owners.clone(),
        };
        for name in path {
            at = Mapping {
                wanted: at.wanted.get_mut(name)?,
                live: &at.live[name],
                owners: at.owners.field(name),
            };
        }
        Some(at)
    }

    fn omit(&mut self, name: &str) {
        if let Some(fields) = self.wanted.as_object_mut() {
            fields.remove(name);
        }
    }

    /// Whether the field has a value that stays if Skerry does not send it.
    fn is_filled(&self, name: &str) -> bool {
        let owners = self.owners.field(name);
        !self.live[name].is_null() && (owners.own.is_none() || !owners.others.is_empty())
    }

    fn is_edited_by_hand(&self, name: &str) -> bool {
        let is_interactive = |manager: &str| {
            INTERACTIVE_MANAGERS
                .iter()
                .any(|tool| manager.starts_with(tool))
        };
        self.owners
            .field(name)
            .others
            .iter()
            .any(|(manager, _)| is_interactive(manager))
    }

    fn omit_blank_value(&mut self, name: &str) {
        if self.wanted[name] == "" && self.is_filled(name) && !self.is_edited_by_hand(name) {
            self.omit(name);
        }
    }

    fn omit_blank_values(&mut self) {
        let names = Vec::from_iter(
            self.wanted
                .as_object()
                .into_iter()
                .flat_map(|fields| fields.keys().cloned()),
        );
        for name in names {
            self.omit_blank_value(&name);
        }
    }

    fn omit_aggregated_rules(&mut self) {
        if self.wanted.get("aggregationRule").is_some() && self.is_filled("rules") {
            self.omit("rules");
        }
    }

    /// Any manager may fill it, since install Jobs do so with kubectl.
    fn omit_ca_bundle(&mut self, parent: &[&str], is_injected: bool) {
        let Some(mut parent) = self.at(parent) else {
            return;
        };
        let is_blank = BLANK_BUNDLES
            .iter()
            .any(|blank| parent.wanted["caBundle"] == *blank);
        if (is_blank || is_injected) && parent.is_filled("caBundle") {
            parent.omit("caBundle");
        }
    }

    /// A webhook is often installed with `Ignore`, and whatever gives it its certificate then switches it to `Fail`.
    fn omit_failure_policy(&mut self) {
        if self.wanted["clientConfig"].get("caBundle").is_some()
            || self.is_edited_by_hand("failurePolicy")
        {
            return;
        }
        let injectors = self.owners.field("clientConfig").field("caBundle").others;
        let setters = self.owners.field("failurePolicy").others;
        if setters
            .iter()
            .any(|(setter, _)| injectors.iter().any(|(injector, _)| injector == setter))
        {
            self.omit("failurePolicy");
        }
    }
}
