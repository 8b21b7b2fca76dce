//! Carries a Karmada rule over, as overrides of one object.
//!
//! Many overriders work from the value that is there, which earlier rules may have changed in some clusters. So each
//! field keeps its versions, each with its clusters, such that the last one that matches a cluster is right for it.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use skerry_kinds::table;
use skerry_model::{
    input::documents,
    limits,
    spec::policy::{ClusterMatch, Override, Registry},
};

use super::{
    image::{self, Component},
    overriders::{Embedded, Entries, Image, Operation, Operator, Overriders, Words},
};
use crate::{
    draft::Part,
    source::{Notes, Source},
};

#[derive(Default)]
pub(super) struct History {
    /// By JSON pointer. A null is a field that is absent.
    versions: BTreeMap<String, Vec<(ClusterMatch, Value)>>,
    /// The paths of plain operations, whose effect on what is around them is not followed.
    patched: Vec<String>,
}

/// One rule, applied to one object.
pub(super) struct Step<'a, 'b> {
    pub source: &'a Source<'a>,
    pub field: String,
    pub clusters: ClusterMatch,
    pub part: &'b mut Part<'a>,
    pub history: &'b mut History,
    pub notes: &'b mut Notes,
}

impl Step<'_, '_> {
    pub fn rule(&mut self, field: &str, all: &Overriders) {
        self.each(field, "imageOverrider", &all.image_overrider, Self::image);
        self.each(
            field,
            "commandOverrider",
            &all.command_overrider,
            |step, it| step.words("command", it),
        );
        self.each(field, "argsOverrider", &all.args_overrider, |step, it| {
            step.words("args", it)
        });
        self.each(
            field,
            "labelsOverrider",
            &all.labels_overrider,
            |step, it| step.entries("labels", it),
        );
        self.each(
            field,
            "annotationsOverrider",
            &all.annotations_overrider,
            |step, it| step.entries("annotations", it),
        );
        self.each(
            field,
            "fieldOverrider",
            &all.field_overrider,
            Self::embedded,
        );
        self.each(field, "plaintext", &all.plaintext, Self::plain);
    }

    fn each<T>(
        &mut self,
        rule: &str,
        list: &str,
        all: &[T],
        carry: impl Fn(&mut Self, &T) -> Result<(), String>,
    ) {
        for (i, overrider) in all.iter().enumerate() {
            self.field = format!("{rule}.overriders.{list}[{i}]");
            if let Err(why) = carry(self, overrider) {
                self.note(&format!("not carried over: {why}"));
            }
        }
    }

    fn note(&mut self, message: &str) {
        let object = self.part.manifest.object.key.label();
        self.notes
            .add(self.source, &self.field, format!("for {object}, {message}"));
    }

    /// Adds the versions that `change` makes of a field, and returns them unless they are all as before.
    fn derive(
        &mut self,
        path: &str,
        change: impl Fn(&Value) -> Result<Value, String>,
    ) -> Result<Vec<(ClusterMatch, Value)>, String> {
        let within = |inner: &str, outer: &str| {
            inner
                .strip_prefix(outer)
                .is_some_and(|rest| rest.starts_with('/'))
        };
        if let Some(other) = self
            .history
            .patched
            .iter()
            .find(|it| within(path, it) || within(it, path))
        {
            return Err(format!(
                "it depends on an earlier plaintext change to {other}"
            ));
        }
        let versions = self.versions(path).clone();
        let (mut derived, mut differs) = (Vec::<(ClusterMatch, Value)>::new(), false);
        for (clusters, value) in versions
            .iter()
            .filter_map(|(clusters, value)| Some((clusters.and(&self.clusters)?, value)))
        {
            let changed = change(value)?;
            differs |= changed != *value;
            derived.retain(|(earlier, _)| *earlier != clusters);
            derived.push((clusters, changed));
        }
        // The first covers all the rule's clusters.
        derived.truncate(
            if derived.iter().all(|it| it.1 == derived[0].1)
                && derived.first().is_some_and(|it| it.0 == self.clusters)
            {
                1
            } else {
                usize::MAX
            },
        );
        if versions.len() + derived.len() > limits::OVERRIDES {
            return Err("too many rules for overlapping clusters change this field".into());
        }
        derived.retain(|_| differs);
        self.versions(path).extend(derived.clone());
        Ok(derived)
    }

