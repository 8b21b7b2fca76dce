//! Works out which fields of a manifest are left to other writers in the member.

use serde_json::{Value, json};
use skerry_kinds::{autoscaler, drift, render};
use skerry_member::LiveObject;
use skerry_model::{
    kind_rule::FieldPath,
    marker::Marker,
    policy::{FieldPattern, IgnoreDrift},
};

use super::Task;
use crate::failure::Failure;

impl Task<'_> {
    fn ignored(&self) -> Vec<FieldPattern<'_>> {
        IgnoreDrift::patterns(&self.writer.assignment.ignore_drift, self.key)
    }

    /// Takes out the fields that the policy ignores and others have changed.
    pub(super) fn omit_ignored(
        &self,
        manifest: &mut Value,
        live: &LiveObject,
        found: Option<&Marker>,
    ) {
        let patterns = self.ignored();
        if patterns.is_empty() {
            return;
        }
        let was_applied =
            found.is_some_and(|found| found.content.digest() == self.marker.content.digest());
        let object = json!(live);
        for pattern in patterns {
            drift::omit_ignored(pattern, manifest, &live.metadata, &object, was_applied);
        }
        // The fleet's totals rest on these, so they are put back.
        for path in render::divided_paths(self.entry) {
            let number = path.get(&self.body);
            if !number.is_null() {
                path.set(manifest, number.clone());
            }
        }
    }

    /// The path of the count, if it is not Skerry's to send.
    ///
    /// An autoscaler of the application's own always has the count. Any other has it from when it changes it until
    /// Skerry has a new one.
    pub(super) async fn ceded_count(
        &mut self,
        live: &LiveObject,
        found: Option<&Marker>,
    ) -> Result<Option<FieldPath>, Failure> {
        self.findings.lowest_count = None;
        let Some(path) = self.count.clone() else {
            return Ok(None);
        };
        if self.writer.assignment.autoscaled.contains_key(self.key) {
            return Ok(Some(path));
        }
        let has_assigned_count =
            found.is_some_and(|found| found.content.replicas() == self.marker.content.replicas());
        if !has_assigned_count || drift::is_applied(&live.metadata, &path) {
            return Ok(None);
        }
        let Some(lowest) = self.lowest_count(live, &path).await? else {
            return Ok(None);
        };
        if path.get(&live.data).as_u64().unwrap_or(0) < lowest.into() {
            return Ok(None);
        }
        self.findings.lowest_count = Some(lowest);
        Ok(Some(path))
    }

    /// How low others may set the count, if they may set it at all.
    async fn lowest_count(
        &self,
        live: &LiveObject,
        path: &FieldPath,
    ) -> Result<Option<u32>, Failure> {
        if self
            .ignored()
            .iter()
            .any(|pattern| pattern.covers(path.as_str()))
        {
            return Ok(Some(0));
        }
        let mut lowest_counts = Vec::new();
        if !self.key.namespace().is_empty() {
            for (kind, object) in self
                .writer
                .member
                .list(&autoscaler::KINDS, self.key.namespace())
                .await?
            {
                if autoscaler::targets(&object.data["spec"], self.key) {
                    lowest_counts.push(autoscaler::lowest_count(kind, &object.data["spec"]));
                }
            }
        }
        // As in Kubernetes, the last count of a HorizontalPodAutoscaler outlives it.
        if drift::is_autoscaled(&live.metadata, path) {
            lowest_counts.push(1);
        }
        Ok(lowest_counts.into_iter().min())
    }
}
