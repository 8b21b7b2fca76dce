//! Works out which fields of a manifest are left to other writers in the member cluster: those that
//! the application's policy lets others change, and a replica count that an autoscaler sets.
//!
//! An object's marker is the annotations that record what Skerry last wrote to it, including the
//! manifest's digest and the replica count.

use serde_json::{Value, json};
use skerry_kinds::{drift, manifest::autoscaler, render};
use skerry_member::LiveObject;
use skerry_model::{
    plan::marker::Marker,
    spec::{
        field_path::FieldPath,
        policy::{FieldPattern, IgnoreDrift},
    },
};

use super::ObjectApply;
use crate::dispatcher::Failure;

impl ObjectApply<'_> {
    fn ignored_patterns(&self) -> Vec<FieldPattern<'_>> {
        IgnoreDrift::patterns(&self.writer.assignment.ignore_drift, self.key)
    }

    /// Takes out of the manifest the fields that the policy ignores and that others have changed.
    pub(super) fn omit_ignored_fields(
        &self,
        manifest: &mut Value,
        live: &LiveObject,
        live_marker: Option<&Marker>,
    ) {
        let patterns = self.ignored_patterns();
        if patterns.is_empty() {
            return;
        }
        let was_applied = live_marker
            .is_some_and(|marker| marker.content.digest() == self.marker.content.digest());
        let object = json!(live);
        for pattern in patterns {
            drift::omit_ignored(pattern, manifest, &live.metadata, &object, was_applied);
        }
        // The fleet's totals depend on the fields that are divided among clusters, so those are
        // put back even if the policy ignores them.
        for path in render::divided_paths(self.entry) {
            let value = path.get(&self.marked_manifest);
            if !value.is_null() {
                path.set(manifest, value.clone());
            }
        }
    }

    /// The path of the replica count, if the count is not Skerry's to send.
    ///
    /// An autoscaler among the application's manifests always controls the count. Another writer
    /// that `lowest_allowed_count` accepts controls it from when that writer changes it until
    /// Skerry assigns a new count.
    pub(super) async fn count_left_to_others(
        &mut self,
        live: &LiveObject,
        live_marker: Option<&Marker>,
    ) -> Result<Option<FieldPath>, Failure> {
        self.other_writers.lowest_count = None;
        let Some(path) = self.count_path.clone() else {
            return Ok(None);
        };
        if self.writer.assignment.autoscaled.contains_key(self.key) {
            return Ok(Some(path));
        }
        let got_assigned_count = live_marker
            .is_some_and(|marker| marker.content.replicas() == self.marker.content.replicas());
        if !got_assigned_count || drift::is_applied(&live.metadata, &path) {
            return Ok(None);
        }
        let Some(lowest) = self.lowest_allowed_count(live, &path).await? else {
            return Ok(None);
        };
        let live_count = path.get(&live.data).as_u64().unwrap_or(0);
        if live_count < u64::from(lowest) {
            return Ok(None);
        }
        self.other_writers.lowest_count = Some(lowest);
        Ok(Some(path))
    }

    /// How low other writers may set the replica count, if they may set it at all.
    async fn lowest_allowed_count(
        &self,
        live: &LiveObject,
        path: &FieldPath,
    ) -> Result<Option<u32>, Failure> {
        if self
            .ignored_patterns()
            .iter()
            .any(|pattern| pattern.covers(path.as_str()))
        {
            return Ok(Some(0));
        }
        let mut lowest_counts = Vec::new();
        let namespace = self.key.namespace();
        if !namespace.is_empty() {
            let autoscalers = self
                .writer
                .member
                .list(&autoscaler::KINDS, namespace)
                .await?;
            for (kind, object) in autoscalers {
                let spec = &object.data["spec"];
                if autoscaler::targets(spec, self.key) {
                    lowest_counts.push(autoscaler::lowest_count(kind, spec));
                }
            }
        }
        // As in Kubernetes, the last count that a HorizontalPodAutoscaler set stays after that
        // autoscaler is deleted.
        if drift::is_autoscaled(&live.metadata, path) {
            lowest_counts.push(1);
        }
        Ok(lowest_counts.into_iter().min())
    }
}