    fn versions(&mut self, path: &str) -> &mut Vec<(ClusterMatch, Value)> {
        let written = self
            .part
            .manifest
            .body
            .pointer(path)
            .cloned()
            .unwrap_or_default();
        self.history
            .versions
            .entry(path.into())
            .or_insert_with(|| vec![(ClusterMatch::default(), written)])
    }

    /// The override holds the field's whole value, so it hides a later change to the manifest.
    fn set(
        &mut self,
        path: &str,
        change: impl Fn(&Value) -> Result<Value, String>,
    ) -> Result<(), String> {
        for (clusters, value) in self.derive(path, change)? {
            self.part
                .patch(self.source, &self.field, clusters, ("add", path, &value));
            self.note(&format!(
                "the override holds all of {path}, so change it there too when it changes in the manifest"
            ));
        }
        Ok(())
    }

    /// Each with its pointer. Karmada looks at no others, nor into a CronJob.
    fn containers(&self, list: &str) -> Vec<(String, Value)> {
        let manifest = &self.part.manifest;
        let template = table::of(&manifest.object.key).template.filter(|_| {
            !["CronJob", "ReplicationController"].contains(&manifest.object.key.kind())
        });
        let pointer = template
            .map(|template| format!("{template}/spec/{list}"))
            .unwrap_or("/none".into());
        let all = manifest
            .body
            .pointer(&pointer)
            .and_then(Value::as_array)
            .into_iter()
            .flatten();
        all.enumerate()
            .map(|(i, it)| (format!("{pointer}/{i}"), it.clone()))
            .collect()
    }

    fn image(&mut self, it: &Image) -> Result<(), String> {
        let paths = match &it.predicate {
            Some(predicate) => vec![predicate.path.clone()],
            None => self
                .containers("containers")
                .into_iter()
                .map(|(pointer, _)| pointer + "/image")
                .collect(),
        };
        let change = |value: &Value| {
            Ok(image::changed(
                value.as_str().ok_or("there is no image at its path")?,
                it.component,
                it.operator,
                &it.value,
            )
            .into())
        };
        let Some(registry) = self.as_registry(it, &paths) else {
            return paths.iter().try_for_each(|path| self.set(path, change));
        };
        paths
            .iter()
            .try_for_each(|path| self.derive(path, change).map(drop))?;
        let entry = Override {
            clusters: self.clusters.clone(),
            registry: Some(registry),
            ..Override::default()
        };
        self.part.change(self.source, &self.field, entry);
        Ok(())
    }

    /// Skerry's own rule for a registry, where that gives the same images. It leaves their tags to the manifest.
    fn as_registry(&mut self, it: &Image, paths: &[String]) -> Option<Registry> {
        let is_plain = (it.component, it.operator) == (Component::Registry, Operator::Replace)
            && it.predicate.is_none();
        (is_plain && !paths.is_empty() && self.containers("initContainers").is_empty())
            .then_some(())?;
        let clusters = self.clusters.clone();
        let images = paths
            .iter()
            .flat_map(|path| self.versions(path).clone())
            .filter(|(picked, _)| picked.and(&clusters).is_some());
        let froms = images.map(|(_, image)| match image::parts(image.as_str()?) {
            [.., tag] if !image.as_str()?.ends_with(tag) => None,
            // Skerry reads `nginx` as `docker.io/library/nginx`.
            ["" | "docker.io" | "index.docker.io", repository, _] if !repository.contains('/') => {
                Some("docker.io/library")
            }
            _ => Some(""),
        });
        let from = froms.reduce(|a, b| a.filter(|_| a == b))??;
        Some(Registry {
            from: from.into(),
            to: it.value.clone(),
        })
    }

