//! Converts one rule of a Karmada OverridePolicy into Skerry's overrides of one object.
//!
//! A rule is a list of changes, called overriders, for some clusters. An override is Skerry's patch
//! for some clusters. Many overriders work from a field's present value, so a `FieldHistory` keeps
//! each field's versions: the values that earlier rules have given it, each with its clusters. A
//! note tells the user what was not carried over exactly.

use serde_json::{Value, json};
use skerry_kinds::table;
use skerry_model::{
    input::documents,
    spec::policy::{ClusterMatch, Override, Registry},
};

use super::{
    history::{FieldHistory, FieldVersion},
    image::{self, ImageName},
    overriders::{Component, Embedded, Entries, Image, Operation, Operator, Overriders, Words},
};
use crate::{
    draft::{DraftObject, PatchOperation},
    source::{Notes, Source},
};

/// Converts the overriders of one rule for one object. The method for each type of overrider
/// returns, as its error, the reason why the overrider cannot be carried over.
pub(super) struct RuleConverter<'a, 'b> {
    /// The policy that holds the rule.
    pub source: &'a Source<'a>,
    /// The path in that policy of the overrider that is being converted.
    pub field: String,
    /// The clusters that the rule applies to.
    pub clusters: ClusterMatch,
    pub object: &'b mut DraftObject<'a>,
    pub history: &'b mut FieldHistory,
    pub notes: &'b mut Notes,
}

/// A container of the object's pod template.
struct Container {
    /// The JSON pointer to the container in the manifest.
    pointer: String,
    name: Value,
}

impl RuleConverter<'_, '_> {
    /// Converts the overriders in the order in which Karmada applies them. `rule` is the path of
    /// the rule in its policy.
    pub fn convert(&mut self, rule: &str, overriders: &Overriders) {
        self.convert_list(
            rule,
            "imageOverrider",
            &overriders.image_overrider,
            Self::convert_image,
        );
        self.convert_list(
            rule,
            "commandOverrider",
            &overriders.command_overrider,
            |this, words| this.convert_words("command", words),
        );
        self.convert_list(
            rule,
            "argsOverrider",
            &overriders.args_overrider,
            |this, words| this.convert_words("args", words),
        );
        self.convert_list(
            rule,
            "labelsOverrider",
            &overriders.labels_overrider,
            |this, entries| this.convert_entries("labels", entries),
        );
        self.convert_list(
            rule,
            "annotationsOverrider",
            &overriders.annotations_overrider,
            |this, entries| this.convert_entries("annotations", entries),
        );
        self.convert_list(
            rule,
            "fieldOverrider",
            &overriders.field_overrider,
            Self::convert_embedded,
        );
        self.convert_list(
            rule,
            "plaintext",
            &overriders.plaintext,
            Self::convert_plaintext,
        );
    }

    /// Converts each overrider of one list, and adds a note for each that cannot be carried over.
    fn convert_list<T>(
        &mut self,
        rule: &str,
        list: &str,
        overriders: &[T],
        convert: impl Fn(&mut Self, &T) -> Result<(), String>,
    ) {
        for (i, overrider) in overriders.iter().enumerate() {
            self.field = format!("{rule}.overriders.{list}[{i}]");
            if let Err(why) = convert(self, overrider) {
                self.note(&format!("not carried over: {why}"));
            }
        }
    }

    /// Adds a note about the overrider that is being converted.
    fn note(&mut self, message: &str) {
        let object = self.object.manifest.object.key.label();
        self.notes
            .add(self.source, &self.field, format!("for {object}, {message}"));
    }

    /// Records a change to a field in the rule's clusters, and returns the field's new versions.
    fn record_change(
        &mut self,
        path: &str,
        change: impl Fn(&Value) -> Result<Value, String>,
    ) -> Result<Vec<FieldVersion>, String> {
        self.history
            .record_change(&self.object.manifest.body, path, &self.clusters, change)
    }

