//! Brings one object to what its assignment says, if it is this application's to write.
//!
//! An assignment is what one member cluster must hold of an application now. A marker is the
//! annotations that say which application owns an object, and which assignment wrote it. Drift is
//! someone else's change to a field that Skerry wrote.
//!
//! An apply goes in steps. Each step looks at the object as it was last seen, and makes one write
//! that succeeds only if the object has not changed since. A step that loses a race is taken again.

mod ignored_fields;
mod in_place;
mod update;

use serde_json::{Value, json};
use skerry_kinds::{render, table::count_path};
use skerry_member::{Apply, Error, LiveObject, Resource};
use skerry_model::{
    ObjectKey,
    names::object::ApiKind,
    plan::marker::{self, Marker},
    spec::{field_path::FieldPath, revision::RevisionObject},
};

use super::writer::Writer;
use crate::dispatcher::{ApplyOutcome, Expectation, Failure, OtherWriters};

/// An object that is not as assigned after this many steps fails with a conflict.
const MAX_STEPS: usize = 12;
/// During this many steps, a 404 is taken to mean that the object's namespace is missing.
const MAX_STEPS_TO_CREATE_NAMESPACE: usize = 2;

/// The state of one object's apply, from step to step.
struct ObjectApply<'a> {
    writer: &'a Writer<'a>,
    entry: &'a RevisionObject,
    key: &'a ObjectKey,
    resource: Resource,
    /// The marker that the object is to bear.
    marker: Marker,
    /// The whole manifest, with the marker.
    marked_manifest: Value,
    /// Where the object has its replica count, if it has one.
    count_path: Option<FieldPath>,
    expectation: Expectation,
    /// The manifest has been sent, so whatever the object lacks now is the API server's doing, and
    /// is not drift.
    has_written: bool,
    other_writers: OtherWriters,
}

/// What follows one step of an apply.
enum NextStep {
    Done(ApplyOutcome),
    /// Take another step, with the object as a write has returned it.
    Examine(Box<LiveObject>),
    /// Read the object, and take another step.
    Read,
}

impl Writer<'_> {
    /// Creates or updates an object, so that it has `manifest` and bears `marker`.
    pub async fn apply(
        &self,
        entry: &RevisionObject,
        manifest: &Value,
        marker: Marker,
        expectation: Expectation,
    ) -> Result<(ApplyOutcome, OtherWriters), Failure> {
        let key = &entry.object.key;
        let resource = self.resolve_for_write(entry).await?;
        let mut marked_manifest = manifest.clone();
        render::add_marker(&mut marked_manifest, self.installation, &marker);
        let mut apply = ObjectApply {
            writer: self,
            entry,
            key,
            resource,
            marker,
            marked_manifest,
            count_path: count_path(key, entry.workload_paths.as_deref()),
            expectation,
            has_written: false,
            other_writers: OtherWriters::default(),
        };

        // With no object seen, a write can only create one, so skipping the first read is safe.
        let mut must_read =
            expectation.may_exist || expectation.was_applied || self.assignment.sync_options.paused;
        let mut live = None;
        for step in 0..MAX_STEPS {
            if must_read {
                live = self.member.get(&apply.resource, key).await?;
            }
            let skipped_first_read = step == 0 && !must_read;
            let next = match &live {
                Some(live) => apply.update(live, manifest).await,
                None => apply.create().await,
            };
            match next {
                Ok(NextStep::Done(outcome)) => return Ok((outcome, apply.other_writers)),
                Ok(NextStep::Examine(written)) => {
                    live = Some(*written);
                    must_read = false;
                }
                Ok(NextStep::Read) | Err(Failure::Member(Error::Conflict(_))) => must_read = true,
                // The rejection may be about someone else's object of this name.
                Err(Failure::Member(Error::Rejected(_))) if skipped_first_read => must_read = true,
                Err(Failure::Member(Error::NotFound(_)))
                    if apply.resource.namespaced && step < MAX_STEPS_TO_CREATE_NAMESPACE =>
                {
                    self.create_namespace(key.namespace()).await?;
                }
                Err(failure @ Failure::Member(Error::NotFound(_))) => {
                    // The member may have stopped serving this version of the kind.
                    self.member.forget(&apply.resource);
                    return Err(failure);
                }
                Err(failure) => return Err(failure),
            }
        }
        Err(Error::Conflict("it keeps changing while it is being written".into()).into())
    }

    /// Creates a Namespace that belongs to no application, unless it exists.
    async fn create_namespace(&self, name: &str) -> Result<(), Error> {
        let resource = self
            .member
            .resolve(&ApiKind::new("v1", "Namespace"))
            .await?;
        let key = ObjectKey::new("", "Namespace", "", name);
        let body = json!({
            "apiVersion": "v1",
            "kind": "Namespace",
            "metadata": {"name": name, "labels": {marker::INSTALLATION_LABEL: self.installation}},
        });
        match self
            .member
            .apply(&resource, &key, body, None, Apply::Intent)
            .await
        {
            Ok(_) | Err(Error::Conflict(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }
}

impl ObjectApply<'_> {
    /// The step for an object that does not exist.
    async fn create(&mut self) -> Result<NextStep, Failure> {
        if self.expectation.was_applied {
            // Drift with no fields means that someone has deleted the object.
            self.other_writers.drift = Some(Vec::new());
            if !self.expectation.may_repair {
                return Ok(NextStep::Done(ApplyOutcome::Drifted));
            }
        }
        // An autoscaled workload starts at its assigned count too. The next step hands the count
        // over to its autoscaler.
        let mut body = self.marked_manifest.clone();
        render::set_replicas(
            self.entry,
            &mut body,
            self.writer.assignment.assigned(self.key),
        );
        self.write(body, None).await
    }

    /// Applies `body` as Skerry's whole intent for the object, unless writes are paused.
    async fn write(&mut self, body: Value, live: Option<&LiveObject>) -> Result<NextStep, Failure> {
        self.writer.check_not_paused()?;
        let written = self.send(body, live, Apply::Intent).await?;
        self.has_written = true;
        Ok(NextStep::Examine(Box::new(written)))
    }

    /// Makes one server-side apply, which fails with a conflict unless the object is still `live`.
    async fn send(
        &self,
        body: Value,
        live: Option<&LiveObject>,
        mode: Apply,
    ) -> Result<LiveObject, Error> {
        let metadata = live.map(|live| &live.metadata);
        self.writer
            .member
            .apply(&self.resource, self.key, body, metadata, mode)
            .await
    }

    /// Replaces the object's `managedFields`. Returns the object, unless it has gone.
    async fn set_managed_fields(
        &self,
        managed_fields: Value,
        live: &LiveObject,
    ) -> Result<Option<LiveObject>, Error> {
        let patch = json!({"metadata": {"managedFields": managed_fields}});
        self.writer
            .member
            .patch(&self.resource, self.key, patch, &live.metadata)
            .await
    }
}