    fn words(&mut self, list: &str, it: &Words) -> Result<(), String> {
        let named = self
            .containers("containers")
            .into_iter()
            .find(|(_, container)| container["name"] == it.container_name);
        let Some((pointer, _)) = named else {
            let is_added = self
                .history
                .patched
                .iter()
                .any(|path| path.ends_with("/containers"));
            return if is_added {
                Err("it depends on an earlier plaintext change to the containers".into())
            } else {
                Ok(())
            };
        };
        self.set(&format!("{pointer}/{list}"), |value| {
            let mut words = value.as_array().cloned().unwrap_or_default();
            match it.operator {
                Operator::Add => words.extend(it.value.clone()),
                Operator::Remove => words.retain(|word| !it.value.contains(word)),
                Operator::Replace => {}
            }
            Ok(words.into())
        })
    }

    fn entries(&mut self, map: &str, it: &Entries) -> Result<(), String> {
        for (key, given) in &it.value {
            let change = |value: &Value| match it.operator {
                Operator::Remove => Ok(Value::Null),
                Operator::Replace if value.is_null() => Ok(Value::Null),
                Operator::Add | Operator::Replace => Ok(json!(given)),
            };
            for (clusters, value) in self.derive(
                &format!("/metadata/{map}/{}", key.replace('/', "~1")),
                change,
            )? {
                // A null would do too, but `kubectl apply` drops those on the way to a hub.
                let value = if value.is_null() {
                    json!({"$patch": "delete"})
                } else {
                    value
                };
                let patch = json!({"metadata": {map: {key: value}}})
                    .as_object()
                    .cloned();
                self.part.change(
                    self.source,
                    &self.field,
                    Override {
                        clusters,
                        patch,
                        ..Override::default()
                    },
                );
            }
        }
        Ok(())
    }

    fn embedded(&mut self, it: &Embedded) -> Result<(), String> {
        let operations = it
            .json
            .iter()
            .chain(&it.yaml)
            .map(|it| json!({"op": it.operator, "path": it.path, "value": it.value}));
        let operations: json_patch::Patch =
            serde_json::from_value(operations.collect()).map_err(|error| error.to_string())?;
        self.set(&it.field_path, |value| {
            // The parser's own message could quote a Secret.
            let read = documents::read_values(
                value
                    .as_str()
                    .ok_or("there is no string at its fieldPath")?
                    .as_bytes(),
            );
            let mut document = read
                .ok()
                .and_then(|mut all| all.pop())
                .ok_or("the field is not JSON or YAML")?
                .value;
            json_patch::patch(&mut document, &operations).map_err(|error| error.to_string())?;
            match it.yaml.is_empty() {
                true => Ok(document.to_string().into()),
                false => serde_saphyr::to_string(&document)
                    .map(Into::into)
                    .map_err(|error| error.to_string()),
            }
        })
    }

    fn plain(&mut self, it: &Operation) -> Result<(), String> {
        let (clusters, operator) = (self.clusters.clone(), json!(it.operator));
        let value = if it.operator == Operator::Remove {
            Value::Null
        } else {
            it.value.clone()
        };
        self.versions(&it.path).push((clusters.clone(), value));
        // Adding or removing an item moves those after it.
        let list = it.path.rsplit_once('/').filter(|(_, last)| {
            it.operator != Operator::Replace && (*last == "-" || last.parse::<u32>().is_ok())
        });
        self.history
            .patched
            .push(list.map_or(&*it.path, |(list, _)| list).into());
        self.part.patch(
            self.source,
            &self.field,
            clusters,
            (operator.as_str().unwrap_or_default(), &it.path, &it.value),
        );
        Ok(())
    }
}
