//! Brings one object to what its assignment says, if it is this application's to write.
//!
//! This goes in steps. Each looks at the object as last seen and makes one write that holds only if it is still so, and
//! a step that loses a race is simply taken again.

mod ceded;
mod in_place;

use std::borrow::Cow;

use serde_json::{Value, json};
use skerry_kinds::{
    drift::{self, ManagedPath},
    interpret::{Interpreter, count_path, template_pointer},
    render, table,
};
use skerry_member::{Apply, Error, LiveObject, Member, Resource};
use skerry_model::{
    AppId, ObjectKey,
    application::RevisionObject,
    assignment::Assignment,
    kind_rule::FieldPath,
    lineage::SerialHistory,
    marker::{self, Marker, Owner},
    object::ApiKind,
    outcome::DriftedField,
    workload::WorkloadClass,
};

use crate::failure::Failure;

const STEPS: usize = 12;

pub(crate) struct Writer<'a> {
    pub member: &'a Member,
    pub installation: &'a str,
    pub application: &'a AppId,
    pub assignment: &'a Assignment,
    pub lineage: &'a SerialHistory,
}

/// What is known of an object before it is read.
#[derive(Clone, Copy)]
pub(crate) struct Expectation {
    pub may_exist: bool,
    /// It has been there as assigned, so its absence is a deletion.
    pub was_there: bool,
    pub may_repair: bool,
}

pub(crate) enum Applied {
    /// Someone else provides it, as the manifest asks.
    Borrowed,
    /// With the fingerprint of its managed fields.
    Held(Marker, u64),
    /// It has drifted, and is left so.
    Left,
}

/// What someone else did to an object: the fields that they changed, or none if they deleted it.
pub(crate) type Change = Vec<DriftedField>;

/// What a look at an object showed of other writers.
#[derive(Default)]
pub(crate) struct Findings {
    pub change: Option<Change>,
    /// Set if another writer in the member rightly holds the count: the lowest that it may set.
    pub lowest_count: Option<u32>,
}

/// One object on its way to a member.
struct Task<'a> {
    writer: &'a Writer<'a>,
    entry: &'a RevisionObject,
    key: &'a ObjectKey,
    resource: Resource,
    marker: Marker,
    /// With the marker.
    body: Value,
    count: Option<FieldPath>,
    expectation: Expectation,
    /// Other managers are to lose the fields that they share with Skerry.
    disowns: bool,
    /// It has been applied, so what it lacks now is the server's doing.
    wrote: bool,
    findings: Findings,
}

enum Next {
    Done(Applied),
    Seen(Box<LiveObject>),
    Read,
}

