//! An application while it is being put together, and the checks that it must pass.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};
use skerry_kinds::{accept::accept, contents, manifest::Manifest, render::overrides};
use skerry_model::{
    AppId, ClusterName, Name, Namespace, hash,
    plan::workload::WorkloadClass,
    spec::policy::{
        ClusterMatch, ObjectMatch, Override, PolicySpec, Preference, Strategy, WorkloadRules,
    },
};

use crate::{
    Application, ImportError,
    source::{Notes, Source},
};

pub(crate) struct Draft<'a> {
    /// What it is named after.
    pub origin: &'a Source<'a>,
    pub name: String,
    pub namespace: Namespace,
    pub parts: Vec<Part<'a>>,
    /// Its strategy holds for every workload, stateful or not, as it does in both source formats.
    pub policy: PolicySpec,
    pub pauses: Vec<Option<ClusterName>>,
    pub sources: BTreeSet<usize>,
}

/// One object, and how it differs by cluster.
pub(crate) struct Part<'a> {
    pub manifest: Manifest,
    /// Each with the field that it came from.
    changes: Vec<(&'a Source<'a>, String, Override)>,
    /// A later one wins.
    counts: Vec<(&'a Source<'a>, String, ClusterMatch, u32)>,
}

impl<'a> Part<'a> {
    pub fn new(
        source: &Source,
        object: &Value,
        namespace: &Namespace,
    ) -> Result<Self, ImportError> {
        let mut accepted =
            accept(namespace, &[object.to_string()], true).map_err(|mut invalid| {
                invalid.0.iter_mut().for_each(|it| {
                    it.field = it
                        .field
                        .trim_start_matches("[0]")
                        .trim_start_matches('.')
                        .into()
                });
                source.fault(invalid)
            })?;
        Ok(Self {
            manifest: accepted.manifests.remove(0),
            changes: Vec::new(),
            counts: Vec::new(),
        })
    }

    pub fn change(&mut self, source: &'a Source, field: &str, mut entry: Override) {
        let key = &self.manifest.object.key;
        entry.target = ObjectMatch {
            kind: key.kind().into(),
            name: key.name().into(),
            namespace: String::new(),
        };
        let values = entry
            .patch
            .iter_mut()
            .chain(&mut entry.json_patch)
            .flat_map(Map::values_mut);
        values.for_each(keep_literal);
        self.changes.push((source, field.into(), entry));
    }

    /// One operation of a JSON patch. One that sets the count is a matter for the policy's preferences.
    pub fn patch(
        &mut self,
        source: &'a Source,
        field: &str,
        clusters: ClusterMatch,
        (op, path, value): (&str, &str, &Value),
    ) {
        let count = value.as_u64().and_then(|it| u32::try_from(it).ok());
        match count.filter(|_| {
            path == "/spec/replicas" && op != "remove" && self.manifest.replicas.is_some()
        }) {
            Some(count) => self.counts.push((source, field.into(), clusters, count)),
            None => {
                let mut operation =
                    Map::from_iter([("op".into(), op.into()), ("path".into(), path.into())]);
                operation.extend((op != "remove").then(|| ("value".into(), value.clone())));
                self.change(
                    source,
                    field,
                    Override {
                        clusters,
                        json_patch: vec![operation],
                        ..Override::default()
                    },
                );
            }
        }
    }

    /// Under `Duplicate` a cluster runs the count, or its `max` if that is lower.
    fn caps(&mut self, strategy: Strategy, notes: &mut Notes) -> Vec<Preference> {
        let (counts, written) = (
            std::mem::take(&mut self.counts),
            self.manifest.replicas.unwrap_or(1),
        );
        if strategy != Strategy::Duplicate || counts.is_empty() {
            let why = "not carried over: the replicas are divided, so give replicas.preferences";
            counts
                .iter()
                .for_each(|(source, field, ..)| notes.add(source, field, why));
            return Vec::new();
        }
        let how = "each cluster's count is now a `max` in the policy, so raise those too when you scale up";
        counts
            .iter()
            .take(1)
            .for_each(|(source, field, ..)| notes.add(source, field, how));
        self.manifest.replicas = counts.iter().map(|it| it.3).chain([written]).max();
        let caps = counts
            .into_iter()
            .rev()
            .map(|(.., clusters, count)| (clusters, count));
        let caps = caps.chain([(ClusterMatch::default(), written)]);
        caps.map(|(clusters, max)| Preference {
            clusters,
            weight: None,
            min: 0,
            max: Some(max),
        })
        .collect()
    }