    /// Changes a field with overrides that hold its whole value. Such overrides hide any later
    /// change to the field in the manifest, so a note warns the user.
    fn set_field(
        &mut self,
        path: &str,
        change: impl Fn(&Value) -> Result<Value, String>,
    ) -> Result<(), String> {
        for version in self.record_change(path, change)? {
            let operation = PatchOperation {
                op: "add",
                path,
                value: &version.value,
            };
            self.object
                .add_patch(self.source, &self.field, version.clusters, operation);
            self.note(&format!(
                "the override holds all of {path}, so change it there too when it changes in the manifest"
            ));
        }
        Ok(())
    }

    /// Returns the containers in one list of the pod template. Karmada does not look into a CronJob
    /// or a ReplicationController, so those have none.
    fn containers(&self, list: &str) -> Vec<Container> {
        let manifest = &self.object.manifest;
        let key = &manifest.object.key;
        let pointer = match table::of(key).template {
            Some(template) if !["CronJob", "ReplicationController"].contains(&key.kind()) => {
                format!("{template}/spec/{list}")
            }
            _ => return Vec::new(),
        };
        let Some(Value::Array(items)) = manifest.body.pointer(&pointer) else {
            return Vec::new();
        };
        let mut containers = Vec::new();
        for (i, item) in items.iter().enumerate() {
            containers.push(Container {
                pointer: format!("{pointer}/{i}"),
                name: item["name"].clone(),
            });
        }
        containers
    }

    /// Converts a change to images into one override of the registry if that gives the same images,
    /// and otherwise into overrides that hold each image's whole name.
    fn convert_image(&mut self, overrider: &Image) -> Result<(), String> {
        let paths = match &overrider.predicate {
            Some(predicate) => vec![predicate.path.clone()],
            None => self
                .containers("containers")
                .into_iter()
                .map(|container| container.pointer + "/image")
                .collect(),
        };
        let change = |value: &Value| {
            let image = value.as_str().ok_or("there is no image at its path")?;
            let Image {
                component,
                operator,
                value,
                ..
            } = overrider;
            Ok(image::overridden(image, *component, *operator, value).into())
        };
        let Some(registry) = self.as_registry_override(overrider, &paths) else {
            for path in &paths {
                self.set_field(path, change)?;
            }
            return Ok(());
        };
        // Later rules work from the images that this one makes.
        for path in &paths {
            self.record_change(path, change)?;
        }
        let entry = Override {
            clusters: self.clusters.clone(),
            registry: Some(registry),
            ..Override::default()
        };
        self.object.add_override(self.source, &self.field, entry);
        Ok(())
    }

    /// Returns Skerry's own override of a registry, if that gives the same images as the overrider.
    /// It is preferred because it leaves the images' tags to the manifest.
    fn as_registry_override(&mut self, overrider: &Image, paths: &[String]) -> Option<Registry> {
        let replaces_every_registry = overrider.component == Component::Registry
            && overrider.operator == Operator::Replace
            && overrider.predicate.is_none();
        // Skerry would change the images of init containers too, and Karmada does not.
        if !replaces_every_registry || !self.containers("initContainers").is_empty() {
            return None;
        }
        let mut common_prefix = None;
        for path in paths {
            for version in self.history.versions(&self.object.manifest.body, path) {
                if version.clusters.and(&self.clusters).is_none() {
                    continue;
                }
                let prefix = registry_prefix(version.value.as_str()?)?;
                if common_prefix.is_some_and(|common| common != prefix) {
                    return None;
                }
                common_prefix = Some(prefix);
            }
        }
        Some(Registry {
            from: common_prefix?.into(),
            to: overrider.value.clone(),
        })
    }