impl Writer<'_> {
    pub fn paused(&self) -> Failure {
        Failure::Paused {
            frozen: self.assignment.sync_options.frozen,
        }
    }

    /// Says whether the object exists, and fails if an assignment that the database does not know wrote it.
    pub async fn recognize(&self, entry: &RevisionObject) -> Result<bool, Failure> {
        let key = &entry.object.key;
        let Some(resource) = self.member.resolve_any(key.group(), key.kind()).await? else {
            return Ok(false);
        };
        let Some(seen) = self.member.metadata(&resource, key).await? else {
            return Ok(false);
        };
        match drift::owner(self.installation, &seen) {
            Owner::Application(found)
                if found.application == *self.application
                    && seen.deletion_timestamp.is_none()
                    && !self.lineage.knows(found.serial) =>
            {
                Err(Failure::Stranger(found.serial))
            }
            _ => Ok(true),
        }
    }
    pub async fn apply(
        &self,
        entry: &RevisionObject,
        manifest: &Value,
        expectation: Expectation,
    ) -> Result<(Applied, Findings), Failure> {
        let (key, resource) = (
            &entry.object.key,
            self.member.resolve(&entry.object.api_kind()).await?,
        );
        if !resource.namespaced && !key.namespace().is_empty() && !entry.may_be_global {
            return Err(Failure::Global);
        }
        let (serial, content) = (
            self.assignment.serial_for(key),
            self.assignment.content_marker(entry),
        );
        let (marker, mut body) = (
            Marker {
                application: self.application.clone(),
                serial,
                content,
            },
            manifest.clone(),
        );
        render::add_marker(&mut body, self.installation, &marker);
        let (count, disowns) = (
            count_path(key, entry.workload_paths.as_deref()),
            self.assignment.sync_options.adopt,
        );
        let mut task = Task {
            writer: self,
            entry,
            key,
            resource,
            marker,
            body,
            count,
            expectation,
            disowns,
            wrote: false,
            findings: Findings::default(),
        };
        // With nothing seen, an apply can only create, so skipping the first read risks nothing.
        let (mut live, mut reads) = (
            None,
            expectation.may_exist || expectation.was_there || self.assignment.sync_options.paused,
        );
        for step in 0..STEPS {
            if reads {
                live = self.member.get(&task.resource, key).await?;
            }
            let is_blind = step == 0 && !reads;
            let next = match &live {
                Some(live) => task.update(live, manifest).await,
                None => task.create().await,
            };
            match next {
                Ok(Next::Done(applied)) => return Ok((applied, task.findings)),
                Ok(Next::Seen(seen)) => (live, reads) = (Some(*seen), false),
                Ok(Next::Read) | Err(Failure::Member(Error::Conflict(_))) => reads = true,
                // The refusal may be about someone else's object of this name.
                Err(Failure::Member(Error::Rejected(_))) if is_blind => reads = true,
                Err(Failure::Member(Error::NotFound(_)))
                    if task.resource.namespaced && step < 2 =>
                {
                    self.make_namespace(key.namespace()).await?;
                }
                Err(failure @ Failure::Member(Error::NotFound(_))) => {
                    self.member.forget(&task.resource);
                    return Err(failure);
                }
                Err(failure) => return Err(failure),
            }
        }
        Err(Error::Conflict("it keeps changing while it is being written".into()).into())
    }

    async fn make_namespace(&self, name: &str) -> Result<(), Error> {
        let resource = self
            .member
            .resolve(&ApiKind::new("v1", "Namespace"))
            .await?;
        let metadata =
            json!({"name": name, "labels": {marker::INSTALLATION_LABEL: self.installation}});
        let body = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
        match self
            .member
            .apply(
                &resource,
                &ObjectKey::new("", "Namespace", "", name),
                body,
                None,
                Apply::Intent,
            )
            .await
        {
            Ok(_) | Err(Error::Conflict(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }
}

impl Task<'_> {
    async fn send(
        &self,
        body: Value,
        live: Option<&LiveObject>,
        how: Apply,
    ) -> Result<LiveObject, Error> {
        self.writer
            .member
            .apply(
                &self.resource,
                self.key,
                body,
                live.map(|live| &live.metadata),
                how,
            )
            .await
    }

    async fn patch(&self, patch: Value, live: &LiveObject) -> Result<Next, Failure> {
        let patched = self
            .writer
            .member
            .patch(&self.resource, self.key, patch, &live.metadata)
            .await?;
        Ok(patched.map_or(Next::Read, |live| Next::Seen(live.into())))
    }

    async fn write(&mut self, body: Value, live: Option<&LiveObject>) -> Result<Next, Failure> {
        if self.writer.assignment.sync_options.paused {
            return Err(self.writer.paused());
        }
        let live = self.send(body, live, Apply::Intent).await?;
        self.wrote = true;
        Ok(Next::Seen(live.into()))
    }

    async fn create(&mut self) -> Result<Next, Failure> {
        if self.expectation.was_there {
            self.findings.change = Some(Change::new());
            if !self.expectation.may_repair {
                return Ok(Next::Done(Applied::Left));
            }
        }
        // One that is autoscaled starts at its assigned count too. The next step hands that over.
        let mut body = self.body.clone();
        render::set_replicas(
            self.entry,
            &mut body,
            self.writer.assignment.assigned(self.key),
        );
        self.write(body, None).await
    }

    async fn update(&mut self, live: &LiveObject, manifest: &Value) -> Result<Next, Failure> {
        let Writer {
            installation,
            application,
            assignment,
            ..
        } = *self.writer;
        let mut manifest = manifest.clone();
        drift::omit_placeholders(self.key, &mut manifest, &live.metadata, &live.data);
        let borrows = || table::of(self.key).shared && render::satisfies(&json!(live), &manifest);
        let found = match drift::owner(installation, &live.metadata) {
            Owner::Application(found) if found.application == *application => match found.serial {
                serial if self.writer.lineage.knows(serial) => Some(found),
                _ if live.metadata.deletion_timestamp.is_some() => {
                    return Err(
                        Error::Conflict("an earlier one is still being deleted".into()).into(),
                    );
                }
                _ if assignment.sync_options.adopt => None,
                serial => return Err(Failure::Stranger(serial)),
            },
            Owner::Application(_) | Owner::Foreign if borrows() => {
                return Ok(Next::Done(Applied::Borrowed));
            }
            Owner::Application(found) => return Err(Failure::Taken(found.application)),
            Owner::Foreign if !assignment.sync_options.adopt => return Err(Failure::Foreign),
            Owner::Foreign | Owner::Unclaimed => None,
        };
        self.omit_ignored(&mut manifest, live, found.as_ref());
        let mut body = manifest.clone();
        render::add_marker(&mut body, installation, &self.marker);
        let autoscaled = self.ceded_count(live, found.as_ref()).await?;
        if let Some(path) = &autoscaled {
            path.take(&mut body);
        }
        let holds_count = autoscaled.filter(|path| drift::is_applied(&live.metadata, path));
        match found {
            Some(found) if found.content == self.marker.content && holds_count.is_none() => {
                self.verify(body, live, found).await
            }

            // Someone has put back an earlier version, markers and all.
            Some(found)
                if self.expectation.was_there
                    && found.content.unstamped() != self.marker.content.unstamped()
                    && let Some(fields) = drift::lost(&body, &live.metadata, &json!(live)) =>
            {
                self.undo(fields, body, live).await
            }
            _ if assignment.sync_options.paused => Err(self.writer.paused()),
            Some(found) => {
                let mut leftovers = Vec::new();
                if found.content.digest() == self.marker.content.digest() {
                    leftovers = drift::rekeyed_items(&body, &live.metadata, &json!(live));
                }
                self.rewrite(body, live, holds_count, leftovers).await
            }
            None => {
                self.spare_pods(&body, live).await?;
                self.record(
                    drift::lost(&manifest, &live.metadata, &json!(live)).unwrap_or_default(),
                );
                self.rewrite(body, live, holds_count, Vec::new()).await
            }
        }
    }

    /// The object bears the assigned content. Someone may have changed it since.
    async fn verify(
        &mut self,
        mut body: Value,
        live: &LiveObject,
        found: Marker,
    ) -> Result<Next, Failure> {
        if let Some(fields) = (!self.wrote)
            .then(|| drift::lost(&body, &live.metadata, &json!(live)))
            .flatten()
        {
            render::add_marker(&mut body, self.writer.installation, &found);
            return self.undo(fields, body, live).await;
        }
        match drift::without_sharers(&live.metadata)
            .filter(|_| self.disowns && !self.writer.assignment.sync_options.paused)
        {
            Some(kept) => {
                self.patch(json!({"metadata": {"managedFields": kept}}), live)
                    .await
            }
            None => Ok(Next::Done(Applied::Held(
                found,
                drift::fingerprint(&live.metadata),
            ))),
        }
    }

    fn record(&mut self, mut fields: Change) {
        fields.retain(|field| {
            !marker::ANNOTATIONS
                .iter()
                .any(|name| field.path.ends_with(name))
        });
        self.findings.change = Some(fields).filter(|fields| !fields.is_empty());
    }

    async fn undo(
        &mut self,
        fields: Change,
        body: Value,
        live: &LiveObject,
    ) -> Result<Next, Failure> {
        self.record(fields);
        if !self.expectation.may_repair {
            return Ok(Next::Done(Applied::Left));
        }
        let leftovers = drift::rekeyed_items(&body, &live.metadata, &json!(live));
        self.rewrite(body, live, None, leftovers).await
    }

    /// `held` is a count that Skerry sent before and now leaves out. `leftovers` are removed from the object.
    async fn rewrite(
        &mut self,
        body: Value,
        live: &LiveObject,
        held: Option<FieldPath>,
        mut leftovers: Vec<ManagedPath>,
    ) -> Result<Next, Failure> {
        let mut live = Cow::Borrowed(live);
        if let Some(path) = held {
            let mut count = json!({"apiVersion": body["apiVersion"], "kind": body["kind"], "metadata": {"name": self.key.name()}});
            path.set(&mut count, path.get(&live.data).clone());
            live = Cow::Owned(self.send(count, Some(&live), Apply::Handover).await?);
        }
        if let Some(template) = table::of(self.key).template {
            leftovers.extend(drift::service_account_alias(
                &body,
                &live.metadata,
                &live.data,
                template,
            ));
        }
        match self.write_in_place(body, &live, &leftovers).await {
            Err(Failure::Member(Error::Rejected(why))) if self.is_rerun(&why, &live) => {
                if !Interpreter::new(self.key, None, None).has_finished(&live.data) {
                    return Err(Failure::Running);
                }
                self.writer
                    .member
                    .delete(&self.resource, self.key, &live.metadata)
                    .await?;
                Ok(Next::Read)
            }
            next => next,
        }
    }

    /// Whether this is a Job or a Pod of the application's, which takes a new manifest only by being made again.
    fn is_rerun(&self, refusal: &str, live: &LiveObject) -> bool {
        table::of(self.key).runs_once
            && ["field is immutable", "pod updates may not change"]
                .iter()
                .any(|sign| refusal.contains(sign))
            && matches!(
                drift::owner(self.writer.installation, &live.metadata),
                Owner::Application(_)
            )
    }

    /// Fails if taking the object over would change its pod template.
    async fn spare_pods(&self, body: &Value, live: &LiveObject) -> Result<(), Failure> {
        let rolls = table::of(self.key)
            .class
            .is_none_or(WorkloadClass::has_count);
        let pointer =
            template_pointer(self.key, self.entry.workload_paths.as_deref()).filter(|_| rolls);
        let Some(pointer) = pointer else {
            return Ok(());
        };
        let after = self.send(body.clone(), Some(live), Apply::DryRun).await?;
        let [before, after] =
            [live, &after].map(|it| it.data.pointer(&pointer).unwrap_or(&Value::Null));
        let path = drift::difference(before, after)
            .map(|path| format!("{}{path}", pointer[1..].replace('/', ".")));
        path.map_or(Ok(()), |path| Err(Failure::WouldRestart(path)))
    }
}