    /// Those that Skerry would accept, with neighbours that only patch the same clusters joined.
    fn overrides(&self, notes: &mut Notes) -> Vec<Override> {
        let mut kept = Vec::<Override>::new();
        for (source, field, entry) in &self.changes {
            let mut tried = kept.clone();
            let only_patches = |it: &Override| it.patch.is_none() && it.registry.is_none();
            match tried.last_mut().filter(|last| {
                last.clusters == entry.clusters && only_patches(last) && only_patches(entry)
            }) {
                Some(last) => last.json_patch.extend(entry.json_patch.clone()),
                None => tried.push(entry.clone()),
            }
            let parsed = PolicySpec::parse(json!({"overrides": tried}));
            let numbered = Vec::from_iter(tried.iter().cloned().enumerate());
            match parsed
                .and_then(|_| overrides::check(std::slice::from_ref(&self.manifest), &numbered))
            {
                Ok(()) => kept = tried,
                Err(invalid) => notes.add(
                    source,
                    field,
                    format!(
                        "not carried over, so adopting would undo it: {}",
                        invalid.0[0].message
                    ),
                ),
            }
        }
        kept
    }

    fn written(self) -> Value {
        let Manifest {
            mut body,
            replicas,
            states_count,
            ..
        } = self.manifest;
        if let Some(count) = replicas.filter(|count| states_count || *count != 1) {
            body["spec"]["replicas"] = count.into();
        }
        body.into_value()
    }
}

/// Skerry would read `${cluster.name}` as a variable.
fn keep_literal(value: &mut Value) {
    match value {
        Value::String(text) => *text = text.replace("${cluster.", "$${cluster."),
        Value::Array(items) => items.iter_mut().for_each(keep_literal),
        Value::Object(fields) => fields.values_mut().for_each(keep_literal),
        _ => {}
    }
}

impl Draft<'_> {
    /// Its own name if that is valid and free.
    fn id(&self, taken: &mut BTreeSet<AppId>) -> Option<AppId> {
        let plain = self
            .name
            .to_lowercase()
            .replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let marked = (0..).map(|i| {
            let mark = hash::stable([self.origin.kind, &self.name, &i.to_string()]) as u16;
            format!("{:.58}-{mark:04x}", plain.trim_matches('-'))
                .trim_start_matches('-')
                .to_owned()
        });
        let names = [self.name.clone()]
            .into_iter()
            .chain(marked)
            .filter_map(|name| name.parse::<Name>().ok());
        names
            .map(|name| AppId {
                namespace: self.namespace.clone(),
                name,
            })
            .find(|id| taken.insert(id.clone()))
    }

    pub fn finish(
        mut self,
        taken: &mut BTreeSet<AppId>,
        notes: &mut Notes,
    ) -> Result<Application, ImportError> {
        let strategy = self.policy.replicas.strategy.unwrap_or_default();
        for part in &mut self.parts {
            let mut entry = WorkloadRules::default();
            entry.replicas.preferences = part.caps(strategy, notes);
            let gathered = contents::gather(std::slice::from_ref(&part.manifest))
                .map_err(|it| self.origin.fault(it))?;
            match gathered
                .workloads
                .first()
                .filter(|it| it.class != WorkloadClass::Stateless)
                .map(|it| it.key.kind())
            {
                Some(kind) if strategy == Strategy::Duplicate || kind == "CronJob" => {
                    entry.replicas.strategy = Some(Strategy::Duplicate);
                }
                Some("Pod") | None => {}
                Some(_) => entry.divide = true,
            }
            let key = &part.manifest.object.key;
            if strategy != Strategy::Duplicate
                && ["HorizontalPodAutoscaler", "PodDisruptionBudget"].contains(&key.kind())
            {
                let why =
                    "held in each cluster, and now hold for the whole fleet; multiply them to suit";
                notes.add(
                    self.origin,
                    "",
                    format!("the numbers in {} {why}", key.label()),
                );
            }
            let is_needed = entry != WorkloadRules::default();
            self.policy
                .workloads
                .extend(is_needed.then(|| WorkloadRules {
                    kind: key.kind().into(),
                    name: key.name().into(),
                    ..entry
                }));
            self.policy.overrides.extend(part.overrides(notes));
        }
        self.policy.replicas.together = Some(false);
        let policy = PolicySpec::parse(json!(self.policy))
            .map_err(|invalid| self.origin.fault(invalid.under("the resulting policy")))?;
        let id = self.id(taken).ok_or_else(|| {
            self.origin.fault(skerry_model::Invalid::at(
                "metadata.name",
                "no name can be made of it",
            ))
        })?;
        self.sources.insert(self.origin.index);
        let manifests = self.parts.into_iter().map(Part::written).collect();
        Ok(Application {
            id,
            manifests,
            policy,
            pauses: self.pauses,
            sources: self.sources,
        })
    }
}