    /// Converts a change to one container's `command` or `args`, whichever `list` names.
    fn convert_words(&mut self, list: &str, overrider: &Words) -> Result<(), String> {
        let containers = self.containers("containers");
        let named = containers
            .into_iter()
            .find(|container| container.name == overrider.container_name);
        let Some(Container { pointer, .. }) = named else {
            if self.history.has_changed_containers() {
                return Err("it depends on an earlier plaintext change to the containers".into());
            }
            return Ok(());
        };
        self.set_field(&format!("{pointer}/{list}"), |value| {
            let mut words = value.as_array().cloned().unwrap_or_default();
            match overrider.operator {
                Operator::Add => words.extend(overrider.value.clone()),
                Operator::Remove => words.retain(|word| !overrider.value.contains(word)),
                Operator::Replace => {}
            }
            Ok(words.into())
        })
    }

    /// Converts a change to the object's `labels` or `annotations`, whichever `map` names.
    fn convert_entries(&mut self, map: &str, overrider: &Entries) -> Result<(), String> {
        for (key, given) in &overrider.value {
            let change = |value: &Value| match overrider.operator {
                Operator::Remove => Ok(Value::Null),
                Operator::Replace if value.is_null() => Ok(Value::Null),
                Operator::Add | Operator::Replace => Ok(json!(given)),
            };
            let path = format!("/metadata/{map}/{}", key.replace('/', "~1"));
            for version in self.record_change(&path, change)? {
                // A null in the patch would remove the entry too, but `kubectl apply` drops nulls
                // on the way to a hub, which is a cluster that holds Skerry's policies as custom
                // resources.
                let value = match version.value {
                    Value::Null => json!({"$patch": "delete"}),
                    value => value,
                };
                let patch = json!({"metadata": {map: {key: value}}});
                let entry = Override {
                    clusters: version.clusters,
                    patch: patch.as_object().cloned(),
                    ..Override::default()
                };
                self.object.add_override(self.source, &self.field, entry);
            }
        }
        Ok(())
    }

    /// Converts a patch to the JSON or YAML in a string, by applying it to the string now.
    fn convert_embedded(&mut self, overrider: &Embedded) -> Result<(), String> {
        let mut operations = Vec::new();
        for Operation {
            path,
            operator,
            value,
        } in overrider.json.iter().chain(&overrider.yaml)
        {
            operations.push(json!({"op": operator, "path": path, "value": value}));
        }
        let patch: json_patch::Patch =
            serde_json::from_value(operations.into()).map_err(|error| error.to_string())?;
        self.set_field(&overrider.field_path, |value| {
            let text = value
                .as_str()
                .ok_or("there is no string at its fieldPath")?;
            // The parser's own message is dropped, because it could quote a Secret.
            let mut parsed = documents::read_values(text.as_bytes()).unwrap_or_default();
            let mut document = parsed.pop().ok_or("the field is not JSON or YAML")?.value;
            json_patch::patch(&mut document, &patch).map_err(|error| error.to_string())?;
            if overrider.yaml.is_empty() {
                return Ok(document.to_string().into());
            }
            let yaml = serde_saphyr::to_string(&document).map_err(|error| error.to_string())?;
            Ok(yaml.into())
        })
    }

    fn convert_plaintext(&mut self, operation: &Operation) -> Result<(), String> {
        self.history
            .record_plaintext(&self.object.manifest.body, self.clusters.clone(), operation);
        let op = json!(operation.operator);
        let operation = PatchOperation {
            op: op.as_str().unwrap_or_default(),
            path: &operation.path,
            value: &operation.value,
        };
        self.object
            .add_patch(self.source, &self.field, self.clusters.clone(), operation);
        Ok(())
    }
}

/// Returns the `from` with which Skerry's override of a registry changes this image as Karmada
/// does, or `None` if there is no such value.
fn registry_prefix(image: &str) -> Option<&'static str> {
    let name = ImageName::parse(image);
    // Karmada drops a digest that follows a tag, and Skerry keeps it.
    if !image.ends_with(name.tag) {
        return None;
    }
    // Skerry reads `nginx` as `docker.io/library/nginx`.
    let is_docker_hub = matches!(name.registry, "" | "docker.io" | "index.docker.io");
    if is_docker_hub && !name.repository.contains('/') {
        Some("docker.io/library")
    } else {
        Some("")
    }
}
