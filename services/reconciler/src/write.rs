//! Writes one object, if it is this application's to write.

use serde_json::{Value, json};
use skerry_kinds::{render, table};
use skerry_member::{Error, Member, ObjectMeta, Resource};
use skerry_model::{
    AppId, ObjectKey, ObjectRef, Serial,
    assignment::ProblemKind,
    marker::{self, Content, Marker, Owner},
    object::ApiKind,
};

/// A controller may update an object between the read and the write.
const ATTEMPTS: usize = 5;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error(transparent)]
    Member(#[from] Error),
    #[error("it exists and is not Skerry's, so it is left alone")]
    Foreign,
    #[error("it belongs to the application {0}, so it is left alone")]
    Taken(AppId),
    #[error("a later assignment than this one wrote it, so it is left alone; was the database restored?")]
    Newer,
}

impl Failure {
    /// `defines_kinds` says that the assignment has a CRD, which takes a moment to be served.
    pub fn kind(&self, defines_kinds: bool) -> ProblemKind {
        match self {
            Self::Member(Error::Unserved { .. }) if defines_kinds => ProblemKind::Transient,
            Self::Member(Error::Rejected(_) | Error::Unserved { served: Some(_), .. }) => ProblemKind::Rejected,
            Self::Member(Error::Forbidden(_) | Error::Unserved { .. })
            | Self::Foreign
            | Self::Taken(_)
            | Self::Newer => ProblemKind::Blocked,
            Self::Member(_) => ProblemKind::Transient,
        }
    }

    /// The cluster does not answer, or this whole assignment is out of date.
    pub fn stops_everything(&self) -> bool {
        matches!(self, Self::Member(Error::Deadline(_) | Error::Unreachable(_)) | Self::Newer)
    }
}

pub(crate) struct Writer<'a> {
    pub member: &'a Member,
    pub installation: &'a str,
    pub application: &'a AppId,
    pub serial: Serial,
}

impl Writer<'_> {
    fn owner(&self, seen: &ObjectMeta) -> Owner {
        Owner::read(
            self.installation,
            &seen.labels.clone().unwrap_or_default(),
            &seen.annotations.clone().unwrap_or_default(),
        )
    }

    /// Returns the marker that the object now has, or `None` if someone else provides it as the manifest asks.
    pub async fn apply(
        &self,
        object: &ObjectRef,
        body: &Value,
        content: &Content,
        may_exist: bool,
    ) -> Result<Option<Marker>, Failure> {
        let (key, resource) = (&object.key, self.member.resolve(&object.api_kind()).await?);
        let marker = Marker { application: self.application.clone(), serial: self.serial, content: content.clone() };
        let mut marked = body.clone();
        render::mark(&mut marked, self.installation, &marker);
        let mut attempt = 0;
        loop {
            // With nothing seen, the apply can only create, so skipping the read risks nothing.
            let seen = if may_exist || attempt > 0 { self.member.metadata(&resource, key).await? } else { None };
            match seen.as_ref().map(|seen| self.owner(seen)) {
                Some(Owner::Foreign) => return self.borrow(&resource, key, body, Failure::Foreign).await,
                Some(Owner::Application(found)) if found.application != *self.application => {
                    return self.borrow(&resource, key, body, Failure::Taken(found.application)).await;
                }
                Some(Owner::Application(found)) if found.content == *content => return Ok(Some(found)),
                Some(Owner::Application(found)) if found.serial > self.serial => return Err(Failure::Newer),
                Some(Owner::Application(_) | Owner::Unclaimed) | None => {}
            }
            attempt += 1;
            match self.member.apply(&resource, key, marked.clone(), seen.as_ref()).await {
                Ok(()) => return Ok(Some(marker)),
                Err(Error::Conflict(_)) if attempt < ATTEMPTS => {}
                // The refusal may be about someone else's object of this name.
                Err(Error::Rejected(_)) if attempt == 1 && !may_exist => {}
                Err(Error::NotFound(_)) if attempt < ATTEMPTS && resource.namespaced => {
                    self.make_namespace(key.namespace()).await?
                }
                Err(error @ Error::NotFound(_)) => {
                    self.member.forget(&resource);
                    return Err(error.into());
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    async fn borrow(
        &self,
        resource: &Resource,
        key: &ObjectKey,
        body: &Value,
        otherwise: Failure,
    ) -> Result<Option<Marker>, Failure> {
        let live = if table::of(key).shared { self.member.get(resource, key).await? } else { None };
        if live.is_some_and(|live| render::satisfies(&live, body)) { Ok(None) } else { Err(otherwise) }
    }

    async fn make_namespace(&self, name: &str) -> Result<(), Error> {
        let resource = self.member.resolve(&ApiKind::new("v1", "Namespace")).await?;
        let metadata = json!({"name": name, "labels": {marker::INSTALLATION_LABEL: self.installation}});
        let body = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
        match self.member.apply(&resource, &ObjectKey::new("", "Namespace", "", name), body, None).await {
            Err(Error::Conflict(_)) => Ok(()),
            result => result,
        }
    }

    /// Deletes the object, or only takes the application's marker off it. One that is not the application's is left.
    pub async fn remove(&self, object: &ObjectRef, delete: bool) -> Result<(), Failure> {
        let key = &object.key;
        let Some(resource) = self.member.resolve_any(key.group(), key.kind()).await? else { return Ok(()) };
        let mut attempt = 0;
        while let Some(seen) = self.member.metadata(&resource, key).await? {
            match self.owner(&seen) {
                Owner::Application(found) if found.application != *self.application => break,
                Owner::Application(found) if found.serial > self.serial => return Err(Failure::Newer),
                Owner::Application(_) => attempt += 1,
                Owner::Foreign | Owner::Unclaimed => break,
            }
            let result = if delete {
                self.member.delete(&resource, key, &seen).await
            } else {
                let annotations: Value = marker::ANNOTATIONS.into_iter().map(|name| (name, Value::Null)).collect();
                self.member.patch(&resource, key, json!({"metadata": {"annotations": annotations}}), &seen).await
            };
            if attempt == ATTEMPTS || !matches!(result, Err(Error::Conflict(_))) {
                return Ok(result?);
            }
        }
        Ok(())
    }
}
